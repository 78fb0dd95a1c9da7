"""How fast do the bounds and AIS close in on an exact value?

The values are the likelihood of 20 test digits (Alpaydin, Kaynak 1998) under a sigmoid belief net
that wake-sleep trained, and log Z of an RBM that CD-1 trained. Both are small enough to enumerate.
The effort is the number of particles for each row, or of AIS rungs for each of 16 chains. An AIS
time is that of both directions, with their set-up.
"""

from collections.abc import Iterator

import pandas as pd
import torch
from experiment import averaged, run, timed
from matplotlib.figure import Figure

import pgmzoo as pz

CHAINS = 16
LIKELIHOOD, LOG_Z = "an SBN's likelihood", "an RBM's log Z"
Line = tuple[str, float, float]  # A method, its estimate, and its CPU seconds.


def both_directions(estimate: pz.Estimate, seconds: float) -> Iterator[Line]:
    yield "AIS", estimate.details["forward"], seconds
    yield "reverse AIS", estimate.details["reverse"], seconds


def likelihoods(sbn: pz.SBN, rows: torch.Tensor, effort: int, seed: int) -> Iterator[Line]:
    for name, method in [("ELBO", "elbo"), ("importance sampling", "importance")]:
        found, seconds = timed(sbn.log_likelihood, rows, method, particles=effort, seed=seed)
        yield name, found.value, seconds
    options = {"chains": CHAINS, "steps": effort, "seed": seed}
    yield from both_directions(*timed(sbn.log_likelihood, rows, "ais", **options))


def log_partitions(rbm: pz.RBM, effort: int, seed: int) -> Iterator[Line]:
    options = {"chains": CHAINS, "steps": effort, "seed": seed}
    return both_directions(*timed(rbm.log_partition, "ais", **options))


def measure(full: bool) -> pd.DataFrame:
    seeds, efforts = (40, [2, 10, 30, 100, 300, 1000, 3000]) if full else (6, [2, 10, 100, 1000])
    train, _, test = pz.datasets.digits()
    rows = test[:20]
    sbn = pz.SBN([64, 14, 6]).fit(train, method="wake-sleep", epochs=200, valid=False, seed=0)
    rbm = pz.RBM(64, 20).fit(train, method="cd", k=1, epochs=500, valid=False, seed=0)
    exact = {LIKELIHOOD: sbn.log_likelihood(rows, "exact"), LOG_Z: rbm.log_partition("exact")}
    lines: list[tuple[object, ...]] = []
    for seed in range(-1, seeds):
        for effort in efforts if seed >= 0 else efforts[:1]:
            runs = likelihoods(sbn, rows, effort, seed), log_partitions(rbm, effort, seed)
            lines += [
                (target, method, effort, value - exact[target].value, 1000 * seconds)
                for target, found in zip(exact, runs, strict=True)
                for method, value, seconds in found
                if seed >= 0  # The run before these loads the kernels.
            ]
    return averaged(lines, ["of", "method", "effort"], ["error", "CPU ms"])


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    for target, axes in zip([LIKELIHOOD, LOG_Z], figure.subplots(1, 2), strict=True):
        methods = table.loc[target, "error"].groupby("method")
        for method, part in sorted(methods, key=lambda group: "AIS" not in group[0]):
            efforts = part.index.get_level_values("effort")
            axes.errorbar(efforts, part["mean"], 2 * part["sem"], marker="o", label=method)
        axes.axhline(0, color="black", linestyle="--", linewidth=1)
        axes.set(title=target, xscale="log", xlabel="particles or rungs")
    figure.supylabel("estimate less the exact value (nats)", fontsize="medium")
    figure.axes[0].legend()
    return figure


if __name__ == "__main__":
    run(__file__, __doc__, measure, draw)
