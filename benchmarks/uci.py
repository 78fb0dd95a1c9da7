"""A bare fit with 200 hidden units, beside Melchior, Fischer and Wiskott's (2016) RBM-200."""

from functools import partial

import pgmzoo as pz
from benchmarks.common import header, row, splits, spread, timed, warm_up

PUBLISHED = {"adult": 14.90, "connect4": 13.13, "dna": 90.15, "mushrooms": 13.17, "nips": 270.70}


def main() -> None:
    warm_up()
    header("Data", "Seconds", "Test log-likelihood", "Published", "Loss against it")
    for name, published in PUBLISHED.items():
        train, _, test = splits(f"uci_binary/{name}")
        rbm, seconds = timed(partial(pz.RBM(train.shape[1], 200).fit, train, seed=0))
        score = rbm.log_likelihood(test, seed=0)
        row(
            name,
            f"{seconds:.0f}",
            spread(score),
            f"{-published:.2f}",
            f"{-score.value / published - 1:+.1%}",
        )
