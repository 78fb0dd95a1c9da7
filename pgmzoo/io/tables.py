"""Text tables: finding the header and the separator. pandas does the parsing."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_SEPARATORS = ["\t", ";", ",", "|", " "]
_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?"}
_LINES_INSPECTED = 200
_CELLS_AT_A_TIME = 2**22
_OPEN_QUOTE = re.compile(r'^(?:[^"]*"[^"]*")*(?:[^"]*[,;\t])?"[^"]*\Z')
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


_Line = tuple[int, list[str]]  # Its number and its cells.


class _Layout(NamedTuple):
    separator: str
    skipped: int  # Lines above the first row of data.
    header: list[str] | None
    width: int


def read_table(file: IO[bytes]) -> pd.DataFrame | NDArray[np.float32]:
    """A frame if the table has a header, and otherwise an array."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig")
    layout = _find_layout(list(islice(text, _LINES_INSPECTED)))
    text.seek(0)
    for _ in range(layout.skipped):
        text.readline()
    parts = pd.read_csv(
        text,
        sep=r"\s+" if layout.separator == " " else layout.separator,
        header=None,
        names=range(layout.width + 1),  # One to spare, to notice rows that are too long.
        index_col=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
        chunksize=max(1, _CELLS_AT_A_TIME // layout.width),
    )
    with warnings.catch_warnings(action="ignore", category=pd.errors.ParserWarning):
        values = np.concatenate([_numbers(part, layout) for part in parts])
    if np.isnan(values[:, -1]).any():
        text.seek(0)
        _refuse_short_rows(text, layout)
    if layout.header is None:
        return values
    names = [
        name[1:] if name[:1] == "'" and _FORMULA.match(name) else name for name in layout.header
    ]
    frame = pd.DataFrame(values, columns=names, copy=False)
    # Row numbers and margins have no heading; a nameless column of zeros and ones may be data.
    nameless = (place for place, name in enumerate(names) if re.fullmatch(r"(Unnamed: \d+)?", name))
    extra = [p for p in nameless if np.isnan(values[:, p]).all() or _numbers_rows(values[:, p])]
    return frame.iloc[:, np.delete(np.arange(len(names)), extra)] if extra else frame


def write_table(file: IO[bytes], rows: Any, header: Iterable[Any] | None, separator: str) -> None:
    """A name or a category that a spreadsheet would run is marked as text."""
    if header is not None:
        line = io.StringIO()
        csv.writer(line, delimiter=separator).writerow(_as_text(str(name)) for name in header)
        file.write(line.getvalue().removesuffix("\r\n").encode() + b"\n")
    if (values := as_digits(rows)) is None:
        frame: Any = pd.DataFrame(
            rows if isinstance(rows, pd.DataFrame) else np.asarray(rows)
        ).copy()
        for place in np.flatnonzero([not pd.api.types.is_numeric_dtype(d) for d in frame.dtypes]):
            frame.isetitem(int(place), frame.iloc[:, place].map(_as_text).array)
        frame.to_csv(file, sep=separator, header=False, index=False, lineterminator="\n")
        return
    characters = np.full((len(values), 2 * values.shape[1]), ord(separator), np.uint8)
    characters[:, ::2], characters[:, -1] = values + ord("0"), ord("\n")
    file.write(characters.tobytes().replace(b"/", b"-1"))  # "/" comes just before "0".


def as_digits(rows: Any) -> NDArray[np.int8] | None:
    """The rows, if all their values are −1, 0 or 1."""
    values = np.asarray(rows)
    if values.dtype.kind not in "biuf" or not np.isin(values, [-1, 0, 1]).all():
        return None
    return values.astype(np.int8, order="C")


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _refuse_short_rows(text: Iterable[str], layout: _Layout) -> None:
    """pandas fills them up with NaN, which would pass a cut or shifted row off as incomplete."""
    for n, line in islice(enumerate(text), layout.skipped, None):
        count = len(line.split()) if layout.separator == " " else line.count(layout.separator) + 1
        if count < layout.width and line.strip(' \t\n,;|"'):
            raise ValueError(
                f"line {n + 1} has {count} of the {layout.width} values of the other rows"
            )


def _find_layout(lines: list[str]) -> _Layout:
    filled: list[tuple[int, str]] = []
    for n, line in enumerate(lines):
        if filled and _OPEN_QUOTE.search(filled[-1][1]):  # A name with a line break in it.
            filled[-1] = filled[-1][0], filled[-1][1] + line
        elif line.strip(' \t\n,;|"'):
            filled.append((n, line))
    if not filled:
        raise ValueError("it has no rows")
    if "\0" in filled[0][1]:
        raise ValueError("it is not UTF-8 text, IDX or .npy")
    # Titles and headers may hold any punctuation, so the later lines decide.
    later = [line.strip() for _, line in filled[len(filled) // 2 :]]
    separator = next((s for s in _SEPARATORS if 2 * sum(s in x for x in later) > len(later)), ",")
    rows = [(n, _cells(line, separator)) for n, line in filled]
    width = Counter(len(cells) for _, cells in reversed(rows)).most_common(1)[0][0]
    # Rows end in a separator also where their last entry is missing; only a header can tell.
    wider = any(len(cells) == width + 1 and not _is_data(cells, separator) for _, cells in rows)
    if wider and 2 * sum(line.endswith(separator) for line in later) >= len(later):
        width += 1
    for place, (n, _) in enumerate(rows):
        if _begins_data(rows, place, width, separator):
            _check_preamble(rows[:place], width, separator)
            named = place > 0 and not _is_title(rows[place - 1][1], width)
            header = _header(rows[place - 1][1], width) if named else None
            return _Layout(separator, n, header, width)
    if len(rows) == 1:
        raise ValueError("it has a header but no rows")
    _check_preamble(rows, width, separator)
    raise ValueError("it has no row of numbers")


def _begins_data(rows: list[_Line], place: int, width: int, separator: str) -> bool:
    cells, following = rows[place][1], rows[place + 1 : place + 4]
    if not _is_data(cells, separator):
        return False
    if _is_title(cells, width):  # A title may be a bare number, such as a year, above a header.
        return all(_is_data(later, separator) for _, later in following)
    first = all(_is_title(earlier, width) for _, earlier in rows[:place])
    return not (first and _numbers_columns(cells, following))


def _check_preamble(lines: list[_Line], width: int, separator: str) -> None:
    """Rows of data with a slip in them must not be dropped as titles, or taken for the header."""
    full = [(n, cells) for n, cells in lines if len(cells) == width and not _is_title(cells, width)]
    for place, (n, cells) in enumerate(full):
        bits = sum(_number(cell, separator) in (0, 1) for cell in cells)
        if not _is_data(cells, separator) and (place > 0 or 2 * bits >= width):
            raise ValueError(_not_a_number(n, cells, separator))


def _header(names: list[str], width: int) -> list[str]:
    if len(names) == width - 1:  # R leaves the row names without a heading.
        names = ["", *names]
    if len(names) < width or any(names[width:]):
        raise ValueError(f"its header has {len(names)} names, but its rows {width} values")
    return names[:width]


def _cells(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line.rstrip("\n")
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(f"it is not a table ({error})") from None
    cells = [cell.strip() for cell in cells]
    return cells[:-1] if len(cells) > 1 and not cells[-1] else cells


def _number(cell: Any, separator: str) -> float | None:
    word = str(cell).strip().lower()
    if word in _MISSING:
        return np.nan
    try:
        return float(_WORDS.get(word, word if separator == "," else word.replace(",", ".")))
    except ValueError:
        return None


def _is_data(cells: list[str], separator: str) -> bool:
    return all(_number(cell, separator) is not None for cell in cells)


def _is_title(cells: list[str], width: int) -> bool:
    if cells[0].startswith("#") and len(cells) != width:
        return True
    return cells[0] != "" and 2 * sum(map(bool, cells)) <= width


def _numbers_columns(cells: list[str], below: list[_Line]) -> bool:
    """Whether a first line is 0, 1, 2, … or 1, 2, 3, …, as where columns had no names."""
    names = cells[1:] if cells[0] == "" else cells
    counting = any(names == [str(first + n) for n in range(len(names))] for first in (0, 1))
    return counting and bool(below) and (cells[0] == "" or names[-1] not in ("0", "1"))


def _numbers_rows(column: NDArray[np.float32]) -> bool:
    return len(np.unique(column)) == len(column) and (len(column) > 2 or column[0] <= 1)


def _not_a_number(line: int, cells: list[str], separator: str) -> str:
    place = next(n for n, cell in enumerate(cells) if _number(cell, separator) is None)
    return f"{cells[place][:40]!r} on line {line + 1}, column {place + 1}, is not a number"


def _numbers(part: pd.DataFrame, layout: _Layout) -> NDArray[np.float32]:
    """A parsed part of the table as numbers, without its empty rows."""
    for column in part.select_dtypes(exclude=["number", "bool"]).columns.to_numpy():
        numbers = {cell: _number(cell, layout.separator) for cell in part[column].dropna().unique()}
        if wrong := [cell for cell, number in numbers.items() if number is None]:
            line = layout.skipped + 1 + (part[column] == wrong[0]).idxmax()
            raise ValueError(
                f"{wrong[0][:40]!r} on line {line}, column {column + 1}, is not a number"
            )
        part[column] = part[column].map(numbers)
    values = part.to_numpy(np.float32, na_value=np.nan)
    known = ~np.isnan(values)
    if known[:, -1].any():
        line = layout.skipped + 1 + part.index[known[:, -1].argmax()]
        raise ValueError(f"line {line} has more than the {layout.width} values of the other rows")
    return values[known.any(1), :-1]
