"""A table of numbers as visible units, checked on the way, in one pass."""

import numpy as np

from pgmzoo.kernels.compiler import Array, inner
from pgmzoo.kernels.threads import parallel, spread, threads_for

BIT, REAL, CATEGORY = 0, 1, 2


@inner
def _encode(
    rows: range, table: Array, plan: Array, numbers: Array, gaps: bool, units: Array, unsound: Array
) -> None:
    faults = 0
    for row in rows:
        for run in range(len(plan)):
            kind, column, first, count = plan[run, 0], plan[run, 1], plan[run, 2], plan[run, 3]
            given, out = table[row, column:], units[row, first:]
            own, factors = numbers[0, first:], numbers[1, first:]
            if kind == CATEGORY:
                value, found = given[0], 0
                for n in range(count):
                    found += value == own[n]
                    out[n] = np.nan if value != value else value == own[n]
                faults += not found and not (gaps and value != value)
                continue
            for n in range(count):
                value = (given[n] - own[n]) * factors[n]
                sound = (abs(value) <= 1e12) & ((kind == REAL) | (value == 0) | (value == 1))
                faults += not (sound | (gaps & (value != value)))
                out[n] = value
    if faults:
        unsound[0] = True


@parallel
def _encode_all(arguments: tuple[Array, Array, Array, bool, Array, Array], threads: int) -> None:
    spread(_encode, range(len(arguments[0])), threads, arguments)


def encode_rows(table: Array, plan: Array, numbers: Array, gaps: bool) -> Array | None:
    """The units in float32, or None unless all values are sound.

    `plan` has a row for each run of columns: its kind, its first column, its first unit, and how
    many units it has. `numbers` has each unit's level or shift, and its inverse scale.
    """
    units, unsound = np.empty((len(table), numbers.shape[1]), np.float32), np.zeros(1, bool)
    _encode_all((table, plan, numbers, gaps, units, unsound), threads_for(4 * units.size))
    return None if unsound[0] else units
