"""A table with its gaps filled in, and all else as its file had it."""

from typing import Any

import numpy as np
import pandas as pd

from pgmzoo.io.cells import NO_AND_YES, as_categories
from pgmzoo.io.writing import as_text


def completed(cells: Any, values: Any, filled: Any, spelled: bool) -> Any:
    """Frames of one shape: the file's own `cells`, their `values`, and those with no gaps.

    With `spelled`, numbers that were text keep their very digits.
    """
    columns = [
        _completed(cells.iloc[:, p], values.iloc[:, p], filled.iloc[:, p], spelled)
        for p in range(values.shape[1])
    ]
    return pd.concat(columns, axis=1).set_axis(values.columns, axis=1)


def _completed(cells: Any, values: Any, filled: Any, spelled: bool) -> Any:
    known, kind = values.notna(), pd.api.types.infer_dtype(cells)
    if values.dtype.kind != "f" or not pd.api.types.is_numeric_dtype(filled):
        return values.astype(object).where(known, filled)
    if kind == "string":
        cells = as_categories(cells)
    if words := (False, True) if kind == "boolean" else _no_and_yes(cells[known], kind):
        return cells.astype(object).where(known, np.array(words, object)[(filled >= 0.5) * 1])
    if kind == "string" and spelled:
        return cells.str.replace(",", ".").where(known, as_text(filled))
    if kind != "string" and known.all():
        return cells
    return values.astype(float).where(known, filled.astype(float))


def _no_and_yes(cells: Any, kind: str) -> tuple[str, str] | None:
    """The words for 0 and 1 in a column that has only those."""
    seen = {cell.lower(): cell for cell in cells.unique()} if kind == "string" else {}
    for no, yes in NO_AND_YES:
        if seen and seen.keys() <= {no, yes}:
            return seen.get(no, no), seen.get(yes, yes)
    return None
