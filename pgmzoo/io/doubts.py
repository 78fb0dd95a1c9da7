"""Things in a table that parse well, and yet are seldom meant as data."""

import re
import unicodedata
import warnings
from collections.abc import Iterator
from typing import Any

import pandas as pd

from pgmzoo.core.rows import is_frame

_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?(id|index|row|no|nr))|.*[a-z](Id|ID)")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_SHORTEST_COUNT = 5
_ROWS_INSPECTED = 10_000


def refuse_totals(cells: Any) -> None:
    """A spreadsheet's last row often sums the others."""
    for _, column in cells.iloc[:, :2].items() if len(cells) > 2 else []:
        last = column.iloc[-1]
        if isinstance(last, str) and _TOTAL.fullmatch(last.strip()) and column.eq(last).sum() == 1:
            raise ValueError(
                f"its last row is marked {last!r}; delete it, or rename it if it is data"
            )


def warn_of_doubts(rows: Any, source: Any) -> None:
    """`rows` is a frame, or an array, in which only the first column could number the rows."""
    columns = rows.items() if is_frame(rows) else [(0, pd.Series(rows[:_ROWS_INSPECTED, 0]))]
    for name, column in columns:
        for doubt in _doubts(name, column, alone=rows.shape[1] == 1):
            warnings.warn(f"column {name!r} of {source} {doubt}", stacklevel=4)


def _doubts(name: Any, column: Any, alone: bool) -> Iterator[str]:
    if column.dtype.kind == "O":
        if twins := _twins(column.dropna().unique()):
            yield "has both {!r} and {!r}, which count as two categories".format(*twins)
    elif not alone and _numbers_rows(name, column.to_numpy()[:_ROWS_INSPECTED]):
        yield "seems to number the rows, but is read as data; name it in aside= to leave it out"


def _numbers_rows(name: Any, values: Any) -> bool:
    if len(values) < _SHORTEST_COUNT:
        return False
    if (values[1:] == values[:-1] + 1).all():
        return True
    called = bool(_IDENTIFIER.fullmatch(str(name)))
    return called and len(set(values)) == len(values) and bool((values == values.round()).all())


def _twins(categories: Any) -> tuple[str, str] | None:
    """Two that differ only in case, spacing, a final stop or the encoding of their letters."""
    seen: dict[str, str] = {}
    for category in map(str, categories):
        key = "".join(unicodedata.normalize("NFKC", category).casefold().split()).rstrip(".")
        if len(key) > 1 and seen.setdefault(key, category) != category:
            return seen[key], category
    return None
