"""One column of a table: its kind, its levels, and its values' places among them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgmzoo.core.columns import Name

MOST_LEVELS = 10_000
_FEW = 10  # "auto" takes up to this many distinct whole numbers for categories.


def kind_of(kind: str, label: Name, column: Any) -> str:
    known = column.dropna().infer_objects()
    if known.empty:
        raise ValueError(f"column {label!r} is missing throughout, so nothing can be learned of it")
    if kind != "auto":
        return kind
    distinct = known.nunique()
    if not pd.api.types.is_numeric_dtype(known):
        if distinct > max(2 * _FEW, len(known) / 2):
            raise ValueError(
                f"column {label!r} is not numbers, and differs in most rows, as names do; "
                "drop it, convert it, or list the columns' kinds as `visible`"
            )
        return "categorical"
    values = known.astype(float)
    if values.isin([0, 1]).all():
        return "bernoulli"
    few = distinct <= min(_FEW, len(known) / 4) and (values % 1 == 0).all()
    return "categorical" if few else "gaussian"


def levels_of(label: Name, column: Any) -> list[Any]:
    """A pandas categorical keeps all its categories, in its own order."""
    declared = column.dtype == "category"
    found = (column.cat.categories if declared else column.dropna().unique()).tolist()
    levels = [level.item() if isinstance(level, np.generic) else level for level in found]
    if odd := [
        v for v in levels if not isinstance(v, str | int | float) or v in (math.inf, -math.inf)
    ]:
        raise ValueError(
            f"column {label!r} has {odd[0]!r}; a category is a string or a finite number"
        )
    if len(levels) > MOST_LEVELS:
        raise ValueError(f"column {label!r} has {len(levels):,} levels, past the limit of 10,000")
    return levels if declared else sorted(levels, key=lambda level: (isinstance(level, str), level))


def places_among(column: Any, levels: Sequence[Any], name: str, label: Name) -> Any:
    if column.dtype == object and not column.map(pd.api.types.is_scalar).all():
        raise ValueError(f"{name} has several values in one cell of column {label!r}")
    codes, distinct = column.factorize()
    places = {level: place for place, level in enumerate(levels)}
    if unseen := [value for value in distinct.tolist() if value not in places]:
        known = ", ".join(map(repr, levels[:12])) + ", …" * (len(levels) > 12)
        raise ValueError(
            f"{name} has the unseen category {unseen[0]!r} in column {label!r}; the model knows "
            f"{known}. A pandas categorical in the first fit can declare more"
        )
    return np.array([*(places[value] for value in distinct.tolist()), np.nan])[codes]
