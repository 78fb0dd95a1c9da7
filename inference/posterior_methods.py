"""What does a posterior cost: exactly, by MCMC, or by a variational method?

A sigmoid belief net with random weights explains 20 of its own samples, as its one hidden layer
grows. The error is the mean distance of a unit's posterior mean from the exact one. The guide is
trained beforehand on the net's dreams, and that time is not counted.
"""

import warnings
from typing import Any

import pandas as pd
import pyro
import torch
from experiment import averaged, run, timed
from matplotlib.figure import Figure
from pyro.infer import SVI
from pyro.optim import Adam

import pgmzoo as pz

VISIBLE, ROWS = 24, 20
RUNS: dict[str, dict[str, Any]] = {
    "exact": {"method": "exact", "chains": 1, "draws": 1},
    "guide": {"method": "guide", "chains": 1, "draws": 1},
    "mean field": {"method": "mean-field"},
    **{f"Gibbs, 4 × {n} draws": {"method": "gibbs", "draws": n} for n in (10, 100, 1000)},
}


def random_net(hidden: int, seed: int) -> pz.SBN:
    pyro.set_rng_seed(seed)
    sbn = pz.SBN([VISIBLE, hidden])
    weight = 1.5 * torch.randn(hidden, VISIBLE)
    sbn.weights[0].detach().copy_(weight)
    sbn.biases[0].detach().copy_(-weight.sum(0) / 2)
    sbn.weights.requires_grad_(False)
    sbn.biases.requires_grad_(False)
    svi = SVI(sbn.model, sbn.guide, Adam({"lr": 0.03}), pz.inference.WakeSleep())
    batch = sbn.sample(400, seed=seed)
    for _ in range(300):
        svi.step(batch)
    return sbn


def measure(full: bool) -> pd.DataFrame:
    seeds, widths = (10, [4, 8, 12, 16, 20]) if full else (2, [4, 8, 14, 20])
    warnings.simplefilter("ignore", pz.MixingWarning)  # Short chains are part of the question.
    for options in RUNS.values():  # So that no time goes to loading kernels.
        pz.SBN([2, 2]).posterior([[0, 1]], **options)
    lines: list[tuple[object, ...]] = []
    for hidden in widths:
        for seed in range(seeds):
            sbn = random_net(hidden, seed)
            rows = sbn.sample(ROWS, seed=seed + 1)
            found = {name: timed(sbn.posterior, rows, seed=seed, **RUNS[name]) for name in RUNS}
            for name, (posterior, seconds) in found.items():
                error = (posterior.mean["h1"] - found["exact"][0].mean["h1"]).abs().mean()
                lines.append((hidden, name, float(error), 1000 * seconds))
    return averaged(lines, ["hidden units", "method"], ["error", "CPU ms"])


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(12, 3.6), layout="constrained")
    nets = table.xs("mean", axis=1, level=1).groupby("hidden units")
    panels = figure.subplots(1, len(nets), sharex=True, sharey=True)
    for (hidden, part), axes in zip(nets, panels, strict=True):
        part = part.droplevel(0)
        gibbs = part.filter(like="Gibbs", axis=0).sort_values("CPU ms")
        axes.plot(gibbs["CPU ms"], gibbs["error"], "o-", label="Gibbs")
        for name, marker in [("mean field", "s"), ("guide", "^")]:
            axes.plot(*part.loc[name, ["CPU ms", "error"]], marker, label=name)
        axes.axvline(part.loc["exact", "CPU ms"], color="black", linestyle="--", label="exact")
        axes.set(xscale="log", yscale="log", xlabel="CPU ms", title=f"{hidden} hidden units")
    panels[0].set(ylabel="mean error of a unit's mean")
    panels[0].legend()
    return figure


if __name__ == "__main__":
    run(__file__, __doc__, measure, draw)
