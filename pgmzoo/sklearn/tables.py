"""Tables under cross-validation, where a test fold may hold what the training fold lacked.

A table here is a pandas frame, a numeric array or a CSR matrix.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmzoo.core.rows import Data, is_frame
from pgmzoo.kernels.inspection import inspect

Levels = dict[int, Sequence[Any]]  # From a discrete column's place to the values that it can take.
BITS = (0, 1)


class UnknownValueWarning(UserWarning):
    """A discrete column has a value that the training rows lacked."""


def from_objects(array: Data) -> Data:
    """An array of text or objects as a frame, each of whose columns has its own type."""
    if array.dtype.kind == "O" and (
        odd := [v for v in array.flat if not pd.api.types.is_scalar(v)]
    ):
        # scikit-learn's checks prescribe this error.
        raise TypeError(f"each argument must be a string or a number, not {type(odd[0]).__name__}")
    if array.dtype.kind == "U":  # NumPy spells NaN out there.
        array = np.where(array == "nan", np.array(None), array)
    return pd.DataFrame(array).infer_objects()


def is_numeric(table: Data) -> bool:
    return not is_frame(table) or all(map(pd.api.types.is_numeric_dtype, set(table.dtypes)))


def to_frame(table: Data) -> Any:
    """A frame whose columns can be replaced without changing `table`."""
    if is_frame(table):
        return table.copy(deep=False)
    return pd.DataFrame(table.toarray() if sparse.issparse(table) else table, copy=False)


def to_array(result: Data) -> Any:
    """A model's tensor or frame as an array that may be written to."""
    return result.to_numpy(copy=True) if is_frame(result) else result.numpy()


def is_binary(table: Data) -> bool:
    """Whether every known entry is 0 or 1."""
    if not is_numeric(table):
        return False
    values = _numbers(table)
    if values.dtype == np.float32 and values.size and inspect(values).bits:  # The usual case.
        return True
    return not ((values != 0) & (values != 1) & (values == values)).any()


def has_gaps(table: Data) -> bool:
    return bool(np.asarray(pd.isna(table.data if sparse.issparse(table) else table)).any())


def gappy_rows(table: Data) -> Any:
    """A mask of the rows that have a missing entry."""
    if not has_gaps(table):
        return np.zeros(table.shape[0], bool)
    return to_frame(table).isna().any(axis=1).to_numpy()


def without_empty_columns(table: Data) -> Data:
    """Zeros in the columns that have no value at all, which a model would refuse."""
    if not has_gaps(table):
        return table
    frame = to_frame(table)
    empty = np.flatnonzero(frame.isna().all())
    for place in empty:
        frame.isetitem(place, np.zeros(len(frame), np.float32))
    return frame if len(empty) else table


def counts_as_categories(table: Data, most: int) -> list[str]:
    """Each column's kind: "categorical" for up to `most` whole numbers, not bits; else "auto"."""

    def kind(column: Any) -> str:
        known = column.dropna()
        if not pd.api.types.is_numeric_dtype(known):
            return "auto"
        values = np.unique(known.to_numpy(float))
        few = len(values) <= most and (values == values.round()).all()
        return "categorical" if few and not np.isin(values, BITS).all() else "auto"

    return [kind(column) for _, column in to_frame(table).items()]


def usual_values(table: Data, levels: Levels) -> list[Any]:
    """Each discrete column's commonest value, and each other column's mean."""
    if not is_frame(table) and not has_gaps(table) and set(map(tuple, levels.values())) <= {BITS}:
        return np.asarray(table.mean(0)).ravel().tolist()
    columns = (column for _, column in to_frame(table).items())
    return [
        column.value_counts().index[0] if tuple(levels.get(place, BITS)) != BITS else column.mean()
        for place, column in enumerate(columns)
    ]


def find_unknown(table: Data, levels: Levels) -> dict[int, Any]:
    """For each discrete column with values outside its levels, a mask of the rows that have one."""
    if not levels or (all(own is BITS for own in levels.values()) and is_binary(table)):
        return {}
    frame, masks = to_frame(table), {}
    for place, own in levels.items():
        codes, distinct = frame.iloc[:, place].factorize()
        known = set(own)
        # An infinity is bad input, which the model is left to refuse. Gaps have the code −1.
        new = [v not in known and v not in (np.inf, -np.inf) for v in distinct.tolist()]
        if any(new):
            masks[place] = np.array([*new, False])[codes]
    return masks


def replace_unknown(table: Data, levels: Levels, masks: dict[int, Any], nearest: bool) -> Data:
    """Unknown values as missing; with `nearest`, a number among numbers as the nearest level."""
    frame = to_frame(table)
    for place, mask in masks.items():
        column, known = frame.iloc[:, place], np.asarray(levels[place])
        values = column.to_numpy(object, copy=True)
        if nearest and pd.api.types.is_numeric_dtype(column) and known.dtype.kind in "if":
            values[mask] = known[abs(values[mask, None].astype(float) - known).argmin(1)]
        else:
            values[mask] = np.nan
        frame.isetitem(place, pd.Series(values, frame.index).infer_objects())
    return frame


def fill_gaps(table: Data, usual: Sequence[Any]) -> Data:
    if not has_gaps(table):
        return table
    frame = to_frame(table)
    for place in np.flatnonzero(frame.isna().any()).tolist():
        column = frame.iloc[:, place].astype(object)
        frame.isetitem(place, column.where(column.notna(), usual[place]).infer_objects())
    return frame


def _numbers(table: Data) -> Any:
    if is_frame(table):
        return table.to_numpy(np.float64, na_value=np.nan)
    return table.data if sparse.issparse(table) else table
