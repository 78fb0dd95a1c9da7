"""Text tables of nothing but numbers and gaps, read as one array, fast and in little memory."""

import warnings
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from pgmzoo.io.arrays import narrowed
from pgmzoo.io.layout import Layout, from_first_row

_CHARACTERS_AT_A_TIME = 2**23


def plain_numbers(text: IO[str], layout: Layout) -> NDArray[Any] | None:
    """None if the table has anything else, such as text, an empty row or an uneven one."""
    for parse in _digits, _whole_numbers, _spaced_reals if layout.separator == " " else _reals:
        try:
            values = parse(from_first_row(text, layout), layout)
        except (ValueError, DeprecationWarning):
            continue
        return values if values.shape[1] == layout.width else None
    return None


def _parts(text: IO[str], first: int = _CHARACTERS_AT_A_TIME) -> Iterator[bytes]:
    size = first
    while lines := (text.read(size) + text.readline()).encode():
        yield lines
        size = _CHARACTERS_AT_A_TIME


def _digits(text: IO[str], layout: Layout) -> NDArray[Any]:
    """With one digit in each cell, as binary data has it, there is nothing to parse."""
    between = np.frombuffer((layout.separator * (layout.width - 1) + "\n").encode(), np.uint8)
    parts = []
    for lines in _parts(text, 1):
        characters = np.frombuffer(lines, np.uint8).reshape(-1, 2 * layout.width)
        parts.append(characters[:, ::2] - ord("0"))
        if parts[-1].max() > 9 or (characters[:, 1::2] != between).any():
            raise ValueError("not all cells are digits")
    return np.concatenate(parts, dtype=np.float32)


def _whole_numbers(text: IO[str], layout: Layout) -> NDArray[Any]:
    separator = None if layout.separator == " " else layout.separator
    # Before 2.3, NumPy only warns when it cuts a fraction down to an integer.
    with warnings.catch_warnings(action="error", category=DeprecationWarning):
        return narrowed(np.loadtxt(text, np.int16, None, separator, ndmin=2))


def _spaced_reals(text: IO[str], layout: Layout) -> NDArray[Any]:
    """Arrow is quicker, but cannot take a run of spaces for one separator."""
    return narrowed(np.loadtxt(text, np.float64, None, ndmin=2))


def _reals(text: IO[str], layout: Layout) -> NDArray[Any]:
    import pyarrow
    from pyarrow import csv

    names, parts = list(map(str, range(layout.width))), []
    kinds = dict.fromkeys(names, pyarrow.float64())
    for lines in _parts(text):
        table = csv.read_csv(
            pyarrow.py_buffer(lines),
            csv.ReadOptions(use_threads=False, block_size=len(lines) + 1, column_names=names),
            csv.ParseOptions(delimiter=layout.separator),
            csv.ConvertOptions(column_types=kinds, null_values=["", "NA"]),
        )
        parts.append(narrowed(np.asarray(table)))
        if np.isnan(parts[-1]).all(1).any():
            raise ValueError("a row may be empty")
    return np.ascontiguousarray(np.concatenate(parts))
