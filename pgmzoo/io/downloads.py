"""Finding a file of public data: under PGMZOO_DATA, or else downloaded once and cached."""

import os
import sys
from pathlib import Path

_REGISTRY = Path(__file__).with_suffix(".txt")


def fetch(name: str) -> Path:
    """The file that has the place `name`, or `name`.gz, in the folder of public data."""
    if folder := os.environ.get("PGMZOO_DATA"):
        for path in Path(folder, name), Path(folder, f"{name}.gz"):
            if path.is_file():
                return path
    return _download(name)


def _download(name: str) -> Path:
    import pooch

    store = pooch.create(pooch.os_cache("pgmzoo"), base_url="", env="PGMZOO_CACHE")
    store.load_registry(_REGISTRY)
    advice = f"put a copy at {name} under the folder that PGMZOO_DATA names"
    if name not in store.registry:
        raise FileNotFoundError(f"no public copy with a checksum is known; {advice}")
    try:
        return Path(store.fetch(name, progressbar=sys.stderr.isatty()))
    except ValueError:
        raise ValueError(f"{store.get_url(name)} has the wrong checksum; {advice}") from None
    except OSError as error:
        raise OSError(f"cannot download {store.get_url(name)} ({error}); {advice}") from None
