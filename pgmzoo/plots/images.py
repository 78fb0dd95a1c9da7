"""Rows and weights as grids of images."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from pgmzoo.core.rows import Data, as_tensor
from pgmzoo.models.undirected import EnergyModel
from pgmzoo.plots.canvas import axes


def samples(rows: Data, shape: tuple[int, int] | None = None, ax: Axes | None = None) -> Axes:
    """A grid of rows as images of `shape`: square by default. Shades span 0 to 1, or the values."""
    values = as_tensor(rows, "rows").cpu().numpy()
    wider = (values < 0).any() or (values > 1).any()
    low, high = np.nanquantile(values, [0.02, 0.98]) if wider else (0, 1)
    return _grid(values, shape, ax, "gray_r", low, high)


def filters(model: Any, shape: tuple[int, int] | None = None, ax: Axes | None = None) -> Axes:
    """A grid of the weights of each unit in `h1`, red where positive and blue where negative."""
    if isinstance(model, EnergyModel):
        weights = model.energy().matrix(("x", "h1")).to_dense().T.cpu().numpy()
    elif hasattr(model, "net"):
        weights = model.net().weights[0].cpu().numpy()
    elif hasattr(model, "encoder"):
        weights = model.encoder.weights[0].detach().T.cpu().numpy()
    else:
        raise ValueError(f"a {type(model).__name__} has no hidden layer, and so no filters")
    reach = float(np.quantile(np.abs(weights), 0.995)) if weights.size else 1.0
    return _grid(weights, shape, ax, "RdBu_r", -reach, reach)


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
    ax = axes(ax)
    ax.imshow(canvas, cmap=colours, vmin=low, vmax=high, interpolation="nearest")
    ax.set(xticks=[], yticks=[], facecolor="0.8")
    return ax
