"""Squared error per MNIST test image of codes of 30 numbers."""

from functools import partial
from typing import Any

import torch
from sklearn.decomposition import PCA

import pgmzoo as pz
from benchmarks.common import grey_mnist, header, row, timed, warm_up

DEEP = [784, 1000, 500, 250, 30]


def main() -> None:
    warm_up()
    train, test = grey_mnist("train")[0], grey_mnist("t10k")[0]

    def report(name: str, model: Any, **options: Any) -> None:
        _, seconds = timed(partial(model.fit, train, **options))
        decoded = torch.as_tensor(model.inverse_transform(model.transform(test)))
        error = (test - decoded).square().sum(1)
        row(name, f"{seconds:.0f}", f"{error.mean():.2f}")

    header("Model", "Seconds", "Squared error")
    report("784-1000-500-250-30", pz.DeepAutoencoder(DEEP), time_limit=900, seed=0)
    report("the same, briefly", pz.DeepAutoencoder(DEEP), time_limit=60, seed=0)
    report(
        "the same, from a random start",
        pz.DeepAutoencoder(DEEP),
        pretraining=False,
        time_limit=60,
        seed=0,
    )
    report("logistic PCA: 784-30", pz.DeepAutoencoder([784, 30]), seed=0)
    report("PCA", PCA(30, random_state=0))
