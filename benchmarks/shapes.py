"""A bare fit with 100 hidden units on few and many rows and columns, beside independent columns."""

from functools import partial

import torch

import pgmzoo as pz
from benchmarks.common import header, mnist, row, splits, spread, timed, warm_up


def main() -> None:
    warm_up()
    cases = {name: splits(f"twenty/{name}")[::2] for name in ("nltcs", "msnbc", "baudio", "c20ng")}
    cases["nltcs, 200 rows"] = [cases["nltcs"][0][:200], cases["nltcs"][1]]
    pairs = [mnist(part)[:10_000].reshape(-1, 2 * 784) for part in ("train", "test")]
    cases["pairs of MNIST digits"] = pairs
    cases["the same, 200 rows"] = [pairs[0][:200], pairs[1]]
    header("Data", "Rows", "Columns", "Seconds", "Test log-likelihood", "Independent columns")
    for name, (train, test) in cases.items():
        rbm, seconds = timed(partial(pz.RBM(train.shape[1], 100).fit, train, seed=0))
        rates = ((train.sum(0) + 0.5) / (len(train) + 1)).double()
        baseline = torch.where(test.bool(), rates, 1 - rates).log().sum(1).mean()
        score = spread(rbm.log_likelihood(test, seed=0))
        row(name, *train.shape, f"{seconds:.0f}", score, f"{baseline:.2f}")
