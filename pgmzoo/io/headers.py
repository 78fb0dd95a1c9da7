"""Whether the first full line of a table names its columns. Where it is unclear, nobody guesses."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise, zip_longest

from pgmzoo.io.cells import as_number

_CHANCE = 0.01  # That a row of data has, in every column, a category that never comes again.


def is_header(line: int, cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Names are text above numbers, or unlike all the categories below; data is like the rest."""
    down = islice(zip_longest(cells, *below), len(cells))
    pairs = [(cell, list(filter(None, column))) for cell, *column in down]
    texts = [(cell, column) for cell, column in pairs if as_number(cell) is None]
    numbers = [(cell, column) for cell, column in pairs if _is_number(cell)]
    recurring = sum(cell in column for cell, column in texts)
    enough = len(numbers) + recurring + 1  # Words above numbers that outweigh all signs of data.
    found = (cell for cell, column in texts if cell not in column and holds_numbers(column))
    misplaced = list(islice(found, enough))
    numbered = _numbers_columns(numbers) if below else False
    if numbered or (misplaced and (numbered is None or len(misplaced) == enough)):
        return True
    if numbered is not None and not misplaced:
        novel = not recurring and math.prod(_novelty(column) for _, column in texts) < _CHANCE
        if novel and not numbers:
            return True
        if not novel and (numbers or 2 * recurring >= len(texts)):
            return False
    example = f" ({misplaced[0][:40]!r} stands above numbers)" if misplaced else ""
    raise ValueError(
        f"line {line} could be the columns' names or a row of data{example}; say which with header="
    )


def holds_numbers(column: Sequence[str]) -> bool:
    return sum(map(_is_number, column)) >= max(1, sum(as_number(c) is None for c in column))


def _is_number(cell: str) -> bool:
    number = as_number(cell)
    return number is not None and not math.isnan(number)


def _novelty(column: Sequence[str]) -> float:
    """Good and Turing's chance that a further cell differs from all of these."""
    return (list(Counter(column).values()).count(1) + 1) / (len(column) + 1)


def _numbers_columns(numbers: Sequence[tuple[str, Sequence[str]]]) -> bool | None:
    """Whether these are names such as 0, 1, 2 or 2023, 2024; None if they may be."""
    if not numbers or not all(cell[0].isdecimal() for cell, _ in numbers):
        return False
    names = [as_number(cell) or 0.0 for cell, _ in numbers]
    if any(earlier >= later for earlier, later in pairwise(names)):
        return False
    values = {as_number(cell) or 0.0 for _, column in numbers for cell in column}
    values = {value for value in values if math.isfinite(value)} or {0.0}
    whole = all(value.is_integer() for value in values)
    if any([c for c, _ in numbers] == [str(n + p) for p in range(len(names))] for n in (0, 1)):
        if len(names) <= 2 and names[-1] <= 1:
            return False if whole or names[0] else None
        return True if values <= {-1, 0, 1} or (not whole and len(names) > 2) else None
    apart = len(names) > 1 and (names[0] > max(values) or names[-1] < min(values))
    return None if apart and len(numbers[0][1]) > 2 else False
