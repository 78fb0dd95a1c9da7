"""Whole runs of CD or PCD updates, for an RBM or a DBM with two hidden layers.

This is `ContrastiveLearner.step`, or `AdaptiveLearner`'s, with the weights left in their tiles.
With row weights w, positive for the batch and negative for the chains, and centres μ and λ, the
weights' gradient is

    Σ w (x − μ)(h − λ)ᵀ = Σ x rᵀ − μ (Σ r)ᵀ,  where r = w (h − λ).

Adam's moments lie in this order: the tiles, the hidden biases, the visible ones, the scales.
"""

from typing import NamedTuple

import numpy as np

from pgmzoo.kernels.bits import transpose_word
from pgmzoo.kernels.compiler import Array, as_int, inlined, inner
from pgmzoo.kernels.data_phase import Batch, Upper, explain_rows, means
from pgmzoo.kernels.lanes import WIDTH, from_bits, lane_sum, load, square_root, store
from pgmzoo.kernels.logistic import exponential
from pgmzoo.kernels.row_sums import add_product, add_rows
from pgmzoo.kernels.sides import Side
from pgmzoo.kernels.steps import Adam, count_update, step
from pgmzoo.kernels.sweeps import BothExtras, Run, run_chains
from pgmzoo.kernels.threads import parallel, spread


class Rule(NamedTuple):
    """How to update. Arrays of units are padded like the sides' own."""

    weights: Array  # (batch + chains,)
    visible_centres: Array
    hidden_centres: Array
    gains: Array  # Each visible unit's factor on the rate, and divisor of the decay.
    centre_rate: float = 0.0
    rate: float = 0.0
    decay: float = 0.0
    sparsity_target: float = 0.0
    sparsity_cost: float = 0.0
    persistent: bool = True
    downward: float = 1.0  # The factor on the weights from the hidden layer to the visible one.


class Spreads(NamedTuple):
    """The real columns' variances, floor + (1 − floor) exp(2 raw), as `core.scales` has them."""

    learned: Array  # (units,): 1 where there is one to learn
    raw: Array
    floor: float


class _Sums(NamedTuple):
    """For each unit of the side `x`."""

    rows_on: Array  # (units, words): the rows that have it on
    activity: Array  # Σ w x over the batch
    squares: Array  # Σ w x² over the batch
    change: Array  # Σ w x over all rows
    pulls: Array  # (tiles, units): the step of its weights · λ
    explained: Array  # (tiles, units): Σ w x (its weights · h) over the batch


@inner
def _gather_visible(
    x: Side, extras: BothExtras, upper: Upper | None, rule: Rule, batch: int, sums: _Sums
) -> None:
    """Sum over the rows, and move the centres."""
    for word in range(x.bits.shape[1]):
        unit = word * WIDTH
        transpose_word(x.bits, word, sums.rows_on)
        activity = squares = change = square = from_bits(0)
        real = False  # Whether the word has any real values, which are slow to fetch.
        if extras is not None:
            real = extras[0].first < unit + WIDTH and unit < extras[0].last
        if upper is not None:
            real |= upper.first < unit + WIDTH
        for row in range(len(x.bits)):
            value = from_bits(x.bits[row, word])
            if extras is not None:  # noqa: SIM102  # Numba prunes only a plain test for None.
                if real:
                    value = value + load(extras[0].values, row * extras[0].values.shape[1] + unit)
                    square = square + rule.weights[row] * value * value
            change = change + rule.weights[row] * value
            if row == batch - 1:
                activity, squares = change, square
        store(sums.activity, unit, activity)
        store(sums.squares, unit, squares)
        store(sums.change, unit, change)
        centre = load(rule.visible_centres, unit)
        store(rule.visible_centres, unit, centre + rule.centre_rate * (activity - centre))


@inlined
def _within(units: range, first: int, last: int) -> range:
    """The units from `first` to `last`, counted from the start of `units`."""
    return range(max(first - units.start, 0), min(last, units.stop) - units.start)


@inner
def _update_tiles(
    tiles: range,
    x: Side,
    h: Side,
    extras: BothExtras,
    upper: Upper | None,
    rule: Rule,
    adam: Adam | None,
    batch: int,
    sums: _Sums,
) -> None:
    """Update the weights and biases of 64 hidden units at a time."""
    weights, centres, one = rule.weights, rule.visible_centres, range(as_int(1))
    residuals = np.empty((1, len(weights), WIDTH), np.float32)
    gradient = np.empty((WIDTH, WIDTH), np.float32)
    for tile in tiles:
        first, part = tile * WIDTH, h.tiles[tile]
        activity = change = zeros = from_bits(0)
        for row in range(len(weights)):
            mean = means(h, row, first, extras)
            store(residuals, row * WIDTH, mean)
            change = change + weights[row] * mean
            if row == batch - 1:
                activity = change
        centre = load(rule.hidden_centres, first)
        centre = centre + rule.centre_rate * (activity - centre)
        store(rule.hidden_centres, first, centre)
        for row in range(len(weights)):
            store(residuals, row * WIDTH, weights[row] * (load(residuals, row * WIDTH) - centre))
        slope = change + rule.sparsity_cost * (rule.sparsity_target - activity)
        move = step(adam, h.tiles.size + first, slope, rule.rate)

        hidden = min(WIDTH, x.tiles.shape[1] - first)
        for word in range(len(x.tiles)):  # A square at a time, which stays in the first cache.
            units = range(word * WIDTH, min((word + 1) * WIDTH, len(part)))
            for n in range(len(units)):
                store(gradient, n * WIDTH, zeros)
            if extras is not None:
                values = extras[0].values.T[units.start :]
                real = _within(units, extras[0].first, extras[0].last)
                add_product(gradient, real, residuals, one, values, range(batch))
                for n in real:
                    unit = units.start + n
                    with_h = load(gradient, n * WIDTH) + sums.activity[unit] * centre
                    sums.explained[tile, unit] = lane_sum(with_h * load(part, unit * WIDTH))
                add_product(gradient, real, residuals, one, values, range(batch, len(weights)))
                if upper is not None:
                    above = _within(units, upper.first, upper.last)
                    add_product(gradient, above, residuals, one, values, range(batch))
            chosen = sums.rows_on[units.start : units.stop]
            add_rows(one, gradient, residuals, chosen, chosen)
            for n, unit in enumerate(units):
                own, gain = load(part, unit * WIDTH), rule.gains[unit]
                row = load(gradient, n * WIDTH) - centres[unit] * change - rule.decay / gain * own
                row = step(adam, (tile * len(part) + unit) * WIDTH, row, gain * rule.rate)
                store(part, unit * WIDTH, own + row)
                move = move - centres[unit] * row
                sums.pulls[tile, unit] = lane_sum(row * centre)
            square, mirror = part[units.start : units.stop], x.tiles[word, first:]
            for lane in range(hidden):
                for n in range(len(square)):
                    mirror[lane, n] = np.float32(rule.downward) * square[n, lane]
        store(gradient, 0, move)
        for lane in range(hidden):
            h.base[0, first + lane] += gradient[0, lane]


@inner
def _update_visible(
    x: Side, upper: Upper | None, rule: Rule, adam: Adam | None, place: int, sums: _Sums
) -> None:
    for unit in range(0, len(x.alone), WIDTH):
        slope = load(sums.change, unit)
        if upper is not None:
            push = rule.sparsity_cost * (rule.sparsity_target - load(sums.activity, unit))
            slope = slope + load(upper.mask, unit) * push
        move = step(adam, place + unit, slope, rule.rate * load(rule.gains, unit))
        for pull in sums.pulls:
            move = move - rule.downward * load(pull, unit)
        store(x.base, unit, load(x.base, unit) + move)


@inner
def _update_spreads(
    x: Side, spreads: Spreads, rule: Rule, adam: Adam, place: int, sums: _Sums, stretch: Array
) -> None:
    """∂ log p / ∂ log σ = E_data[x (x − field)] − 1."""
    for unit in range(0, len(stretch), WIDTH):
        slope = load(sums.squares, unit) - load(sums.activity, unit) * load(x.base, unit) - 1
        for explained in sums.explained:
            slope = slope - rule.downward * load(explained, unit)
        free = (1 - spreads.floor) * exponential(2 * load(spreads.raw, unit))
        slope = load(spreads.learned, unit) * slope * free / (spreads.floor + free)
        move = step(adam, place + unit, slope, rule.rate)
        store(spreads.raw, unit, load(spreads.raw, unit) + move)
        shrunk = (spreads.floor + free) / (spreads.floor + free * exponential(2 * move))
        store(stretch, unit, load(stretch, unit) * square_root(shrunk))


@parallel
def run_updates(
    x: Side,
    h: Side,
    extras: BothExtras,
    upper: Upper | None,
    spreads: Spreads,
    run: Run,
    rule: Rule,
    adam: Adam | None,
    bits: Array,
    values: Array,
    threads: int,
) -> None:
    """Make an update from each batch, (updates, rows, ·), with `run`'s sweeps in each.

    The sides' tiles and `base` are the parameters; their `tilt` must be zero.
    """
    size, units, tiles = bits.shape[1], len(x.alone), len(h.tiles)
    rows_on = np.empty((units, -(-len(x.bits) // WIDTH)), np.int64)
    room = np.zeros((4 + 2 * tiles, units), np.float32)
    sums = _Sums(rows_on, room[0], room[1], room[2], room[4 : 4 + tiles], room[4 + tiles :])
    chains = range(size, len(x.bits))
    stretch, place = room[3], h.tiles.size + len(h.alone)
    for unit in range(units):
        stretch[unit] = 1
    for update in range(len(bits)):
        clock = run.clock + update * (len(run.betas) - 1)
        sweeps = Run(run.betas, run.log_weights, run.move, run.key, clock, run.trail)
        batch = Batch(bits[update], values[update], stretch)
        given = x, h, extras, upper, batch, sweeps, rule.persistent
        spread(explain_rows, range(size), threads, given)
        for seen in x.seen, h.seen:  # The weights have changed, so no drive is of use.
            for chain in chains:
                for word in range(seen.shape[1]):
                    seen[chain, word] = 0
        spread(run_chains, chains, threads, (x, h, extras, sweeps, None))
        _gather_visible(x, extras, upper, rule, size, sums)
        count_update(adam)
        spread(_update_tiles, range(tiles), threads, (x, h, extras, upper, rule, adam, size, sums))
        if adam is not None:
            _update_spreads(x, spreads, rule, adam, place + units, sums, stretch)
        _update_visible(x, upper, rule, adam, place, sums)
