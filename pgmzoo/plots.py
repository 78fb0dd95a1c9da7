"""Figures. Each function draws on the given Matplotlib axes, or new ones, and returns them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from pgmzoo.core.labels import Classes
from pgmzoo.core.rows import Data, as_tensor
from pgmzoo.models.undirected import EnergyModel

if TYPE_CHECKING:
    from pgmzoo.models.directed import DirectedModel


def samples(rows: Data, shape: tuple[int, int] | None = None, ax: Axes | None = None) -> Axes:
    """A grid of rows as images of `shape`: square by default. Shades span 0 to 1, or the values."""
    values = as_tensor(rows, "rows").cpu().numpy()
    wider = (values < 0).any() or (values > 1).any()
    low, high = np.nanquantile(values, [0.02, 0.98]) if wider else (0, 1)
    return _grid(values, shape, ax, "gray_r", low, high)


def filters(
    model: EnergyModel | DirectedModel, shape: tuple[int, int] | None = None, ax: Axes | None = None
) -> Axes:
    """A grid of the weights of each unit in `h1`, red where positive and blue where negative."""
    if isinstance(model, EnergyModel):
        weights = model.energy().matrix(("x", "h1")).to_dense().T.cpu().numpy()
    else:
        weights = model.net().weights[0].cpu().numpy()
    reach = float(np.quantile(np.abs(weights), 0.995)) if weights.size else 1.0
    return _grid(weights, shape, ax, "RdBu_r", -reach, reach)


def code_map(codes: Data, labels: Data = None, ax: Axes | None = None) -> Axes:
    """Codes of two numbers as points, coloured by their labels."""
    points = as_tensor(codes, "codes").cpu().numpy()
    if points.ndim != 2 or points.shape[1] != 2:
        raise ValueError(f"a map needs codes of shape (rows, 2), not {points.shape}")
    ax = _axes(ax)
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
        names = [str(label).replace("$", r"\$") for label in classes.values]
        ax.legend(marks, names, fontsize="x-small", loc="center left", bbox_to_anchor=(1, 0.5))
    return ax


def precision_recall(curves: Mapping[str, Any], ax: Axes | None = None) -> Axes:
    """Results of `pgmzoo.precision_recall`, by name."""
    ax = _axes(ax)
    for name, curve in curves.items():
        ax.plot(curve["recall"], curve["precision"], marker=".", label=name)
    ax.set(xlabel="recall", ylabel="precision", xscale="log", ylim=(0, None))
    ax.legend()
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def _grid(
    rows: NDArray[np.float32],
    shape: tuple[int, int] | None,
    ax: Axes | None,
    colours: str,
    low: float,
    high: float,
) -> Axes:
    if rows.ndim != 2 or rows.size == 0:
        raise ValueError(f"there must be rows to draw, not an array of shape {rows.shape}")
    height, width = shape or (math.isqrt(rows.shape[1]),) * 2
    if height * width != rows.shape[1]:
        raise ValueError(
            f"{rows.shape[1]} columns do not fill {height} × {width} pixels; give shape"
        )
    across = math.ceil(math.sqrt(len(rows)))
    canvas = np.full(
        (math.ceil(len(rows) / across) * (height + 1) + 1, across * (width + 1) + 1), np.nan
    )
    for index, row in enumerate(rows):
        top, left = 1 + index // across * (height + 1), 1 + index % across * (width + 1)
        canvas[top : top + height, left : left + width] = row.reshape(height, width)
    ax = _axes(ax)
    ax.imshow(canvas, cmap=colours, vmin=low, vmax=high, interpolation="nearest")
    ax.set(xticks=[], yticks=[], facecolor="0.8")
    return ax
