"""Σ_j softplus(logit_j + scale_i × weight_ji) for each row and child i, and its gradients."""

import numpy as np

from pgmzoo.kernels.compiler import Array, inner
from pgmzoo.kernels.lanes import WIDTH, from_bits, lane_sum, larger, load_some, store_some
from pgmzoo.kernels.logistic import logarithm, odds_against, sigmoid
from pgmzoo.kernels.threads import parallel, spread, threads_for

_PARENTS_PER_LOG = 100  # So many factors of at most 2 cannot overflow.


@inner
def _sum_parents(
    rows: range, logits: Array, scales: Array, weight: Array, totals: Array, slopes: Array
) -> None:
    parents, children = weight.shape
    for row in rows:
        for child in range(0, children, WIDTH):
            left = children - child
            scale = load_some(scales[row], child, left, 0)
            total = slope = from_bits(0)
            for first in range(0, parents, _PARENTS_PER_LOG):
                factors = from_bits(-1)
                for parent in range(first, min(first + _PARENTS_PER_LOG, parents)):
                    own = load_some(weight, parent * children + child, left, 0)
                    field = logits[row, parent] + scale * own
                    odds = odds_against(field)
                    total, factors = total + larger(field, 0), factors * (1 + odds)
                    slope = slope + own * sigmoid(field, odds)
                total = total + logarithm(factors)
            store_some(totals[row], child, left, total)
            store_some(slopes[row], child, left, slope)


@inner
def _sum_children(
    rows: range, logits: Array, scales: Array, weight: Array, shares: Array, totals: Array
) -> None:
    parents, children = weight.shape
    for row in rows:
        for parent in range(parents):
            total = from_bits(0)
            for child in range(0, children, WIDTH):
                left = children - child
                own = load_some(weight, parent * children + child, left, 0)
                field = logits[row, parent] + load_some(scales[row], child, left, 0) * own
                share = load_some(shares[row], child, left, 0)
                total = total + share * sigmoid(field, odds_against(field))
            totals[row, parent] = lane_sum(total)


@parallel
def _forward(arguments: tuple[Array, ...], threads: int) -> None:
    spread(_sum_parents, range(len(arguments[0])), threads, arguments)


@parallel
def _backward(arguments: tuple[Array, ...], threads: int) -> None:
    spread(_sum_children, range(len(arguments[0])), threads, arguments)


def tilted_sums(logits: Array, scales: Array, weight: Array) -> tuple[Array, Array]:
    """The sums, and their slopes for the scales."""
    totals, slopes = np.empty((2, *scales.shape), np.float32)
    _forward((logits, scales, weight, totals, slopes), threads_for(16 * len(logits) * weight.size))
    return totals, slopes


def logits_gradient(logits: Array, scales: Array, weight: Array, shares: Array) -> Array:
    """Of the sums, weighted by `shares` and added up."""
    totals = np.empty_like(logits)
    _backward((logits, scales, weight, shares, totals), threads_for(16 * len(logits) * weight.size))
    return totals
