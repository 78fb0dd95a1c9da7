"""Does iterative projection fit an RBM better than maximum likelihood, or than CD?

Each method fits 5 hidden units to samples from dense targets of 5 bits, from the same start and
with no weight decay. Projection shares the likelihood's stationary points, so the gradient is
followed both briefly and for long: any lead over the brief run is one of convergence alone.
"""

import numpy as np
import pandas as pd
from experiment import averaged, dense_target, run
from matplotlib.figure import Figure

import pgmzoo as pz
from pgmzoo import geometry

N = 5
SAMPLES = [30, 100, 1000, 10_000]
MEASURES = ["KL from the sample", "KL from the truth"]


def measure(full: bool) -> pd.DataFrame:
    states, longer = geometry.states(N), 3 if full else 1
    methods = {
        "iterative projection": {"method": "ip", "epochs": 50 * longer},
        "likelihood, brief": {"method": "exact", "epochs": 300},
        "likelihood, long": {"method": "exact", "epochs": 2500 * longer, "learning_rate": 3.0},
        "CD-1": {"method": "cd", "k": 1, "epochs": 2500 * longer},
    }
    lines: list[tuple[object, ...]] = []
    for seed in range(4 if full else 1):
        rng = np.random.default_rng(seed)
        truth, start = dense_target(N, rng), rng.normal(size=(N, N))
        for size in SAMPLES:
            sample = rng.multinomial(size, truth) / size
            for name, options in methods.items():
                rbm = pz.RBM.from_arrays(start, -start.sum(1) / 2, -start.sum(0) / 2)
                rbm.fit(states, weights=sample, valid=False, weight_decay=0, seed=seed, **options)
                p = geometry.probabilities(rbm)
                lines.append((name, size, geometry.kl(sample, p), geometry.kl(truth, p)))
    return averaged(lines, ["method", "rows"], MEASURES)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 4), layout="constrained")
    for name, axes in zip(MEASURES, figure.subplots(1, 2), strict=True):
        for method, part in table[name].groupby("method"):
            axes.errorbar(SAMPLES, part["mean"], part["sem"], marker="o", label=method)
        axes.set(title=name, xlabel="rows", ylabel="nats", xscale="log", yscale="log")
    figure.axes[1].legend()
    return figure


if __name__ == "__main__":
    run(__file__, __doc__, measure, draw)
