"""Things in a table that parse well, and yet are seldom meant as data."""

import re
import unicodedata
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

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
    for name, doubt in _doubts(rows):
        warnings.warn(f"column {name!r} of {source} {doubt}", stacklevel=4)


def _doubts(rows: Any) -> Iterator[tuple[Any, str]]:
    alone = rows.shape[1] == 1
    if is_frame(rows):
        text = np.array([kind.kind == "O" for kind in rows.dtypes.tolist()])
        for name in rows.columns[text]:
            if twins := _twins(rows[name].dropna().unique()):
                yield name, "has both {!r} and {!r}, which count as two categories".format(*twins)
        numbers = rows.loc[:, ~text] if text.any() else rows
        names, values = numbers.columns.tolist(), numbers.iloc[:_ROWS_INSPECTED].to_numpy()
    else:
        names, values = [0], rows[:_ROWS_INSPECTED, :1]
    doubt = "seems to number the rows, but is read as data; name it in aside= to leave it out"
    if not alone and len(values) >= _SHORTEST_COUNT:
        yield from ((name, doubt) for name in _numbering(names, values))


def _numbering(names: list[Any], values: Any) -> Iterator[Any]:
    """The columns that count up by one, or have an identifier's name and distinct whole numbers."""
    counts = (values[1:] == values[:-1] + 1).all(0).tolist()
    for place, name in enumerate(names):
        if counts[place] or (_IDENTIFIER.fullmatch(str(name)) and _identify(values[:, place])):
            yield name


def _identify(values: Any) -> bool:
    return len(set(values)) == len(values) and bool((values == values.round()).all())


def _twins(categories: Any) -> tuple[str, str] | None:
    """Two that differ only in case, spacing, a final stop or the encoding of their letters."""
    seen: dict[str, str] = {}
    for category in map(str, categories):
        key = "".join(unicodedata.normalize("NFKC", category).casefold().split()).rstrip(".")
        if len(key) > 1 and seen.setdefault(key, category) != category:
            return seen[key], category
    return None
