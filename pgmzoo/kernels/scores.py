"""Rows' log-probabilities under their fields, and the gradient, value − mean, in one pass."""

from typing import NamedTuple

import numpy as np

from pgmzoo.kernels.compiler import Array, inner
from pgmzoo.kernels.lanes import WIDTH, from_bits, lane_sum, larger, load_some, store, store_some
from pgmzoo.kernels.logistic import WORDS_PER_LOG, logarithm, odds_against, sigmoid
from pgmzoo.kernels.one_hot import find_odds
from pgmzoo.kernels.sides import NEVER_ON
from pgmzoo.kernels.threads import parallel, spread, threads_for

_LARGEST_PRODUCT = 1e100


class Columns(NamedTuple):
    """Two-valued units come first, then Gaussian ones, and then groups that share a softmax."""

    two_valued: int
    low: float  # Their lower value.
    reals: int
    groups: Array  # (groups, 2): where each begins and ends


@inner
def _score_bits(
    fields: Array, values: Array, units: int, low: float, errors: Array | None
) -> float:
    total, gap = 0.0, 1 - low
    for first in range(0, units, WORDS_PER_LOG * WIDTH):
        linear = from_bits(0)
        factors = linear + 1
        for unit in range(first, min(first + WORDS_PER_LOG * WIDTH, units), WIDTH):
            field = gap * load_some(fields, unit, units - unit, NEVER_ON)
            bit = (load_some(values, unit, units - unit, low) - low) * (1 / gap)
            odds = odds_against(field)
            linear, factors = linear + (bit * field - larger(field, 0)), factors * (1 + odds)
            if errors is not None:
                store_some(errors, unit, units - unit, gap * (bit - sigmoid(field, odds)))
        total += lane_sum(linear - logarithm(factors))
    return total


@inner
def _score_reals(fields: Array, values: Array, first: int, end: int, errors: Array) -> float:
    squares = from_bits(0)
    for unit in range(first, end, WIDTH):
        error = load_some(values, unit, end - unit, 0) - load_some(fields, unit, end - unit, 0)
        store_some(errors, unit, end - unit, error)
        squares = squares + error * error
    return -(lane_sum(squares) + (end - first) * np.log(2 * np.pi)) / 2


@inner
def _score_groups(fields: Array, values: Array, groups: Array, errors: Array, room: Array) -> float:
    """A group's values count its draws. The number of their orders is left out."""
    padded, odds = room[0], room[1]
    for unit in range(0, len(fields), WIDTH):
        store(padded, unit, load_some(fields, unit, len(fields) - unit, 0))
    find_odds(groups, padded, padded, 0.0, odds)
    total, product = 0.0, 1.0
    for group in range(len(groups)):
        own = range(np.uint64(groups[group, 0]), np.uint64(groups[group, 1]))
        mass, draws, best, linear = 0.0, 0.0, own.start, 0.0
        for unit in own:
            mass, draws = mass + odds[unit], draws + values[unit]
            best = unit if odds[unit] > odds[best] else best
        for unit in own:
            linear += values[unit] * (fields[unit] - fields[best])
            errors[unit] = values[unit] - odds[unit] * (draws / mass)
        total += linear
        if draws == 1 and product < _LARGEST_PRODUCT:  # One logarithm serves many groups.
            product *= mass / odds[best]
        else:
            total -= draws * np.log(mass / odds[best])
    return total - np.log(product)


@inner
def _score_rows(
    rows: range, fields: Array, values: Array, columns: Columns | None, totals: Array, errors: Array
) -> None:
    units = fields.shape[1]
    room = np.empty((3, units + WIDTH), np.float32)
    for row in rows:
        own, given = fields[row % len(fields)], values[row % len(values)]
        gradient = errors[row] if len(errors) else room[2]
        if columns is not None:
            first = columns.two_valued
            total = _score_bits(own, given, first, columns.low, gradient)
            total += _score_reals(own, given, first, first + columns.reals, gradient)
            if len(columns.groups):
                total += _score_groups(own, given, columns.groups, gradient, room)
        elif len(errors):
            total = _score_bits(own, given, units, 0.0, gradient)
        else:
            total = _score_bits(own, given, units, 0.0, None)
        totals[row] = total


@parallel
def _score(
    fields: Array,
    values: Array,
    columns: Columns | None,
    totals: Array,
    errors: Array,
    threads: int,
) -> None:
    spread(_score_rows, range(len(totals)), threads, (fields, values, columns, totals, errors))


def score_rows(
    fields: Array, values: Array, with_errors: bool, columns: Columns | None = None
) -> tuple[Array, Array]:
    """Of bits, unless `columns` says otherwise.

    Both arrays are (rows, units); the one with fewer rows is repeated.
    """
    rows = max(len(fields), len(values))
    totals = np.empty(rows, np.float32)
    errors = np.empty((rows * with_errors, fields.shape[1]), np.float32)
    _score(fields, values, columns, totals, errors, threads_for(8 * rows * fields.shape[1]))
    return totals, errors
