"""Run the tutorials, each in a new kernel of this Python. A cell that fails stops the run."""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

# Importing Pyro in a notebook asks for widgets, for a progress bar that no tutorial shows.
QUIET = {"PYTHONWARNINGS": "ignore:IProgress not found"}


def executed(path: Path) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    # With no folders to look in, the only kernel is this interpreter's own.
    own = KernelSpecManager(kernel_dirs=[])
    with TemporaryDirectory() as scratch:
        kernel = AsyncKernelManager(
            kernel_spec_manager=own, transport="ipc", ip=f"{scratch}/kernel"
        )
        client = NotebookClient(notebook, kernel, record_timing=False, coalesce_streams=True)
        return client.execute(cwd=scratch, env=os.environ | QUIET, cleanup_kc=True)


def check_quiet(path: Path, notebook: nbformat.NotebookNode) -> None:
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        if output.get("name") == "stderr":
            raise SystemExit(f"{path.name} now holds a warning:\n{output.text}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="by default, all")
    parser.add_argument("--write", action="store_true", help="keep the new outputs")
    options = parser.parse_args()
    for path in options.notebooks or sorted(Path(__file__).parent.glob("*.ipynb")):
        print(path.name, flush=True)
        notebook = executed(path)
        if options.write:
            nbformat.write(notebook, path)
            check_quiet(path, notebook)


if __name__ == "__main__":
    main()
