"""The layout of a text table: its separator, its width, and any titles and header above it."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice, zip_longest
from typing import IO, NamedTuple

from pgmzoo.core.checks import check_count
from pgmzoo.core.columns import fold
from pgmzoo.io.cells import as_number, is_code, unguarded
from pgmzoo.io.headers import holds_numbers, is_header

_SEPARATORS = ["\t", ";", ",", "|", " "]
_MOST_COLUMNS = 2**17
_LONGEST_LINE = 2**24
_LINES_INSPECTED, _CHARACTERS_INSPECTED = 200, 2**16
_QUOTED = re.compile(r'"[^"]*"')


class Line(NamedTuple):
    first: int  # The number of the line on which it begins, counted from 1.
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    skipped: int  # Lines above the first row of data.
    names: list[str] | None
    width: int
    longest: int  # Rows may end in empty cells beyond the width.
    codes: set[int]  # Columns such as 007, which must not be parsed as numbers.


def lines_of(text: IO[str], separator: str) -> Iterator[Line]:
    """The rows that are not empty, from the top of the file."""
    text.seek(0)
    source = (f"{line.strip()}\n" if separator == " " else line for line in bounded_lines(text))
    reader, first = csv.reader(source, delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            check_count("the number of columns", len(cells), 0, _MOST_COLUMNS)
            if any(cells := list(map(str.strip, cells))):
                yield Line(first, cells)
            first = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {first} is not a row of a table ({error})") from None


def from_first_row(text: IO[str], layout: Layout) -> IO[str]:
    text.seek(0)
    for _ in range(layout.skipped):
        text.readline()
    return text


def find_layout(
    text: IO[str],
    header: bool | None,
    known: Collection[str],
    separator: str | None,
    least: int = 1,
) -> Layout:
    """A line that has one of the `known` names is the header.

    Empty columns at the right are dropped, until the `least` number are left.
    """
    start = _first_lines(text)
    separator = separator or _separator(start)
    lines = [_uncommented(x, separator) for x in islice(lines_of(text, separator), len(start))]
    if not lines:
        raise ValueError("it has no rows")
    width = _width(lines, least)
    place = _first_full(lines, width)
    cells, below = lines[place].cells[:width], [line.cells for line in lines[place + 1 :]]
    above = lines[place - 1] if place else None
    if header is not False and above and _heads_row_names(above, lines[place:], width):
        names, rows = ["", *above.cells], lines[place:]
    elif header or (header is None and _names_columns(lines[place].first, cells, below, known)):
        names, rows = cells + [""] * (width - len(cells)), lines[place + 1 :]
    else:
        names, rows = None, _less_titles(lines, place, width, separator)
    if not rows:
        raise ValueError("it has a header but no rows; if that line is data, say so with header=")
    longest = max(len(line.cells) for line in rows)
    names = names and [unguarded(name) for name in names]
    return Layout(separator, rows[0].first - 1, names, width, max(width, longest), _codes(rows))


def _codes(rows: list[Line]) -> set[int]:
    whole = set(filter(str.isdecimal, chain.from_iterable(line.cells for line in rows)))
    codes = set(filter(is_code, whole))
    coded = (line.cells for line in rows if not codes.isdisjoint(line.cells))
    return {place for cells in coded for place, cell in enumerate(cells) if cell in codes}


def bounded_lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            check_count("the length of a line", len(line), most=_LONGEST_LINE - 1)
        yield line


def _first_lines(text: IO[str]) -> list[str]:
    lines, size = [], 0
    for line in bounded_lines(text):
        if "\0" in line:
            raise UnicodeError
        if line.strip(' \t\n,;|"'):
            lines.append(line.strip(" \n"))
            size += len(line)
        if len(lines) >= (_LINES_INSPECTED if size < _CHARACTERS_INSPECTED else 20):
            break
    return lines


def _separator(lines: list[str]) -> str:
    """Titles and headers may hold any punctuation, so the later lines decide."""
    later = [_QUOTED.sub('""', line) for line in lines[len(lines) // 2 :]]
    found = (s for s in _SEPARATORS if 2 * sum(s in line for line in later) > len(later))
    return next(found, ",")


def _uncommented(line: Line, separator: str) -> Line:
    """NumPy writes "# " before a header."""
    first, *rest = line.cells
    if separator == " " and first == "#" and rest:
        return line._replace(cells=rest) if _has_text(line._replace(cells=rest)) else line
    return line._replace(cells=[first.removeprefix("# "), *rest]) if rest else line


def _width(lines: list[Line], least: int) -> int:
    width = Counter(len(line.cells) for line in reversed(lines)).most_common(1)[0][0]
    while width > least and not any("".join(line.cells[width - 1 : width]) for line in lines):
        width -= 1
    return width


def _filled(line: Line) -> int:
    return sum(map(bool, line.cells))


def _has_text(line: Line) -> bool:
    return any(as_number(cell) is None for cell in line.cells)


def _first_full(lines: list[Line], width: int) -> int:
    """The first line that cannot be a title, as it fits the table and fills most of it."""
    later = zip_longest(*(line.cells[:width] for line in lines[len(lines) // 2 :]))
    used = [place for place, column in enumerate(later) if any(column)]
    for place, line in enumerate(lines):
        fits = len(line.cells) > max(used, default=0) and not any(line.cells[width:])
        if fits and (2 * _filled(line) > len(used) or (width == 2 and not line.cells[0])):
            return place
    return len(lines) // 2


def _names_columns(
    line: int, cells: list[str], below: list[list[str]], known: Collection[str]
) -> bool:
    if any(as_number(name) is None for name in set(map(fold, known)) & set(map(fold, cells))):
        return True
    if not below:
        return all(as_number(cell) is None for cell in cells)
    return is_header(line, cells, below)


def _heads_row_names(above: Line, rows: list[Line], width: int) -> bool:
    """R leaves the column of row names without a heading."""
    if not len(above.cells) == _filled(above) == width - 1 or width < 3 or len(rows) < 2:
        return False
    numbers = any(as_number(cell) is not None for cell in rows[0].cells)
    return _has_text(above) and numbers and len({row.cells[0] for row in rows}) == len(rows)


def _less_titles(lines: list[Line], place: int, width: int, separator: str) -> list[Line]:
    """Without a header, the thin lines at the top may be rows with many gaps."""
    first = [row.cells[0] for row in lines[place:] if row.cells[0]]
    for start, line in enumerate(lines[:place]):
        if not _has_text(line) or (len(line.cells) == width and not holds_numbers(first)):
            return lines[start:]
        if separator != " " and 2 * _filled(line) > width and line.cells[0][:1] != "#":
            count = _filled(line)
            raise ValueError(f"line {line.first} has {count} names, but the rows {width} values")
    return lines[place:]
