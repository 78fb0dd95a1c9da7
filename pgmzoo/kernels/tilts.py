"""The sums of `core.tilting`, which hold nothing for each pair of a parent and a child."""

import numpy as np

from pgmzoo.kernels.compiler import Array, inlined, inner
from pgmzoo.kernels.lanes import WIDTH, Lanes, from_bits, lane_sum, larger, load_some, store_some
from pgmzoo.kernels.logistic import logarithm, odds_against, sigmoid
from pgmzoo.kernels.threads import parallel, spread, threads_for

_PARENTS_PER_LOG = 100  # So many factors of at most 2 cannot overflow.


@inner
def _sum_parents(
    lines: range, logits: Array, tilts: Array, weight: Array, bias: Array, logs: Array, means: Array
) -> None:
    """A line is one tilt of one row."""
    parents, children = weight.shape
    for line in lines:
        row = line % len(logits)
        for child in range(0, children, WIDTH):
            left, place = children - child, line * children + child
            tilt, mean = load_some(tilts, place, left, 0), load_some(bias, child, left, 0)
            total = tilt * mean
            for first in range(0, parents, _PARENTS_PER_LOG):
                factors = from_bits(-1)
                for parent in range(first, min(first + _PARENTS_PER_LOG, parents)):
                    own = load_some(weight, parent * children + child, left, 0)
                    field = logits[row, parent] + tilt * own
                    odds = odds_against(field)
                    total, factors = total + larger(field, 0), factors * (1 + odds)
                    mean = mean + own * sigmoid(field, odds)
                total = total + logarithm(factors)
            store_some(logs, place, left, total)
            store_some(means, place, left, mean)


@inlined
def _mean(field: Lanes) -> Lanes:
    return sigmoid(field, odds_against(field))


@inner
def _sum_children(
    rows: range, logits: Array, tilts: Array, weight: Array, shares: Array, totals: Array
) -> None:
    parents, children = weight.shape
    for row in rows:
        for first in range(0, parents, WIDTH):  # The untilted means wait in `totals`.
            place, left = row * parents + first, parents - first
            store_some(totals, place, left, _mean(load_some(logits, place, left, 0)))
        for parent in range(parents):
            total = from_bits(0)
            for line in range(row, len(tilts) * len(logits), len(logits)):
                for child in range(0, children, WIDTH):
                    left, place = children - child, line * children + child
                    own = load_some(weight, parent * children + child, left, 0)
                    mean = _mean(logits[row, parent] + load_some(tilts, place, left, 0) * own)
                    total = total + load_some(shares, place, left, 0) * (mean - totals[row, parent])
            totals[row, parent] = lane_sum(total)


@parallel
def _all_moments(arguments: tuple[Array, ...], threads: int) -> None:
    tilts = arguments[1]
    spread(_sum_parents, range(tilts.shape[0] * tilts.shape[1]), threads, arguments)


@parallel
def _all_shifts(arguments: tuple[Array, ...], threads: int) -> None:
    spread(_sum_children, range(len(arguments[0])), threads, arguments)


def moments(logits: Array, tilts: Array, weight: Array, bias: Array) -> tuple[Array, Array]:
    logs, means = np.empty_like(tilts), np.empty_like(tilts)
    work = 16 * tilts.size * len(weight)
    _all_moments((logits, tilts, weight, bias, logs, means), threads_for(work))
    return logs, means


def shifts(logits: Array, tilts: Array, weight: Array, shares: Array) -> Array:
    totals = np.empty_like(logits)
    _all_shifts((logits, tilts, weight, shares, totals), threads_for(16 * tilts.size * len(weight)))
    return totals
