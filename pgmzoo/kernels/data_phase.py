"""The data's phase of an update: the hidden layers' means for a batch.

The sides hold the batch's rows first and the chains after them. A DBM's second hidden layer stands
beside its visible units, on the side `x`.
"""

from typing import Any, NamedTuple

import numpy as np

from pgmzoo.kernels.compiler import Array, as_bool, inlined, inner
from pgmzoo.kernels.extras import draw_extras
from pgmzoo.kernels.lanes import WIDTH, load, store
from pgmzoo.kernels.logistic import odds_against, sigmoid
from pgmzoo.kernels.row_sums import add_product
from pgmzoo.kernels.sides import Side, catch_up, draw
from pgmzoo.kernels.sweeps import BothExtras, Run


class Batch(NamedTuple):
    bits: Array  # (rows, words)
    values: Array  # (rows, columns), if some are real
    stretch: Array  # (units,): the factor on them, as their scales have changed since


class Upper(NamedTuple):
    """The units from `first` to `last` of the side `x` are a second hidden layer."""

    first: int
    last: int
    mask: Array  # (units,): 1 for those
    start: Array  # (units,): their means before mean field
    steps: int


@inlined
def means(side: Side, row: int, unit: int, extras: Any) -> Any:
    """Of 64 units of a row, under its present drive."""
    field = load(side.base, unit) + load(side.drive, row * side.drive.shape[1] + unit)
    of_bits = load(side.alone, unit) * sigmoid(field, odds_against(field))
    if extras is None:
        return of_bits
    return of_bits + load(extras[1].drawn, unit) * field


@inner
def _mean_field(x: Side, h: Side, values: Array, upper: Upper, rows: range) -> None:
    """Leave the upper layer's means in `values`. The rows' drives hold the input from below."""
    units = range(upper.first, upper.last)
    tiles = range(upper.first // WIDTH, -(-upper.last // WIDTH))
    below, hidden = np.empty((2, rows.stop, h.drive.shape[1]), np.float32)
    for row in rows:
        for unit in units:
            values[row, unit] = upper.start[unit]
        for unit in range(0, len(h.alone), WIDTH):
            store(below[row], unit, load(h.drive[row], unit))
    for _ in range(upper.steps):
        for row in rows:
            for unit in range(0, len(h.alone), WIDTH):
                store(h.drive[row], unit, load(below[row], unit))
        add_product(h.drive, rows, h.tiles, range(len(h.tiles)), values, units)
        for row in rows:
            for unit in range(0, len(h.alone), WIDTH):
                store(hidden[row], unit, means(h, row, unit, None))
            for tile in tiles:
                store(x.drive[row], tile * WIDTH, load(x.tilt, tile * WIDTH))
        add_product(x.drive, rows, x.tiles, tiles, hidden, range(x.tiles.shape[1]))
        for row in rows:
            for unit in range(tiles.start * WIDTH, upper.last, WIDTH):
                own, new = load(upper.mask, unit), means(x, row, unit, None)
                store(values[row], unit, (1 - own) * load(values[row], unit) + own * new)


@inner
def explain_rows(
    rows: range,
    x: Side,
    h: Side,
    extras: BothExtras,
    upper: Upper | None,
    batch: Batch,
    run: Run,
    persistent: bool,
) -> None:
    """Leave these rows' hidden drives ready. Unless chains are `persistent`, begin them there."""
    size = len(batch.bits)
    for row in rows:
        for word in range(batch.bits.shape[1]):
            x.bits[row, word] = batch.bits[row, word]
    catch_up(h, x, rows, as_bool(True), None)
    if extras is not None:
        values, units = extras[0].values, range(extras[0].first, extras[0].last)
        for row in rows:
            given, own, stretch = batch.values[row], values[row], batch.stretch
            for unit in units:
                own[np.uint64(unit)] = given[np.uint64(unit)] * stretch[np.uint64(unit)]
        add_product(h.drive, rows, h.tiles, range(len(h.tiles)), values, units)
        if upper is not None:
            _mean_field(x, h, values, upper, rows)
    if not persistent:
        draw(h.base, h.drive, h.bits, rows, run.betas[0], run.key, 2 * run.clock)
        if extras is not None:
            draw_extras(h, extras[1], rows, run.betas[0], run.key, 2 * run.clock)
        for row in rows:
            for word in range(h.bits.shape[1]):
                h.bits[size + row, word] = h.bits[row, word]
                if extras is not None:
                    drawn = extras[1].values
                    store(drawn[size + row], word * WIDTH, load(drawn[row], word * WIDTH))
