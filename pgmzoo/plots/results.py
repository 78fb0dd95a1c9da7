"""Fits, samples' moments, posteriors and comparisons."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pgmzoo.core.checks import check_choice, check_count
from pgmzoo.core.display import printable
from pgmzoo.core.posterior import Posterior
from pgmzoo.core.rows import Data, as_tensor, is_frame
from pgmzoo.inference.history import History
from pgmzoo.plots.canvas import LITERAL, axes, check_named, legend

_MOST_PAIRS = 5000
_MOST_COLUMNS = 1000  # Whose covariances are found.
_MARKERS = {"exact": "o", "estimate": "D", "lower bound": ">", "upper bound": "<"}


def training(models: Any, against: str = "epoch", ax: Axes | None = None) -> Axes:
    """The scores of the checks during training, with their intervals: a line for each fit or stage.

    Args:
        models: A model or its `history`, or several by name.
        against: "epoch", "update" or "seconds", each counted from the start of that fit.
    """
    check_choice("against", against, ["epoch", "update", "seconds"])
    named = models if isinstance(models, Mapping) else {"": models}
    curves = [curve for name, model in named.items() for curve in _curves(name, model)]
    if not curves:
        raise ValueError("there are no checks to draw; fit the model first")
    ax, lines = axes(ax), []
    for _, checks in curves:
        places = [check[against] for check in checks]
        lines += ax.plot(places, [check["log_likelihood"] for check in checks], marker=".")
        low, high = np.transpose([check["interval"] for check in checks])
        ax.fill_between(places, low, high, color=lines[-1].get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel=against, ylabel="log-likelihood (nats)")
    legend(ax, lines, [name for name, _ in curves])
    return ax


def moments(data: Data, samples: Data, ax: Axes | None = None) -> Axes:
    """The columns' means and covariances in a model's samples, against those in the data.

    Numbers are scaled to the data's range, and each category is a column of bits. Missing entries
    are left out. Of very many covariances it draws 5,000.
    """
    real, drawn = _on_one_scale(_frame(data, "data"), _frame(samples, "samples"))
    rng = np.random.default_rng(0)
    columns = rng.permutation(real.shape[1])[:_MOST_COLUMNS]
    pairs = tuple(rng.permutation(np.transpose(np.triu_indices(len(columns), 1)))[:_MOST_PAIRS].T)
    covariances = [rows.iloc[:, columns].cov().to_numpy()[pairs] for rows in (real, drawn)]
    ax = axes(ax)
    ax.axline((0, 0), slope=1, color="0.7", linewidth=1, zorder=0)
    marks = [
        ax.scatter(real.mean(), drawn.mean(), s=12, linewidths=0, zorder=3),
        ax.scatter(covariances[0], covariances[1], s=6, linewidths=0),
    ]
    ax.set(xlabel="in the data", ylabel="in the samples")
    legend(ax, marks, ["means", "covariances"])
    return ax


def posteriors(
    results: Mapping[str, Posterior], layer: str = "h1", row: int = 0, ax: Axes | None = None
) -> Axes:
    """One row's posterior means in a layer, with a bar for each unit and each of the `results`."""
    check_named("results", results)
    means = [_means(name, result, layer, row) for name, result in results.items()]
    if len({len(mean) for mean in means}) > 1:
        raise ValueError(f"the results differ in the size of {layer!r}")
    ax, width = axes(ax), 0.8 / len(means)
    places = np.arange(len(means[0])) - 0.4 + width / 2
    bars = [ax.bar(places + n * width, mean, width) for n, mean in enumerate(means)]
    ax.set(xlabel=f"unit of {layer}", ylabel="posterior mean")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.margins(y=0.2)
    legend(ax, bars, results, ncols=4, loc="upper center", columnspacing=0.8, handlelength=0.8)
    return ax


def comparison(table: Any, ax: Axes | None = None) -> Axes:
    """A table from `pgmzoo.compare`: values and their intervals. A bound points to the truth."""
    if not is_frame(table) or not {"value", "low", "high", "kind"} <= set(table.columns):
        raise ValueError("table must be a result of pgmzoo.compare")
    ax, places = axes(ax), np.arange(len(table))
    ax.hlines(places, table["low"], table["high"], color="0.3")
    kinds = {kind: (table["kind"] == kind).to_numpy() for kind in table["kind"].unique()}
    marks = [
        ax.scatter(table["value"][chosen], places[chosen], marker=_MARKERS[kind], zorder=3)
        for kind, chosen in kinds.items()
    ]
    ax.set_yticks(places, [printable(name) for name in table.index], **LITERAL)
    ax.set(xlabel="log-likelihood (nats)", ylim=(len(table) - 0.5, -0.5))
    ax.grid(axis="y", color="0.9")
    legend(ax, marks, kinds)
    return ax


def _curves(name: object, model: Any) -> list[tuple[str, list[dict[str, Any]]]]:
    history = getattr(model, "history", model)
    if not isinstance(history, History):
        raise ValueError(f"a {type(model).__name__} has no history of training")
    curves = []
    for fit, record in enumerate(history.fits):
        stage = str(record.get("stage", f"fit {fit}")) * (len(history.fits) > 1 or name == "")
        rows = "training rows" * (record.get("scored_on") == "training")
        curves.append((", ".join(filter(None, [str(name), stage, rows])), history.checks_of(fit)))
    return [curve for curve in curves if curve[1]]


def _frame(rows: Any, name: str) -> pd.DataFrame:
    table = rows if is_frame(rows) else as_tensor(rows, name).cpu().numpy()
    if table.ndim != 2 or len(table) < 2:
        raise ValueError(f"{name} must be a table of at least two rows, not of shape {table.shape}")
    return pd.DataFrame(table)


def _on_one_scale(data: pd.DataFrame, samples: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    if data.shape[1] != samples.shape[1]:
        raise ValueError(f"data has {data.shape[1]} columns, but samples has {samples.shape[1]}")
    if set(data.columns) != set(samples.columns):
        if not any(isinstance(rows.columns, pd.RangeIndex) for rows in (data, samples)):
            raise ValueError("data and samples must have the same columns")
        samples = samples.set_axis(data.columns, axis=1)
    columns = [pd.concat([data[name], samples[name]], ignore_index=True) for name in data]
    both = pd.concat(list(map(_as_numbers, columns)), axis=1, ignore_index=True)
    real = both.iloc[: len(data)]
    both = (both - real.min()) / (real.max() - real.min()).replace(0, 1)
    return both.iloc[: len(data)], both.iloc[len(data) :]


def _as_numbers(column: Any) -> Any:
    try:
        return column.astype(float)
    except (TypeError, ValueError):
        return pd.get_dummies(column, dtype=float).where(column.notna(), axis=0)


def _means(name: str, result: Posterior, layer: str, row: int) -> Any:
    if not isinstance(result, Posterior):
        raise ValueError(f"{name!r} is a {type(result).__name__}, not a result of posterior")
    check_choice("layer", layer, result.mean)
    means = result.mean[layer]
    return means[check_count("row", row, 0, len(means) - 1)].cpu().numpy()
