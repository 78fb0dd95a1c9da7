"""Tables in the formats of other programs: Excel, Parquet and aligned FASTA."""

import csv
import io
import warnings
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import IO, Any

import numpy as np
import pandas as pd

from pgmzoo.core.checks import check_count
from pgmzoo.io.arrays import choose_part
from pgmzoo.io.cells import as_cell
from pgmzoo.io.limits import check_dense, check_packing
from pgmzoo.io.tables import Request, Table, as_table, tidy_names
from pgmzoo.io.text import read_text

_MOST_SHEET_CELLS = 2**25


def read_excel(file: IO[bytes], request: Request) -> Table:
    """A sheet has titles, margins and numbers as text, as a CSV file has; so it becomes one."""
    with warnings.catch_warnings(action="ignore"):  # Of styles that openpyxl does not know.
        sheets = _sheets(file, values=True)
        shown = [n for n, sheet in sheets.items() if sheet.sheet_state == "visible" or request.part]
        filled = [name for name in shown if any(map(any, _rows(sheets[name])))]
        name = choose_part(filled, request.part, "sheet")
        rows = list(_rows(sheets[name]))
        width = max(map(len, rows))
        check_count("the number of cells", len(rows) * width, most=_MOST_SHEET_CELLS)
        if "" in chain.from_iterable(rows) or any(len(row) < width for row in rows):
            _refuse_bare_formulas(sheets[name], _sheets(file, values=False)[name])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(row + [""] * (width - len(row)) for row in rows)
    text.seek(0)
    return read_text(text, request, ",")


def read_parquet(file: IO[bytes], size: int, request: Request) -> Table:
    from pyarrow import parquet

    stored = parquet.ParquetFile(file)
    groups = [stored.metadata.row_group(n) for n in range(stored.num_row_groups)]
    chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
    cells = sum(chunk.num_values for chunk in chunks)
    check_dense([cells])
    check_packing(max(cells, sum(chunk.total_uncompressed_size for chunk in chunks)), size)
    frame = stored.read().to_pandas(integer_object_nulls=True)
    if frame.index.names == [None] and frame.index.equals(pd.RangeIndex(len(frame))):
        return from_frame(frame, request)
    # An index that pandas stored names the rows.
    labels = [str(name or "") for name in frame.index.names]
    aside = [*labels, *request.aside]
    return from_frame(frame.reset_index(names=labels), replace(request, aside=aside))


def from_frame(frame: Any, request: Request) -> Table:
    """Columns called 0, 1, 2 and so on had no names."""
    names = [str(name) for name in frame.columns]
    numbered = names == [str(place) for place in range(len(names))]
    return as_table(frame, None if numbered else tidy_names(names), request)


def read_fasta(text: IO[str]) -> Table:
    """A column of letters for each site, with the sequences' names aside. "?" is missing."""
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    names, sequences = zip(*SimpleFastaParser(text), strict=True)
    for name, sequence in zip(names, sequences, strict=True):
        if len(sequence) != len(sequences[0]) or not sequence:
            raise ValueError(
                f"it is not aligned: {name[:40]!r} has {len(sequence):,} letters, "
                f"and the first sequence {len(sequences[0]):,}"
            )
    check_dense([len(names), len(sequences[0])])
    letters = np.array([sequence.upper().replace(".", "-") for sequence in sequences])
    rows = pd.DataFrame(letters.view("U1").reshape(len(names), -1))
    return Table(rows.mask(rows == "?"), pd.DataFrame({"id": names}), [0])


def _sheets(file: IO[bytes], values: bool) -> dict[str, Any]:
    from openpyxl import load_workbook

    sheets = load_workbook(file, read_only=True, data_only=values).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # The size that a sheet declares is often wrong.
    return {sheet.title: sheet for sheet in sheets}


def _rows(sheet: Any) -> Iterator[list[str]]:
    count = 0
    for row in sheet.iter_rows():
        count = check_count("the number of cells", count + len(row) + 1, most=_MOST_SHEET_CELLS)
        yield [_shown(cell) for cell in row]


def _shown(cell: Any) -> str:
    value = cell.value
    if type(value) is int and set(cell.number_format or "") == {"0"}:  # A code, such as 007.
        return f"{value:0{len(cell.number_format)}}"
    return "" if value is None else as_cell(value)


def _refuse_bare_formulas(values: Any, formulas: Any) -> None:
    """A formula that no spreadsheet has worked out would pass for an empty cell."""
    cells = (chain.from_iterable(sheet.iter_rows()) for sheet in (values, formulas))
    for value, formula in zip(*cells, strict=True):
        if formula.data_type == "f" and value.value is None and value.data_type == "n":
            raise ValueError(
                f"the formula in {formula.coordinate} has no value; save the file in a spreadsheet"
            )
