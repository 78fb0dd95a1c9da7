"""Text tables. pandas does the parsing."""

import warnings
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pandas as pd

from pgmzoo.io.arrays import narrowed
from pgmzoo.io.layout import Layout, find_layout, lines_of
from pgmzoo.io.limits import check_dense
from pgmzoo.io.tables import (
    Request,
    Table,
    as_table,
    aside_places,
    text_places,
    tidy_names,
    with_identifiers,
)

_CELLS_AT_A_TIME = 2**22
# Before 3.1, the usual parser may miss the last digit.
_OLD = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _OLD else {}


def read_text(text: IO[str], request: Request, separator: str | None = None) -> Table:
    known = [str(name) for name in (*request.aside, *request.text, *request.known)]
    layout = find_layout(text, request.header, known, separator)
    names, width = layout.names and tidy_names(layout.names), layout.width
    texts = {*aside_places(names, width, request), *text_places(names, width, request)}
    texts |= set(range(width)) if request.verbatim else layout.codes
    texts |= {0} if names and not names[0] else set()
    with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
        plain = not texts and all(names or ())
        if plain and (values := _plain_numbers(text, layout)) is not None:
            rows = pd.DataFrame(values, columns=names, copy=False) if names else values
            return Table(rows, named=bool(names))
        cells = next(_parts(text, layout, texts, 2**31 // width))
    gaps = cells.isna().to_numpy()
    filled = ~gaps.all(1)
    _check_rows(text, layout, gaps[filled])

    def where(row: int) -> str:
        return f"on line {layout.skipped + 1 + row}"

    comma = layout.separator == ";"
    return with_identifiers(as_table(cells.iloc[filled, :width], names, request, where, comma))


def _parts(text: IO[str], layout: Layout, texts: set[int], rows: int) -> Iterator[Any]:
    """The cells, `rows` at a time, with columns to spare for rows that are too long."""
    text.seek(0)
    for _ in range(layout.skipped):
        text.readline()
    try:
        yield from pd.read_csv(
            text,
            sep=r"\s+" if layout.separator == " " else layout.separator,
            header=None,
            names=range(layout.longest + 1),
            index_col=False,
            dtype=dict.fromkeys(texts, str) or None,
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            chunksize=rows,
            **_EXACT,
        )
    except pd.errors.ParserError:
        _refuse_uneven_rows(text, layout)
        raise


def _plain_numbers(text: IO[str], layout: Layout) -> Any:
    """The table as one array, with little memory beside it; None if it has any text."""
    parts, ends, count = [], [], 0
    for part in _parts(text, layout, set(), max(1, _CELLS_AT_A_TIME // layout.longest)):
        if any(kind.kind not in "biuf" for kind in part.dtypes):
            return None
        check_dense([count := count + len(part), layout.width])
        values = narrowed(part.to_numpy(np.float64))
        gaps = np.isnan(values)
        filled = ~gaps.all(1)
        parts.append(values[filled, : layout.width])
        ends.append(gaps[filled, layout.width - 1 :])
    _check_rows(text, layout, np.concatenate(ends))
    return np.concatenate(parts)


def _check_rows(text: IO[str], layout: Layout, gaps: Any) -> None:
    """pandas fills a short row up with gaps, which would pass a cut or shifted row off as sound."""
    spare = layout.longest + 1 - layout.width
    if gaps[:, -spare - 1].any() or not gaps[:, -spare:].all():
        _refuse_uneven_rows(text, layout)


def _refuse_uneven_rows(text: IO[str], layout: Layout) -> None:
    for number, cells in lines_of(text, layout.separator):
        if number > layout.skipped and (len(cells) < layout.width or any(cells[layout.width :])):
            raise ValueError(
                f"line {number} has {len(cells)} values, where the other rows have {layout.width}"
            )
