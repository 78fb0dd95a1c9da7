"""Are confident edges better than random ones?

Machines with 0 and 10 hidden units are fitted by exact gradients to 500 rows of 10 bits, with a
share of the 45 visible-visible edges. One target is dense; the other has interactions on 10 pairs
and 5 triples only.
"""

import numpy as np
import pandas as pd
from experiment import Floats, averaged, dense_target, run
from matplotlib.figure import Figure

import pgmzoo as pz
from pgmzoo import geometry

N, ROWS = 10, 500
SHARES = [0, 0.1, 0.25, 0.5, 0.75, 1]
MEASURES = ["KL from the sample", "KL from the truth"]


def few_interactions(n: int, rng: np.random.Generator) -> Floats:
    theta = np.zeros(2**n)
    for order, count in [(1, n), (2, 10), (3, 5)]:
        sets = rng.choice(np.flatnonzero(geometry.orders(n) == order), count, replace=False)
        theta[sets] = rng.normal(0, 0.5 if order == 1 else 1.5, count)
    return geometry.theta_to_p(theta)


def measure(full: bool) -> pd.DataFrame:
    options = {"method": "exact", "valid": False, "weight_decay": 0, "batch_size": ROWS}
    lines: list[tuple[object, ...]] = []
    for seed in range(4 if full else 1):
        rng = np.random.default_rng(seed)
        for target, make in [("dense", dense_target), ("few interactions", few_interactions)]:
            truth = make(N, rng)
            rows = geometry.states(N)[rng.choice(2**N, ROWS, p=truth)]
            ranked, sample = geometry.select_edges(rows, share=1), geometry.empirical(rows)
            for choice, edges in [("confident", ranked), ("random", rng.permutation(ranked))]:
                for hidden, share in [(hidden, share) for hidden in (0, 10) for share in SHARES]:
                    kept = edges[: round(share * len(edges))]
                    machine = pz.BoltzmannMachine.semi_restricted(N, hidden, kept)
                    epochs = (2000 if full else 500) if hidden else 200
                    machine.fit(rows, epochs=epochs, learning_rate=2.5, seed=seed, **options)
                    p = geometry.probabilities(machine)
                    found = geometry.kl(sample, p), geometry.kl(truth, p)
                    lines.append((target, hidden, choice, share, *found))
    return averaged(lines, ["target", "hidden", "edges", "share"], MEASURES)


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 7), layout="constrained")
    for (target, part), row in zip(table.groupby("target"), figure.subplots(2, 2), strict=True):
        for name, axes in zip(MEASURES, row, strict=True):
            for (hidden, edges), line in part[name].groupby(["hidden", "edges"]):
                style = ("C0" if edges == "confident" else "C1") + ("o--" if hidden else "o-")
                axes.plot(SHARES, line["mean"], style, label=f"{edges}, {hidden} hidden")
            axes.set(title=f"{name}: {target}", xlabel="share of edges kept", ylabel="nats")
    figure.axes[-1].legend()
    return figure


if __name__ == "__main__":
    run(__file__, __doc__, measure, draw)
