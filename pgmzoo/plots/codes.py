"""Codes as maps, and how well they retrieve."""

from collections.abc import Mapping
from typing import Any

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from pgmzoo.core.labels import Classes
from pgmzoo.core.rows import Data, as_tensor
from pgmzoo.plots.canvas import axes, check_named, legend


def code_map(codes: Data, labels: Data = None, ax: Axes | None = None) -> Axes:
    """Codes of two numbers as points, coloured by their labels."""
    points = as_tensor(codes, "codes").cpu().numpy()
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError(f"a map needs codes of shape (rows, 2), not {points.shape}")
    ax = axes(ax)
    ax.set(xlabel="code 0", ylabel="code 1")
    if labels is None:
        ax.scatter(points[:, 0], points[:, 1], s=4)
        return ax
    classes = Classes.of(labels, "labels")
    places = classes.encode(labels, len(points), "labels").numpy()
    palette = colormaps["tab10" if len(classes) <= 10 else "tab20"]
    colours: Any = [*(palette(n % palette.N) for n in range(len(classes))), "0.7"]
    ax.scatter(
        points[:, 0], points[:, 1], s=4, c=[colours[place] for place in places], linewidths=0
    )
    if len(classes) <= palette.N:
        marks = [Line2D([], [], ls="", marker="o", color=colour) for colour in colours[:-1]]
        legend(
            ax,
            marks,
            classes.values,
            fontsize="x-small",
            loc="center left",
            bbox_to_anchor=(1, 0.5),
        )
    return ax


def precision_recall(curves: Mapping[str, Any], ax: Axes | None = None) -> Axes:
    """Results of `pgmzoo.precision_recall`, by name."""
    check_named("curves", curves)
    ax = axes(ax)
    lines = [ax.plot(c["recall"], c["precision"], marker=".")[0] for c in curves.values()]
    ax.set(xlabel="recall", ylabel="precision", xscale="log", ylim=(0, None))
    legend(ax, lines, curves)
    return ax
