"""Exact log Z, reading a large file, and time and memory at ten times the work."""

import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import pgmzoo as pz
from benchmarks.common import (
    data_path,
    header,
    megabytes,
    mnist,
    published_rbm,
    race,
    row,
    timed,
    trim,
)


def _cost(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds, and the most added memory that no file backs."""
    trim()
    readings, finished = [megabytes("RssAnon")], threading.Event()

    def watch() -> None:
        while not finished.wait(0.01):
            readings.append(megabytes("RssAnon"))

    threading.Thread(target=watch).start()
    seconds = timed(work)[1]
    finished.set()
    return seconds, max(readings) - readings[0]


def _stored(rows: np.ndarray, copies: int, folder: str) -> np.ndarray:
    np.save(path := Path(folder) / f"{copies}.npy", np.tile(rows, (copies, 1)))
    return np.load(path, mmap_mode="r")


def _anneal(rbm: pz.RBM, sweeps: dict[int, int], times: int) -> None:
    found = rbm.log_partition("ais", chains=100, steps=500 * times, seed=0)
    sweeps[times] = found.details["sweeps"]


def main() -> None:
    rbm, rows, sbn = published_rbm(), mnist("train"), pz.SBN([784, 200, 200])
    narrow = pz.RBM.from_arrays(rbm.weight[:, :25], rbm.visible_bias, rbm.hidden_bias[:25])
    path = data_path("binarized_mnist/binarized_mnist_train.amat.gz")
    reads = {
        "Exact log Z, 784 × 25": partial(narrow.log_partition, "exact"),
        "`read_data` of the training file": partial(pz.read_data, path),
        "pandas, told its separator": partial(pd.read_csv, path, sep=" ", header=None),
    }
    header("Work", "Seconds")
    for name, seconds in race(reads, rounds=3).items():
        row(name, f"{seconds:.2f}")
    print()
    with tempfile.TemporaryDirectory() as folder:
        maps = {n: _stored(rows.to(torch.uint8).numpy(), n, folder) for n in (1, 10)}
        sweeps: dict[int, int] = {}
        works = {
            "50,000 rows of a memory map, an epoch": lambda n: pz.RBM(784, 200).fit(
                maps[n], k=1, epochs=1
            ),
            "200 chains, 100 sweeps": lambda n: rbm.gibbs(rows[: 200 * n], steps=100),
            "500 rungs": partial(_anneal, rbm, sweeps),
            "100 particles, 200 rows": lambda n: sbn.log_likelihood(
                rows[:200], "importance", particles=100 * n
            ),
        }
        header("Work", "Seconds", "At ten times", "Added MB", "At ten times")
        for name, work in works.items():
            work(1)
            costs = [_cost(partial(work, n)) for n in (1, 10) * 3]
            (first, memory), (later, more) = min(costs[::2]), min(costs[1::2])
            row(name, f"{first:.2f}", f"{later:.2f}", f"{memory:.0f}", f"{more:.0f}")
        print(f"\nAIS made {sweeps[10] / sweeps[1]:.1f} times as many sweeps.")
