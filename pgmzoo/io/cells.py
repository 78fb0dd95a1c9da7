"""What the text of a cell means: a number, a yes or a no, nothing, or a category."""

import re
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

NO_AND_YES = [("no", "yes"), ("false", "true")]
_WORDS = {word: float(bit) for pair in NO_AND_YES for bit, word in enumerate(pair)}
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"}
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf(inity)?)")
_DRESSED = re.compile(r"[-+−($€£¥\s]*\d[\d.,'’\s]*[-%$€£)]*")  # Such as 12% or $1,000.50.
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_FORMULA = re.compile(r"'*(?!([+-]|[+-][\d.]+([eE][+-]?\d+)?)\Z)[=+\-@\t\r]")
is_code = re.compile(r"0\d+|[1-9]\d{15,17}[1-9]").fullmatch  # A number would lose zeros or digits.


class CellError(ValueError):
    """A fault in a cell, by the labels of its row and column. The caller words the message."""

    def __init__(self, column: Any, cell: str, fault: str) -> None:
        self.cell, self.fault = cell, fault
        self.row, self.column = (column == cell).idxmax(), column.name


@lru_cache(4096)
def as_number(cell: str) -> float | None:
    """NaN if the cell is missing, and None if it is text."""
    word = cell.lower().replace("−", "-")
    if word in _MISSING or word == "none":
        return np.nan
    return float(word.replace(",", ".")) if _NUMBER.fullmatch(word) else _WORDS.get(word)


def guarded(cell: Any) -> Any:
    """Text that a spreadsheet would run gets an apostrophe, which `unguarded` takes away."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def as_cell(value: Any) -> str:
    """A sheet's or a frame's value as a text file has it, so that all formats read alike."""
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def as_categories(column: Any) -> Any:
    """Text less the spaces around it, with NaN where it is missing."""
    cells = column.dropna().unique()
    return column.map({c: unguarded(c.strip()) for c in cells if c.strip().lower() not in _MISSING})


def as_identifiers(column: Any) -> Any:
    """Whole numbers if these would be written the same again, and otherwise the text itself."""
    if column.dropna().str.fullmatch(r"0|-?[1-9][0-9]{0,14}").all():
        return pd.to_numeric(column).astype("Int64" if column.hasnans else "int64")
    return column.map(unguarded, na_action="ignore")


def as_values(column: Any, decimal_comma: bool) -> Any:
    """Text as numbers if it is all numbers, and as categories if it is mostly not."""
    numbers = {cell: as_number(cell.strip()) for cell in column.dropna().unique()}
    texts = [cell for cell, number in numbers.items() if number is None]
    if not texts and not any(is_code(cell.strip()) for cell in numbers):
        _check_marks(column, list(numbers), decimal_comma)
        return column.map(numbers).astype(float)
    categories = as_categories(column)
    meant = [cell for cell in numbers if _is_meant_as_number(cell.strip())]
    if texts and 2 * column.isin(meant).sum() >= categories.count():
        fault = "is not a plain number; mend it, or name a column of categories in text="
        raise CellError(column, texts[0], fault)
    return categories


def _is_meant_as_number(cell: str) -> bool:
    return not is_code(cell) and bool(_NUMBER.fullmatch(cell.lower()) or _DRESSED.fullmatch(cell))


def _check_marks(column: Any, cells: list[str], decimal_comma: bool) -> None:
    """In 1,234 or 1.234 the mark may set off thousands, unless another cell shows otherwise."""
    commas, points = ([cell for cell in cells if mark in cell] for mark in ",.")
    if commas and points:
        unclear = [cell for cell in commas + points if _GROUPED.fullmatch(cell.strip())]
    elif not decimal_comma and all(_GROUPED.fullmatch(cell.strip()) for cell in commas):
        unclear = commas
    else:
        return
    if unclear:
        fault = "may have decimals or thousands; write numbers with a decimal point alone"
        raise CellError(column, unclear[0], fault)
