"""Text tables. pandas parses those that hold more than plain numbers."""

import warnings
from itertools import islice
from typing import IO, Any

import pandas as pd

from pgmzoo.io.layout import Layout, bounded_lines, find_layout, from_first_row, lines_of
from pgmzoo.io.limits import check_dense, check_packing
from pgmzoo.io.numbers import plain_numbers
from pgmzoo.io.tables import (
    Request,
    Table,
    as_table,
    aside_places,
    text_places,
    tidy_names,
    with_identifiers,
)

# Before 3.1, the usual parser may miss the last digit.
_OLD = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _OLD else {}


def read_text(text: IO[str], request: Request, separator: str | None = None) -> Table:
    known = [str(name) for name in (*request.aside, *request.text, *request.known)]
    layout = find_layout(text, request.header, known, separator, request.width)
    names, width = layout.names and tidy_names(layout.names), layout.width
    texts = {*aside_places(names, width, request), *text_places(names, width, request)}
    texts |= set(range(width)) if request.verbatim else layout.codes
    texts |= {0} if names and not names[0] else set()
    plain = plain_numbers(text, layout) if not texts and all(names or ()) else None
    # Among plain numbers, a row of nothing but separators would have been noticed.
    lines = None if plain is None or width == 1 else layout.skipped + 1
    if not request.verbatim and (line := _first_empty_row(text, layout, lines)):
        advice = "to keep one as missing values, write NA in it"
        warnings.warn(f"empty rows are skipped, from line {line} on; {advice}", stacklevel=2)
    if plain is not None:
        rows = pd.DataFrame(plain.values, columns=names, copy=False) if names else plain.values
        return Table(rows, named=bool(names), digits=plain.digits)

    def where(row: int) -> str:
        return f"on line {layout.skipped + 1 + row}"

    cells, comma = _cells(text, layout, texts), layout.separator == ";"
    return with_identifiers(as_table(cells, names, request, where, comma))


def _first_empty_row(text: IO[str], layout: Layout, lines: int | None) -> int | None:
    """A line above a row of data that may be a spacer, or else a row of nothing but gaps."""
    if layout.separator == " ":
        return None
    text.seek(0)
    empty, blank = None, f' "\n{layout.separator}'
    for number, line in enumerate(islice(bounded_lines(text), lines), 1):
        if not line.lstrip(blank):
            if layout.separator in line or layout.width == 1:
                empty = empty or number
        elif number <= layout.skipped:
            empty = None
        elif empty:
            return empty
    return None


def _cells(text: IO[str], layout: Layout, texts: set[int]) -> Any:
    """A frame of the rows that are not empty, in which the columns `texts` are left as text."""
    _check_size(text, layout)
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
            cells = pd.read_csv(
                from_first_row(text, layout),
                sep=r"\s+" if layout.separator == " " else layout.separator,
                header=None,
                names=range(layout.longest + 1),  # One to spare, to notice rows that are too long.
                index_col=False,
                dtype=dict.fromkeys(texts, object) or None,
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                **_EXACT,
            )
    except pd.errors.ParserError:
        _refuse_uneven_rows(text, layout)
        raise
    cells = cells.copy()  # This joins the columns into blocks, which is quicker for all below.
    gaps, width = cells.isna().to_numpy(), layout.width
    filled = ~gaps.all(1)
    # pandas fills a short row up with gaps, which would pass a cut or shifted row off as sound.
    if gaps[filled, width - 1].any() or not gaps[:, width:].all():
        _refuse_uneven_rows(text, layout)
    return cells.iloc[filled, :width]


def _check_size(text: IO[str], layout: Layout) -> None:
    """pandas gives every line the full width, so many empty lines could ask for any memory."""
    text.seek(0)
    lines = size = 0
    while part := text.read(2**20):
        lines, size = lines + part.count("\n"), size + len(part)
    check_dense([lines, layout.longest])
    check_packing(8 * lines * layout.longest, size)


def _refuse_uneven_rows(text: IO[str], layout: Layout) -> None:
    for number, cells in lines_of(text, layout.separator):
        if number > layout.skipped and (len(cells) < layout.width or any(cells[layout.width :])):
            raise ValueError(
                f"line {number} has {len(cells)} values, where the other rows have {layout.width}"
            )
