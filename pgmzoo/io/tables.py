"""Tables of any format: which columns are set aside, and which are numbers or categories."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgmzoo.core.columns import Name, fold
from pgmzoo.io.arrays import narrowed
from pgmzoo.io.cells import CellError, as_categories, as_cell, as_identifiers, as_values
from pgmzoo.io.doubts import refuse_totals

_NAMELESS = re.compile(r"(Unnamed: \d+)?")
_NUMBERS = {"integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty"}


@dataclass(frozen=True)
class Request:
    """The options of `read_data`. With `verbatim`, cells stay as the file has them."""

    aside: Sequence[Name] = ()
    text: Sequence[Name] = ()
    header: bool | None = None
    part: str | None = None
    known: Sequence[str] = ()  # Names by which a header can be told.
    width: int = 1  # The number of columns that are expected, even if the last are empty.
    verbatim: bool = False
    mapped: bool = False  # Whether a large `.npy` file may stay on the disk.


class Table(NamedTuple):
    rows: Any  # A frame, or an array or a sparse matrix of plain numbers.
    aside: Any = None  # A frame of the columns that are not to be modelled.
    places: Sequence[int] = ()  # Where those stood among all the columns.
    named: bool = False  # Whether the file has a header.
    digits: bool = False  # Whether each known cell is a single digit.


def tidy_names(names: Sequence[str]) -> list[str]:
    names = ["" if _NAMELESS.fullmatch(name) else name for name in names]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(f"it has two columns named {twice[0]!r}")
    return names


def aside_places(names: Sequence[str] | None, width: int, request: Request) -> list[int]:
    """Where the columns to be set aside stand. Without names, numbers count them from 0."""
    if not request.aside:
        return []
    labels = list(names or map(str, range(width)))
    places = {fold(name): p for p, name in enumerate(labels)} | {n: p for p, n in enumerate(labels)}
    found = []
    for name in request.aside:
        if (place := places.get(str(name), places.get(fold(name)))) is None:
            listed = ", ".join(map(repr, labels[:12])) + ", …" * (width > 12)
            known = f"it has {listed}" if names else f"with no header, they are 0 to {width - 1}"
            raise ValueError(f"it has no column {name!r} to set aside; {known}")
        found.append(place)
    return list(dict.fromkeys(found))


def text_places(names: Sequence[str] | None, width: int, request: Request) -> list[int]:
    """Where the columns that must stay text stand. Numbers count those not set aside."""
    if not request.text:
        return []
    known = set(map(fold, [*(names or range(width)), *request.known]))
    if absent := [n for n in request.text if isinstance(n, str) and fold(n) not in known]:
        raise ValueError(f"it has no column {absent[0]!r} to keep as text")
    kept = np.delete(np.arange(width), aside_places(names, width, request)).tolist()
    wanted = {fold(name) for name in request.text}
    return [p for n, p in enumerate(kept) if fold(names[p] if names else n) in wanted]


def as_table(
    cells: Any,
    names: Sequence[str] | None,
    request: Request,
    where: Callable[[Any], str] = "in row {}".format,
    decimal_comma: bool = False,
) -> Table:
    """`cells` is a frame of all the columns, in which text is not yet understood."""
    refuse_totals(cells)
    width = cells.shape[1]
    cells, labels = cells.set_axis(range(width), axis=1), list(names or range(width))
    present = [p for p in range(width) if labels[p] != "" or cells[p].notna().any()]
    places = [p for p in aside_places(names, width, request) if p in present]
    if labels[0] == "" and 0 in present and 0 not in places and _names_rows(cells[0]):
        places.append(0)
    if not (kept := [p for p in present if p not in places]):
        raise ValueError("it has no columns but those set aside")
    rows = cells[kept]
    try:
        if not request.verbatim:
            rows = _understood(rows, set(text_places(names, width, request)), decimal_comma)
    except CellError as error:
        cell = f"{error.cell[:40]!r} {where(error.row)}, column {labels[error.column]!r},"
        raise ValueError(f"{cell} {error.fault}") from None
    rows.columns = pd.Index(
        [names[p] or f"Unnamed: {p}" for p in kept] if names else range(len(kept))
    )
    aside = cells[places].set_axis([labels[p] for p in places], axis=1).reset_index(drop=True)
    stood = [present.index(p) for p in places]
    return Table(rows.reset_index(drop=True), aside if places else None, stood, bool(names))


def with_identifiers(table: Table) -> Table:
    """The table, with the text that was set aside as whole numbers where that loses nothing."""
    if table.aside is None:
        return table
    typed = [as_identifiers(c) if _is_text(c) else c for _, c in table.aside.items()]
    return table._replace(aside=pd.concat(typed, axis=1))


def _is_text(column: Any) -> bool:
    return pd.api.types.infer_dtype(column) == "string"


def _names_rows(column: Any) -> bool:
    """A first column without a heading names the rows, unless it is bits, which may be data."""
    return column.is_unique or not column.dropna().astype(str).isin(["0", "1"]).all()


def _understood(cells: Any, texts: set[int], decimal_comma: bool) -> Any:
    """Categories, and numbers of one precision. These go as a block, since tables can be wide."""
    kinds = zip(cells.columns.tolist(), cells.dtypes.tolist(), strict=True)
    unread = [p for p, kind in kinds if kind.kind not in "biuf" or p in texts]
    read = {p: _understood_column(cells[p], p in texts, decimal_comma) for p in unread}
    categories = {p: column for p, column in read.items() if column.dtype.kind != "f"}
    numbers = _joined(cells.drop(columns=unread), {p: read[p] for p in read.keys() - categories})
    values = narrowed(numbers.to_numpy(float, na_value=np.nan))
    return _joined(pd.DataFrame(values, cells.index, numbers.columns), categories)


def _joined(frame: Any, columns: dict[int, Any]) -> Any:
    return frame.join(pd.DataFrame(columns)).sort_index(axis=1) if columns else frame


def _understood_column(column: Any, text: bool, decimal_comma: bool) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    kind = pd.api.types.infer_dtype(column)
    if kind in _NUMBERS and not text:
        return pd.Series(column.to_numpy(float, na_value=np.nan), column.index)
    if kind in ("mixed", "bytes", "complex") and not column.map(np.isscalar).all():
        raise ValueError("a column holds lists or records, where single values belong")
    column = column.astype(object).map(as_cell, na_action="ignore")
    return as_categories(column) if text else as_values(column, decimal_comma)
