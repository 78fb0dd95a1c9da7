"""From a model's argument `visible` to its columns."""

from typing import Any

from pgmzoo.core.checks import check_choice
from pgmzoo.core.columns import Columns

KINDS = ["bernoulli", "spin", "gaussian", "categorical", "multinomial", "auto"]


def columns_for(count: int, visible: Any, learned: dict[str, Any] | None = None) -> Columns:
    """`visible` is one of `KINDS`, a list with a kind for each column, or settled columns."""
    if isinstance(visible, Columns):
        return visible
    if isinstance(visible, list | tuple):
        if len(visible) != count:
            raise ValueError(f"visible lists {len(visible)} kinds for {count} columns")
        for kind in visible:
            check_choice(
                "units for one column", kind, ["bernoulli", "gaussian", "categorical", "auto"]
            )
        visible = visible[0] if len(set(visible)) == 1 else list(visible)
    else:
        check_choice("units", visible, KINDS)
    if visible in ("bernoulli", "spin") and not learned:
        return Columns(count, low=-(visible == "spin"))
    # These two bring in pandas and SciPy.
    if visible == "multinomial":
        from pgmzoo.core.count_columns import CountColumns

        return CountColumns(count)
    from pgmzoo.core.table_columns import TableColumns

    kinds = visible if isinstance(visible, list) else [visible] * count
    return TableColumns(count, kinds=kinds, **learned or {})
