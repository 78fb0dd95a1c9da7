"""What all figures share: their axes, and labels in which users' text stays text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes

from pgmzoo.core.display import printable

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        if not isinstance(ax, Axes):
            raise ValueError(f"ax must be one Matplotlib Axes, not a {type(ax).__name__}")
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def legend(ax: Axes, marks: Sequence[Any], names: Iterable[object], **options: Any) -> None:
    """The names go in afterwards, as Matplotlib drops any that begins with an underscore."""
    options.setdefault("fontsize", "small")
    made = ax.legend(marks, ["name"] * len(marks), **options)
    for text, name in zip(made.texts, names, strict=True):
        text.set(text=printable(name), **LITERAL)


def check_named(name: str, given: object) -> None:
    if not isinstance(given, Mapping) or not given:
        raise ValueError(f"{name} must be a dict with at least one entry, by name")
