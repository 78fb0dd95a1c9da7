"""Data, timing and tables."""

import ctypes
import os
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import scipy.io
from torch import Tensor

import pgmzoo as pz

Result = TypeVar("Result")


def data_path(name: str) -> Path:
    if "PGMZOO_DATA" not in os.environ:
        raise SystemExit("set PGMZOO_DATA to the folder of public data (see docs/benchmarks.md)")
    return Path(os.environ["PGMZOO_DATA"]) / name


_binarized_mnist = cache(pz.datasets.binarized_mnist)


def mnist(part: str) -> Tensor:
    return getattr(_binarized_mnist(), part)


def grey_mnist(part: str) -> tuple[Tensor, Tensor]:
    """The images of "train" or "t10k", from 0 to 1, and their labels."""
    grey = pz.datasets.mnist()
    return (grey.train, grey.train_labels) if part == "train" else (grey.test, grey.test_labels)


def splits(name: str) -> list[Tensor]:
    return list(pz.datasets.density(name))


def newsgroups() -> tuple[Any, Tensor, Any, Tensor]:
    posts = pz.datasets.newsgroups()
    return posts.train, posts.train_labels, posts.test, posts.test_labels


def published_rbm() -> pz.RBM:
    stored = scipy.io.loadmat(data_path("published_rbm/mnistvh_CD25.mat"))
    return pz.RBM.from_arrays(stored["vishid"], stored["visbiases"], stored["hidbiases"])


def warm_up() -> None:
    """Compile or load the kernels, which no figure includes."""
    rbm = pz.RBM(300, 300)
    rbm.fit(rbm.gibbs([[0] * 300] * 200), epochs=1)


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def race(entrants: dict[str, Callable[[], object]], rounds: int = 4) -> dict[str, float]:
    """Each one's best time. They take turns, so that a slow spell of the machine hits them all."""
    best = dict.fromkeys(entrants, float("inf"))
    for _ in range(rounds):
        for name, work in entrants.items():
            time.sleep(0.25)  # The last one's idle threads stop spinning.
            best[name] = min(best[name], timed(work)[1])
    return best


def megabytes(field: str) -> float:
    """A line of the process's status on Linux: "VmRSS" now, or "VmHWM" at its peak."""
    status = Path("/proc/self/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1000


def trim() -> None:
    """Hand freed memory back to Linux, so that what the next call adds can be seen."""
    ctypes.CDLL(None).malloc_trim(0)


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def spread(estimate: pz.Estimate) -> str:
    return "{:.2f} [{:.2f}, {:.2f}]".format(estimate.value, *estimate.interval)
