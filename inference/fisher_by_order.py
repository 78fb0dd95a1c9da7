"""How much of a distribution of 8 bits lies in its low orders?

Confident Information First (Zhao, Hou et al. 2013) keeps the η of orders 1 and 2, as they hold most
of the Fisher information in mixed coordinates. This measures that information, and then the share
of the Fisher-Rao distance between two targets that survives a cut to 36 parameters: those of
orders 1 and 2, random ones, or those of the highest orders. The targets are dense, sparse, or what
each hidden layer of a stack of RBMs makes of sparse ones.
"""

import numpy as np
import pandas as pd
from experiment import Floats, averaged, dense_target, run, sparse_target
from matplotlib.figure import Figure

import pgmzoo as pz
from pgmzoo import geometry

N = 8
ORDERS, STATES = geometry.orders(N), geometry.states(N)
SIZE = int((ORDERS <= 2).sum()) - 1
TARGETS = ["dense", "sparse", "h1", "h2", "h3"]


def layer_above(pair: list[Floats], epochs: int) -> list[Floats]:
    """Both distributions after one RBM's p(h | x), fitted to their mixture."""
    options = {"method": "exact", "batch_size": 2**N, "valid": False, "weight_decay": 0, "seed": 0}
    rbm = pz.RBM(N, N).fit(STATES, weights=sum(pair), epochs=epochs, **options)
    joint = geometry.probabilities(rbm, hidden=True).reshape(2**N, 2**N)
    return [joint / joint.sum(0) @ p for p in pair]


def measure(full: bool) -> pd.DataFrame:
    lines: list[tuple[object, ...]] = []
    for seed in range(20 if full else 4):
        rng = np.random.default_rng(seed)
        pairs = [[target(N, rng), target(N, rng)] for target in (dense_target, sparse_target)]
        while len(pairs) < len(TARGETS):
            pairs.append(layer_above(pairs[-1], 3000 if full else 1000))
        cuts = {
            "orders 1 and 2": np.flatnonzero(ORDERS <= 2),
            "random sets": 1 + rng.choice(2**N - 1, SIZE, replace=False),
            "highest orders": np.argsort(ORDERS, kind="stable")[-SIZE:],
        }
        for target, (p, q) in zip(TARGETS, pairs, strict=True):
            diagonal = geometry.fisher(p, "mixed", order=2).diagonal()
            for order in range(1, N + 1):
                information = np.log10(diagonal[ORDERS[1:] == order].mean())
                lines.append(("log10 information", target, str(order), information))
            for name, sets in cuts.items():
                after = geometry.fisher_rao(geometry.cut(p, keep=sets), geometry.cut(q, keep=sets))
                lines.append(("distance kept", target, name, after / geometry.fisher_rao(p, q)))
    return averaged(lines, ["measure", "target", "order or cut"], ["value"])["value"]


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    table.loc["log10 information", "mean"].unstack(0)[TARGETS].plot(ax=left, marker="o")
    left.set(xlabel="order", ylabel="log₁₀ of the mean diagonal entry")
    left.set_title("Fisher information in 2-mixed coordinates")
    kept = table.loc["distance kept"].unstack().loc[TARGETS]
    kept["mean"].plot.bar(ax=right, yerr=kept["sem"], rot=0, ylim=(0, 1.25))
    right.set(ylabel="share of the distance", title=f"Distance kept by {SIZE} of 255 parameters")
    right.legend(ncols=3, fontsize="small", loc="upper center")
    return figure


if __name__ == "__main__":
    run(__file__, __doc__, measure, draw)
