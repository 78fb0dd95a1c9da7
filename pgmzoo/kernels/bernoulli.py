"""Draws and log-probabilities of rows of independent bits, each in one pass."""

import numpy as np

from pgmzoo.kernels.compiler import Array, as_int, inner
from pgmzoo.kernels.lanes import WIDTH, from_bits, lane_sum, larger, load_some, store_some
from pgmzoo.kernels.logistic import WORDS_PER_LOG, logarithm, odds_against, sigmoid
from pgmzoo.kernels.philox import fill_random
from pgmzoo.kernels.sides import NEVER_ON, draw_word
from pgmzoo.kernels.threads import parallel, spread, threads_for

_BLOCK = 1024  # Units that share a random stream.


@inner
def _draw_blocks(blocks: range, logits: Array, out: Array, key: int) -> None:
    pairs, spare = np.empty((2, _BLOCK // 8), np.uint64), np.empty((2, WIDTH // 4), np.uint64)
    noise, each = pairs.view(np.uint16), -(-len(logits) // _BLOCK)
    for block in blocks:
        first, row = block % each * _BLOCK, out[block // each]
        fill_random(pairs, key, as_int(0), block, as_int(0))
        for unit in range(0, min(_BLOCK, len(logits) - first), WIDTH):
            left = len(logits) - first - unit
            field = load_some(logits, first + unit, left, NEVER_ON)
            word = draw_word(field, noise, unit, spare, key, block, as_int(0))
            store_some(row, first + unit, left, from_bits(word))


@parallel
def _draw(logits: Array, out: Array, key: int, threads: int) -> None:
    spread(_draw_blocks, len(out) * -(-len(logits) // _BLOCK), threads, (logits, out, key))


def draw_rows(logits: Array, key: int) -> Array:
    """Zeros and ones, from logits of shape (..., units)."""
    shared = logits
    while shared.ndim > 1 and not shared.strides[0] and shared[0].size >= _BLOCK:
        shared = shared[0]  # Broadcast logits need not be spelled out.
    out = np.empty(logits.shape, np.float32)
    flat = np.require(shared, None, ["C", "W"]).ravel()
    _draw(flat, out.reshape(-1, len(flat)), key, threads_for(8 * out.size))
    return out


@inner
def _score_rows(rows: range, logits: Array, values: Array, totals: Array, errors: Array) -> None:
    units = logits.shape[1]
    for row in rows:
        own_logits, own_values = row % len(logits) * units, row % len(values) * units
        total = 0.0
        for first in range(0, units, WORDS_PER_LOG * WIDTH):
            linear = from_bits(0)
            factors = linear + 1
            for unit in range(first, min(first + WORDS_PER_LOG * WIDTH, units), WIDTH):
                field = load_some(logits, own_logits + unit, units - unit, NEVER_ON)
                state = load_some(values, own_values + unit, units - unit, 0)
                odds = odds_against(field)
                linear = linear + (state * field - larger(field, 0))
                factors = factors * (1 + odds)
                if len(errors):
                    error = state - sigmoid(field, odds)
                    store_some(errors, row * units + unit, units - unit, error)
            total += lane_sum(linear - logarithm(factors))
        totals[row] = total


@parallel
def _score(logits: Array, values: Array, totals: Array, errors: Array, threads: int) -> None:
    spread(_score_rows, len(totals), threads, (logits, values, totals, errors))


def score_rows(logits: Array, values: Array, with_errors: bool) -> tuple[Array, Array]:
    """Each row's log-probability and, if wanted, its gradient: value − sigmoid(logit).

    Both arrays are (rows, units); the one with fewer rows is repeated.
    """
    rows = max(len(logits), len(values))
    totals = np.empty(rows, np.float32)
    errors = np.empty((rows * with_errors, logits.shape[1]), np.float32)
    _score(logits, values, totals, errors, threads_for(8 * rows * logits.shape[1]))
    return totals, errors
