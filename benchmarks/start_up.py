"""Seconds in a new process: imports, `--help`, and the first small fit."""

import os
import subprocess
import sys
import tempfile

from benchmarks.common import header, row, timed

_TIMED = "import time; {}; began = time.perf_counter(); {}; print(time.perf_counter() - began)"
_READY = "import torch, pgmzoo as pz; rows = torch.rand(300, 30).round()"
_FIT = "pz.RBM(30, 40).fit(rows, epochs=20)"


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
    with tempfile.TemporaryDirectory() as cache:
        for state in ["cold", "warm"]:
            row(f"`{_FIT}`, {state} cache", f"{_seconds(_READY, _FIT, NUMBA_CACHE_DIR=cache):.2f}")
