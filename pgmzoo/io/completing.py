"""A table with its gaps filled in, and all else as its file had it."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from pgmzoo.io.cells import NO_AND_YES
from pgmzoo.io.writing import as_text

Column = NDArray[Any]


def completed(cells: Any, values: Any, filled: Any, spelled: bool) -> Any:
    """Frames of one shape: the file's own `cells`, their `values`, and those with no gaps.

    With `spelled`, numbers that were text keep their very digits.
    """
    if spelled and len(set(filled.dtypes.tolist())) == 1:
        blocks = [frame.to_numpy() for frame in (cells, values, filled)]
        if _are_plain_numbers(*blocks):
            own, read, guessed = (block.ravel() for block in blocks)  # As one long column.
            whole = _completed(own, read, guessed, spelled).reshape(values.shape)
            return pd.DataFrame(whole, values.index, values.columns, whole.dtype)
    triples = zip(_columns(cells), _columns(values), _columns(filled), strict=True)
    columns = [_completed(*triple, spelled) for triple in triples]
    if spelled and all(column.dtype == object for column in columns):  # One block is quicker.
        return pd.DataFrame(np.stack(columns, 1), values.index, values.columns, object)
    return pd.DataFrame(dict(enumerate(columns)), values.index).set_axis(values.columns, axis=1)


def _are_plain_numbers(cells: Column, values: Column, filled: Column) -> bool:
    if values.dtype.kind != "f" or filled.dtype.kind != "f":
        return False
    if cells.dtype != object:
        return bool(cells.dtype == filled.dtype)
    known = pd.unique(cells[~np.isnan(values)])
    return all(isinstance(cell, str) and not cell.strip().isalpha() for cell in known)


def _columns(frame: Any) -> list[Column]:
    if len(set(frame.dtypes.tolist())) == 1:
        return list(frame.to_numpy().T)
    # Whole numbers beside a gap would turn into floats.
    return [
        c.to_numpy(object if c.dtype.kind in "iu" and c.hasnans else None) for _, c in frame.items()
    ]


def _completed(cells: Column, values: Column, filled: Column, spelled: bool) -> Column:
    gaps = pd.isna(values)
    known, guesses = cells[~gaps], filled[gaps]
    kind = pd.api.types.infer_dtype(known)
    if values.dtype.kind != "f" or filled.dtype.kind not in "fiub":  # Categories.
        stored = dict(zip(values[~gaps], known, strict=True))
        if kind != "string" and not spelled and stored.keys() >= set(guesses):  # Dates stay dates.
            return _merged(known, [stored[guess] for guess in guesses], gaps, cells.dtype)
        return _merged(values[~gaps], guesses, gaps, object)
    if kind == "string":
        known = np.array([cell.strip().replace(",", ".") for cell in known], object)
    if words := _no_and_yes(known, kind):
        return _merged(known, np.array(words, object)[(guesses >= 0.5) * 1], gaps, object)
    if spelled and (kind == "string" or gaps.all()):
        return _merged(known, as_text(guesses), gaps, object)
    if kind != "string" and not gaps.any():
        return cells
    single = cells.dtype == filled.dtype == np.float32
    return _merged(values[~gaps], guesses, gaps, np.float32 if single else float)


def _merged(known: Column, guesses: Any, gaps: Column, kind: DTypeLike) -> Column:
    column: Column = np.empty(len(gaps), kind)
    column[~gaps], column[gaps] = known, guesses
    return column


def _no_and_yes(cells: Column, kind: str) -> tuple[Any, Any] | None:
    """The words for 0 and 1 in a column that has only those."""
    if kind != "string":
        return (False, True) if kind == "boolean" else None
    seen = {cell.lower(): cell for cell in dict.fromkeys(cells)}
    for no, yes in NO_AND_YES:
        if seen.keys() <= {no, yes}:
            return seen.get(no, no), seen.get(yes, yes)
    return None
