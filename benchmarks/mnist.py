"""The test log-likelihood of an RBM-500 on binarized MNIST after a timed fit."""

from functools import partial

import pgmzoo as pz
from benchmarks.common import header, mnist, row, spread, timed, warm_up


def main() -> None:
    warm_up()
    train, valid, test = mnist("train"), mnist("valid"), mnist("test")
    header("time_limit", "Seconds", "Updates", "Test log-likelihood")
    for limit in (45, 120):
        rbm, seconds = timed(
            partial(pz.RBM(784, 500).fit, train, valid=valid, time_limit=limit, seed=0)
        )
        score = spread(rbm.log_likelihood(test, seed=0))
        row(limit, f"{seconds:.1f}", rbm.history.fits[0]["updates"], score)
