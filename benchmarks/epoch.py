"""Seconds for a whole call of `fit` with PCD-1. Ours includes its likelihood checks."""

from sklearn.datasets import load_digits
from sklearn.neural_network import BernoulliRBM
from torch import Tensor, tensor

import pgmzoo as pz
from benchmarks.common import header, mnist, race, row, warm_up


def compare(name: str, rows: Tensor, hidden: int, batch: int, epochs: int) -> None:
    options = {"k": 1, "batch_size": batch, "epochs": epochs, "early_stopping": False}
    peer = BernoulliRBM(hidden, batch_size=batch, n_iter=epochs, learning_rate=0.05)
    times = race(
        {
            "ours": lambda: pz.RBM(rows.shape[1], hidden).fit(rows, **options),
            "peer": lambda: peer.fit(rows.numpy()),
        }
    )
    ours, theirs = times.values()
    row(name, hidden, batch, epochs, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}×")


def main() -> None:
    warm_up()
    header("Data", "Hidden", "Batch", "Epochs", "pgmzoo", "scikit-learn", "Ratio")
    compare("MNIST", mnist("train").contiguous(), 500, 100, 1)
    compare("digits", tensor(load_digits().data >= 8).float(), 100, 10, 50)
