"""Draws and log-probabilities of rows of independent bits, each in one pass."""

import numpy as np

from pgmzoo.kernels.bits import unpack_bits, words_for
from pgmzoo.kernels.compiler import Array, as_int, inner
from pgmzoo.kernels.lanes import WIDTH, lane_sum, larger, load, store
from pgmzoo.kernels.logistic import WORDS_PER_LOG, log_product, odds_against, sigmoid
from pgmzoo.kernels.sides import NEVER_ON, draw
from pgmzoo.kernels.threads import parallel, spread, threads_for


@inner
def _draw_part(rows: range, base: Array, fields: Array, bits: Array, ones: Array, key: int) -> None:
    draw(base, fields, bits, rows, ones, key, as_int(0))


@parallel
def _draw_rows(
    base: Array, fields: Array, bits: Array, ones: Array, key: int, threads: int
) -> None:
    spread(_draw_part, len(bits), threads, (base, fields, bits, ones, key))


def draw_rows(logits: Array, key: int) -> Array:
    """Zeros and ones, from logits of shape (..., units)."""
    units = logits.shape[-1]
    base = np.zeros((1, words_for(units) * WIDTH), np.float32)
    base[:, units:] = NEVER_ON
    fields = np.empty((*logits.shape[:-1], base.size), np.float32)
    fields[..., :units], fields[..., units:] = logits, 0
    fields = fields.reshape(-1, base.size)
    bits = np.empty((len(fields), words_for(units)), np.int64)
    _draw_rows(base, fields, bits, np.ones(1, np.float32), key, threads_for(8 * fields.size))
    return unpack_bits(bits, units).reshape(logits.shape)


@inner
def _score_rows(rows: range, logits: Array, values: Array, totals: Array, errors: Array) -> None:
    units = logits.shape[1]
    words, whole = (units + WIDTH - 1) // WIDTH, units // WIDTH * WIDTH
    last = np.zeros((4, WIDTH), np.float32)  # A row's last, partial word: fields, states, errors.
    last[0] = NEVER_ON
    spare = last[3]
    for row in rows:
        own_logits, own_values = row % len(logits) * units, row % len(values) * units
        for unit in range(units - whole):
            last[0, unit] = logits.flat[own_logits + whole + unit]
            last[1, unit] = values.flat[own_values + whole + unit]
        total = 0.0
        for first in range(0, words, WORDS_PER_LOG):
            linear = load(last, WIDTH) * 0
            factors = linear + 1
            for unit in range(first * WIDTH, min(first + WORDS_PER_LOG, words) * WIDTH, WIDTH):
                if unit < whole:
                    field, state = load(logits, own_logits + unit), load(values, own_values + unit)
                else:
                    field, state = load(last, 0), load(last, WIDTH)
                odds = odds_against(field)
                linear = linear + (state * field - larger(field, 0))
                factors = factors * (1 + odds)
                if len(errors) and unit < whole:
                    store(errors, row * units + unit, state - sigmoid(field, odds))
                elif len(errors):
                    store(last, 2 * WIDTH, state - sigmoid(field, odds))
            total += lane_sum(linear) - log_product(factors, spare)
        totals[row] = total
        for unit in range(units - whole if len(errors) else 0):
            errors[row, np.uint64(whole + unit)] = last[2, unit]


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
