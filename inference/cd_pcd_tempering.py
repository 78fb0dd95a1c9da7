"""Which chains train an RBM best, by its true likelihood: CD-k, persistent ones, or tempered ones?

The RBMs have 12 hidden units, so that their likelihood is exact. One learns 8 × 8 digits (Alpaydin,
Kaynak 1998) and is scored on test rows. One learns all 30 bars and stripes of 4 × 4 pixels, whose
modes are far apart, and can reach −3.40. There is no early stopping or weight decay.
"""

from typing import Any

import pandas as pd
import torch
from experiment import averaged, run, timed
from matplotlib.figure import Figure

import pgmzoo as pz

HIDDEN, BATCH = 12, 30
METHODS: dict[str, dict[str, Any]] = {
    "CD-1": {"method": "cd", "k": 1},
    "CD-10": {"method": "cd", "k": 10},
    "PCD-1": {"method": "pcd", "k": 1},
    "PCD-10": {"method": "pcd", "k": 10},
    "tempering": {"method": "pt", "k": 1},
}


def fitted(train: torch.Tensor, name: str, updates: int, seed: int) -> pz.RBM:
    options = {"epochs": updates * BATCH / len(train), "batch_size": BATCH, "weight_decay": 0}
    rbm = pz.RBM(train.shape[1], HIDDEN)
    return rbm.fit(train, valid=False, seed=seed, **options, **METHODS[name])


def measure(full: bool) -> pd.DataFrame:
    seeds, lengths = (5, [300, 3000, 10_000, 30_000]) if full else (2, [300, 1200, 3600])
    digits, bars = pz.datasets.digits(), pz.datasets.bars_and_stripes().train
    sets = {"digits": (digits.train, digits.test), "bars and stripes": (bars, bars)}
    lines: list[tuple[object, ...]] = []
    for name in METHODS:
        fitted(bars, name, 10, 0)  # So that no time goes to loading kernels.
        for data, (train, test) in sets.items():
            for updates in lengths:
                for seed in range(seeds):
                    rbm, seconds = timed(fitted, train, name, updates, seed)
                    score = rbm.log_likelihood(test, "exact").value
                    lines.append((data, name, updates, score, seconds))
    return averaged(lines, ["data", "method", "updates"], ["likelihood", "CPU seconds"])


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    for (data, fits), axes in zip(table.groupby("data"), figure.subplots(1, 2), strict=True):
        for name, part in fits["likelihood"].groupby("method"):
            updates = part.index.get_level_values("updates")
            axes.errorbar(updates, part["mean"], part["sem"], marker="o", label=name)
        axes.set(title=data.capitalize(), xscale="log", xlabel="updates in the whole fit")
        axes.set_xticks(updates, [f"{count:,}" for count in updates])
        axes.minorticks_off()
    figure.supylabel("exact log-likelihood (nats)", fontsize="medium")
    figure.axes[1].legend()
    return figure


if __name__ == "__main__":
    run(__file__, __doc__, measure, draw)
