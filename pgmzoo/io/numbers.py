"""Text tables of nothing but numbers and gaps, read as one array, fast and in little memory."""

import warnings
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmzoo.io.arrays import narrowed
from pgmzoo.io.layout import Layout, from_first_row

_CHARACTERS_AT_A_TIME = 2**23
_WORTH_SHARING, _BLOCK = 2**18, 2**21  # Bytes, for Arrow's threads.


class Numbers(NamedTuple):
    values: NDArray[Any]
    digits: bool  # Whether each known cell is one digit, and so can be spelled in no other way.


def plain_numbers(text: IO[str], layout: Layout) -> Numbers | None:
    """None if the table has anything else, such as text, a row of gaps or an uneven one."""
    reals = _spaced_reals if layout.separator == " " else _reals
    for parse in _digits, _digits_and_gaps, _whole_numbers, reals:
        try:
            values = parse(from_first_row(text, layout), layout)
        except (ValueError, DeprecationWarning):
            continue
        digits = parse in (_digits, _digits_and_gaps)
        return Numbers(values, digits) if values.shape[1] == layout.width else None
    return None


def _parts(text: IO[str], first: int = _CHARACTERS_AT_A_TIME) -> Iterator[bytes]:
    size = first
    while lines := (text.read(size) + text.readline()).encode():
        yield lines
        size = _CHARACTERS_AT_A_TIME


def _digits(text: IO[str], layout: Layout) -> NDArray[Any]:
    """With one digit in each cell, as binary data has it, there is nothing to parse."""
    parts = []
    for lines in _parts(text, 1):
        parts.append(_single_characters(np.frombuffer(lines, np.uint8), layout) - ord("0"))
        if parts[-1].max() > 9:
            raise ValueError("not all cells are digits")
    return np.concatenate(parts, dtype=np.float32)


def _digits_and_gaps(text: IO[str], layout: Layout) -> NDArray[Any]:
    """Nor is there once each gap is written as "?"."""
    parts = []
    for lines in _parts(text, 1):
        characters = np.frombuffer(lines.replace(b"NA", b"?"), np.uint8)
        if layout.separator != " " and layout.width > 1:
            ends = (characters == ord(layout.separator)) | (characters == ord("\n"))
            empty = np.flatnonzero(ends & np.append(True, ends[:-1]))
            characters = np.insert(characters, empty, ord("?"))
        cells = _single_characters(characters, layout)
        digits, gaps = cells - ord("0"), cells == ord("?")
        if not ((digits <= 9) | gaps).all() or gaps.all(1).any():
            raise ValueError("not all cells are digits, or a row may be empty")
        parts.append(np.where(gaps, np.float32(np.nan), digits))
    return np.concatenate(parts, dtype=np.float32)


def _single_characters(characters: NDArray[np.uint8], layout: Layout) -> NDArray[np.uint8]:
    between = np.frombuffer((layout.separator * (layout.width - 1) + "\n").encode(), np.uint8)
    rows = characters.reshape(-1, 2 * layout.width)
    if (rows[:, 1::2] != between).any():
        raise ValueError("not all cells are single characters")
    return rows[:, ::2]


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
        shared = len(lines) > _WORTH_SHARING
        block = min(len(lines) + 1, max(_BLOCK, 64 * layout.width))  # It must hold a whole line.
        table = csv.read_csv(
            pyarrow.py_buffer(lines),
            csv.ReadOptions(use_threads=shared, block_size=block, column_names=names),
            csv.ParseOptions(delimiter=layout.separator),
            csv.ConvertOptions(column_types=kinds, null_values=["", "NA"]),
        )
        parts.append(narrowed(np.asarray(table)))
        if np.isnan(parts[-1]).all(1).any():
            raise ValueError("a row may be empty")
    return np.ascontiguousarray(np.concatenate(parts))
