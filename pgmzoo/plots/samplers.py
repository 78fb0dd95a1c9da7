"""The reports of `pgmzoo.diagnostics`."""

from typing import Any

from matplotlib.axes import Axes

from pgmzoo.core.checks import check_count
from pgmzoo.plots.canvas import axes


def chains(report: Any, row: int = 0, ax: Axes | None = None) -> Axes:
    """Each chain's energy, draw by draw; of a posterior's chains, those for one row."""
    energy = _dataset(report, "energy", "gibbs, tempering or posterior")["energy"]
    row = check_count("row", row, 0, energy.sizes.get("row", 1) - 1)
    ax = axes(ax)
    ax.plot(energy.isel(row=row, missing_dims="ignore").T, linewidth=0.6)
    ax.set(xlabel="draw", ylabel="energy")
    return ax


def swap_rates(report: Any, ax: Axes | None = None) -> Axes:
    """The share of accepted swaps, as a bar between each two neighbouring temperatures."""
    found, ax = _dataset(report, "swap_rate", "tempering"), axes(ax)
    widths = found["upper_beta"] - found["lower_beta"]
    ax.bar(found["lower_beta"], found["swap_rate"], widths, align="edge", edgecolor="white")
    ax.set(xlabel="β", ylabel="swap rate", ylim=(0, 1))
    return ax


def ais(report: Any, exact: Any = None, ax: Axes | None = None) -> Axes:
    """The forward and reverse estimates as the rungs grow, and the `exact` value if it is known."""
    found, ax = _dataset(report, "forward", "ais"), axes(ax)
    for direction, marker in [("forward", "^"), ("reverse", "v")]:
        ax.plot(found["steps"], found[direction], marker=marker, label=direction)
    ax.fill_between(found["steps"], found["low"], found["high"], color="0.9", label="95% interval")
    if exact is not None:
        ax.axhline(float(exact), color="black", linestyle="--", linewidth=1, label="exact")
    ax.set(xlabel="rungs", ylabel="nats", xscale="log")
    ax.legend(fontsize="small")
    return ax


def _dataset(report: Any, variable: str, source: str) -> Any:
    if variable not in getattr(report, "dataset", ()):
        raise ValueError(f"report must be a result of the diagnostics' {source}")
    return report.dataset
