"""Whole runs of CD or PCD updates for two layers of binary units.

This is `inference.contrastive.ContrastiveLearner.step` with the weights left in their tiles. The
sides hold the batch's rows first and the chains after them; with row weights w, positive for the
batch and negative for the chains, and centres μ and λ, the weights' gradient is

    Σ w (x − μ)(h − λ)ᵀ = Σ x rᵀ − μ (Σ r)ᵀ,  where r = w (h − λ).
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from pgmzoo.kernels.binary_sweeps import Run, Side, catch_up, count_groups, draw, run_group, share
from pgmzoo.kernels.compiler import Array, as_bool, as_int, inner, parallel
from pgmzoo.kernels.lanes import WIDTH, lane_sum, load, lowest_bit, store
from pgmzoo.kernels.logistic import odds_against, sigmoid
from pgmzoo.kernels.row_sums import add_rows


class Rule(NamedTuple):
    """How to update. Arrays of units are padded like the sides' own."""

    weights: Array  # (batch + chains,)
    visible_centres: Array
    hidden_centres: Array
    centre_rate: float
    rate: float
    decay: float
    sparsity_target: float
    sparsity_cost: float
    persistent: bool
    downward: float  # The factor on the weights from the hidden layer to the visible one.


@inner
def _run_phases(
    x: Side, h: Side, run: Run, rule: Rule, batch: Array, group: int, groups: int
) -> None:
    """Leave the hidden drives of one group's rows and chains ready for their means."""
    rows = share(len(batch), group, groups)
    own = share(len(x.bits) - len(batch), group, groups)
    chains = range(len(batch) + own.start, len(batch) + own.stop)
    for row in rows:
        for word in range(batch.shape[1]):
            x.bits[row, word] = batch[row, word]
    catch_up(h, x, rows, as_bool(True), None)
    if not rule.persistent:
        draw(h.base, h.drive, h.bits, rows, run.betas[0], run.key, 2 * run.clock)
        for row in rows:
            for word in range(h.bits.shape[1]):
                h.bits[len(batch) + row, word] = h.bits[row, word]
    for side in (x, h):  # The weights have changed, so no drive is of use.
        for chain in chains:
            for word in range(side.seen.shape[1]):
                side.seen[chain, word] = 0
    run_group(x, h, run, chains, None)


@inner
def _gather_visible(x: Side, rule: Rule, batch: int, rows_on: Array, change: Array) -> None:
    """For each visible unit: move its centre, note the rows that have it on, and sum w x."""
    centres, weights, bits = rule.visible_centres, rule.weights, x.bits
    for row in range(len(bits)):
        for word in range(bits.shape[1]):
            active = bits[row, word]
            while active:
                unit = word * WIDTH + lowest_bit(active)
                active &= active - 1
                rows_on[unit, row // WIDTH] |= 1 << (row % WIDTH)
                change[unit] += weights[row]
        if row == batch - 1:
            for unit in range(len(centres)):
                centres[unit] += rule.centre_rate * (change[unit] - centres[unit])


@inner
def _update_tile(
    x: Side, h: Side, rule: Rule, batch: int, rows_on: Array, tile: int, pull: Array
) -> None:
    """Update 64 hidden units' weights and biases; `pull` gets each visible unit's gradient · λ."""
    first, weights, centres, part = tile * WIDTH, rule.weights, rule.visible_centres, h.tiles[tile]
    residuals = np.empty((1, len(weights), WIDTH), np.float32)
    bias = load(h.base, first)
    activity = change = bias * 0
    for row in range(len(weights)):
        field = bias + load(h.drive, row * h.drive.shape[1] + first)
        mean = sigmoid(field, odds_against(field))
        store(residuals, row * WIDTH, mean)
        change = change + weights[row] * mean
        if row == batch - 1:
            activity = change
    centre = load(rule.hidden_centres, first)
    centre = centre + rule.centre_rate * (activity - centre)
    store(rule.hidden_centres, first, centre)
    for row in range(len(weights)):
        store(residuals, row * WIDTH, weights[row] * (load(residuals, row * WIDTH) - centre))

    step = change + rule.sparsity_cost * (rule.sparsity_target - activity)
    gradient = np.empty((WIDTH, WIDTH), np.float32)
    hidden = min(WIDTH, x.tiles.shape[1] - first)
    for word in range(len(x.tiles)):  # A square at a time, which stays in the first-level cache.
        units = range(word * WIDTH, min((word + 1) * WIDTH, len(part)))
        for n, unit in enumerate(units):
            store(
                gradient, n * WIDTH, change * -centres[unit] - rule.decay * load(part, unit * WIDTH)
            )
        chosen = rows_on[units.start : units.stop]
        add_rows(gradient, residuals, chosen, chosen, as_int(0), as_int(1))
        for n, unit in enumerate(units):
            row = load(gradient, n * WIDTH)
            store(part, unit * WIDTH, load(part, unit * WIDTH) + rule.rate * row)
            step = step - centres[unit] * row
            pull[unit] = lane_sum(row * centre)
        square, mirror = part[units.start : units.stop], x.tiles[word, first:]
        for lane in range(hidden):
            for n in range(len(square)):
                mirror[lane, n] = rule.downward * square[n, lane]
    store(gradient, 0, step)
    for lane in range(hidden):
        h.base[0, first + lane] += rule.rate * gradient[0, lane]


@parallel
def _learn(x: Any, h: Any, run: Any, rule: Any, batches: Array, groups: int) -> None:
    betas, no_weights, move, key, clock = run
    bias, tiles, rows = Side(*x).base[0], Side(*h).tiles, len(Side(*x).bits)
    pulls = np.empty((len(tiles), tiles.shape[1]), np.float32)
    for update in range(len(batches)):
        batch, time = batches[update], clock + update * (len(betas) - 1)
        for group in prange(groups):
            sweeps = Run(betas, no_weights, move, key, time)
            _run_phases(Side(*x), Side(*h), sweeps, Rule(*rule), batch, as_int(group), groups)
        rows_on = np.zeros((len(bias), (rows + WIDTH - 1) // WIDTH), np.int64)
        change = np.zeros(len(bias), np.float32)
        _gather_visible(Side(*x), Rule(*rule), len(batch), rows_on, change)
        for tile in prange(len(tiles)):
            _update_tile(
                Side(*x), Side(*h), Rule(*rule), len(batch), rows_on, as_int(tile), pulls[tile]
            )
        for unit in range(pulls.shape[1]):
            for index in range(len(pulls)):
                change[unit] -= Rule(*rule).downward * pulls[index, unit]
            bias[unit] += Rule(*rule).rate * change[unit]


def run_updates(x: Side, h: Side, run: Run, rule: Rule, batches: Array) -> None:
    """Make one update per packed batch, (updates, rows, words), with `run`'s sweeps in each.

    The sides' tiles and `base` are the parameters; their `tilt` must be zero.
    """
    groups = count_groups(max(batches.shape[1], len(x.bits) - batches.shape[1]))
    _learn(tuple(x), tuple(h), tuple(run), tuple(rule), batches, groups)
