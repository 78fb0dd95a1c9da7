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
from pgmzoo.io.cells import CellError, as_categories, as_identifiers, as_values
from pgmzoo.io.doubts import refuse_totals

_NAMELESS = re.compile(r"(Unnamed: \d+)?")


@dataclass(frozen=True)
class Request:
    """The options of `read_data`. With `verbatim`, cells stay as the file has them."""

    aside: Sequence[Name] = ()
    text: Sequence[Name] = ()
    header: bool | None = None
    part: str | None = None
    known: Sequence[str] = ()  # Names by which a header can be told.
    verbatim: bool = False
    mapped: bool = False  # Whether a large `.npy` file may stay on the disk.


class Table(NamedTuple):
    rows: Any  # A frame, or an array or a sparse matrix of plain numbers.
    aside: Any = None  # A frame of the columns that are not to be modelled.
    places: Sequence[int] = ()  # Where those stood among all the columns.
    named: bool = False  # Whether the file has a header.


def tidy_names(names: Sequence[str]) -> list[str]:
    names = ["" if _NAMELESS.fullmatch(name) else name for name in names]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(f"it has two columns named {twice[0]!r}")
    return names


def aside_places(names: Sequence[str] | None, width: int, request: Request) -> list[int]:
    """Where the columns to be set aside stand. Without names, numbers count them from 0."""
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
    places, texts = aside_places(names, width, request), set(text_places(names, width, request))
    columns = {p: column for p, (_, column) in enumerate(cells.items())}
    if names:
        columns = {p: column for p, column in columns.items() if names[p] or column.notna().any()}
        if not names[0] and 0 in columns and 0 not in places and _names_rows(columns[0]):
            places.append(0)
    order, labels = list(columns), list(names or range(width))
    aside = [columns.pop(p).rename(labels[p]) for p in places if p in columns]
    if not columns:
        raise ValueError("it has no columns but those set aside")
    try:
        for p, column in columns.items():
            if not request.verbatim:
                columns[p] = _understood(column, p in texts, decimal_comma)
    except CellError as error:
        cell = f"{error.cell[:40]!r} {where(error.row)}, column {labels[p]!r},"
        raise ValueError(f"{cell} {error.fault}") from None
    rows = pd.DataFrame(columns if request.verbatim else _one_precision(columns))
    headings = [names[p] or f"Unnamed: {p}" for p in columns] if names else range(len(columns))
    rows.columns = pd.Index(headings)
    beside = pd.concat(aside, axis=1).reset_index(drop=True) if aside else None
    stood = [order.index(p) for p in places if p in order]
    return Table(rows.reset_index(drop=True), beside, stood, bool(names))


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


def _understood(column: Any, text: bool, decimal_comma: bool) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    kind = pd.api.types.infer_dtype(column)
    if kind in ("integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty"):
        return pd.Series(column.to_numpy(float, na_value=np.nan), column.index)
    if kind in ("mixed", "bytes", "complex") and not column.map(np.isscalar).all():
        raise ValueError("a column holds lists or records, where single values belong")
    column = column.astype(object).map(str, na_action="ignore")
    return as_categories(column) if text else as_values(column, decimal_comma)


def _one_precision(columns: dict[int, Any]) -> dict[int, Any]:
    reals = {p: column for p, column in columns.items() if column.dtype.kind == "f"}
    if any(narrowed(column.to_numpy()).dtype != np.float32 for column in reals.values()):
        return columns
    return columns | {p: column.astype(np.float32) for p, column in reals.items()}
