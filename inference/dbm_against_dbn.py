"""Does a DBM's bound beat a DBN's, and does it rise with depth?

Salakhutdinov and Hinton (2012) argue that it should, if the RBMs are stacked without counting
evidence twice. This measures it on nets small enough for an exact log Z and likelihood, fitted to
8 × 8 digits (Alpaydin, Kaynak 1998). The naively stacked DBM is the control.
"""

from typing import Any

import pandas as pd
from experiment import averaged, run
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import pgmzoo as pz

WIDTH = 10
DEPTHS = [1, 2, 3]
STAGES = ["pretrained", "then trained jointly"]


def stages(name: str, sizes: list[int], train: Any, **options: Any) -> Any:
    """The model after each of `STAGES`."""
    if name == "DBN":
        dbn = pz.DBN(sizes)
        yield dbn.fit(train, method="pcd", **options)
        yield dbn.fit(train, method="up-down", **options)
    else:
        dbm = pz.DBM(sizes)
        yield dbm.fit(train, method=None, pretraining=name.removeprefix("DBM, "), **options)
        yield dbm.fit(train, **options)


def measure(full: bool) -> pd.DataFrame:
    seeds, epochs = (3, 400) if full else (2, 60)
    digits = load_digits().data >= 8
    train, test = digits[:1500], digits[1500:]
    lines: list[tuple[object, ...]] = []
    for name in ["DBN", "DBM, 2009", "DBM, 2012", "DBM, naive"]:
        for depth in DEPTHS:
            for seed in range(seeds):
                options = {"epochs": epochs, "valid": False, "seed": seed}
                models = stages(name, [64] + [WIDTH] * depth, train, **options)
                for stage, model in zip(STAGES, models, strict=True):
                    bound = model.log_likelihood(test, "elbo", seed=seed).value
                    exact = model.log_likelihood(test, "exact").value
                    lines.append((stage, name, depth, bound, exact))
    return averaged(lines, ["stage", "model", "hidden layers"], ["bound", "likelihood"])


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9, 4), layout="constrained")
    for stage, axes in zip(STAGES, figure.subplots(1, 2), strict=True):
        for name, part in table.loc[stage].groupby("model"):
            bars = axes.errorbar(DEPTHS, *part["bound"].T.to_numpy(), marker="o", label=name)
            axes.plot(DEPTHS, part["likelihood", "mean"], ":", color=bars[0].get_color())
        axes.set(title=stage.capitalize(), xlabel=f"hidden layers of {WIDTH} units", xticks=DEPTHS)
    figure.supylabel("test nats: bound (solid), likelihood (dotted)", fontsize="medium")
    figure.axes[0].legend()
    return figure


if __name__ == "__main__":
    run(__file__, __doc__, measure, draw)
