"""Seconds in a new process: imports, `--help`, and the first small fit."""

import os
import subprocess
import sys
import tempfile

from benchmarks.common import header, row, timed

_TIMED = "import time; {}; began = time.perf_counter(); {}; print(time.perf_counter() - began)"
_READY = "import torch, pgmzoo as pz; rows = torch.rand(300, 30).round()"
_FITS = [
    f"pz.{model}.fit(rows, epochs=20)"
    for model in ["RBM(30, 40)", 'RBM(30, 40, "gaussian")', "SBN([30, 40])"]
]


def _seconds(before: str, work: str, **variables: str) -> float:
    command = [sys.executable, "-c", _TIMED.format(before, work)]
    return float(subprocess.check_output(command, env=os.environ | variables))


def main() -> None:
    header("Step", "Seconds")
    for work in ["import pgmzoo", "import pgmzoo; pgmzoo.RBM", "import pgmzoo; pgmzoo.SBN"]:
        row(
            f"`{work}`, after torch", f"{min(_seconds('import torch', work) for _ in range(2)):.2f}"
        )
    command = [sys.executable, "-m", "pgmzoo", "--help"]
    row("`pgmzoo --help`", f"{timed(lambda: subprocess.check_output(command))[1]:.2f}")
    print()
    header("First fit", "Cold cache", "Warm cache")
    for fit in _FITS:
        with tempfile.TemporaryDirectory() as cache:
            cold, *warm = (_seconds(_READY, fit, NUMBA_CACHE_DIR=cache) for _ in range(3))
        row(f"`{fit}`", f"{cold:.1f}", f"{min(warm):.2f}")
