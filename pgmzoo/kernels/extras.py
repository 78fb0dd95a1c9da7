"""A side's units that are not independent bits: one-hot groups, and a run of real ones.

Those of the run are Gaussian or count words. They all change in every sweep, so their part of the
other side's drives is a dense product.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pgmzoo.kernels.bits import pack_bits, words_for
from pgmzoo.kernels.compiler import Array, inner
from pgmzoo.kernels.draws import add_noise, count_draws
from pgmzoo.kernels.lanes import WIDTH, lane_sum, load, store
from pgmzoo.kernels.one_hot import draw_groups, log_normalizer
from pgmzoo.kernels.row_sums import add_product, empty_totals
from pgmzoo.kernels.sides import Side, own_row


class Extras(NamedTuple):
    """The run is from `first` to `last`. Arrays are padded like the side's own."""

    groups: Array  # (groups, 2): where each group of one-hot units begins and ends
    first: int
    last: int
    values: Array  # (chains, units), and zero outside the run
    drawn: Array  # (rows, units): 1 for a unit of the run, unless it is pinned
    held: Array  # (rows, units): the values of those that are
    others: Array  # (words,): a bit for each unit outside the run
    totals: Array  # (chains,): their numbers of words; empty if the units are Gaussian


def make_extras(
    groups: Sequence[tuple[int, int]],
    span: tuple[int, int],
    units: int,
    chains: int,
    pinned: int = 1,
    totals: Any = (),
) -> Extras:
    """With values of zero, and room for `pinned` rows of held values. The span may be empty."""
    values = empty_totals(chains, words_for(units))
    drawn, held = np.zeros((2, pinned, words_for(units) * WIDTH), np.float32)
    values[:], drawn[:, slice(*span)] = 0, 1
    others = ~pack_bits(drawn[:1])[0]
    ends = np.array(groups, np.int64).reshape(-1, 2)
    return Extras(ends, *span, values, drawn, held, others, np.array(totals, np.int64).ravel())


@inner
def add_reals(side: Side, other: Extras, chains: range) -> None:
    """Add to the chains' drives what the other side's run gives them."""
    tiles, units = range(len(side.tiles)), range(other.first, other.last)
    add_product(side.drive, chains, side.tiles, tiles, other.values, units)


@inner
def draw_extras(
    side: Side, extras: Extras, chains: range, betas: Array, key: int, time: int
) -> None:
    if len(extras.groups):
        draw_groups(extras.groups, side.base, side.drive, side.bits, chains, betas, key, time)
    start, stop = extras.first // WIDTH * WIDTH, -(-extras.last // WIDTH) * WIDTH
    for chain in chains if extras.last > extras.first else range(0):
        beta, own = betas[chain if len(betas) > 1 else 0], own_row(side.base, chain)
        row, drive, pins = extras.values[chain], side.drive[chain], own_row(extras.drawn, chain)
        for unit in range(start, stop, WIDTH):
            store(row, unit, load(side.base, own + unit) + beta * load(drive, unit))
            side.bits[chain, unit // WIDTH] &= extras.others[unit // WIDTH]
        if len(extras.totals):
            count_draws(row, _as_group(extras), extras.totals[chain], ~key, chain, time)
        else:
            add_noise(row[start:stop], ~key, chain, time)
        for unit in range(start, stop, WIDTH):
            new = load(row, unit) * load(extras.drawn, pins + unit)
            store(row, unit, new + load(extras.held, pins + unit))


@inner
def _as_group(extras: Extras) -> Array:
    group = np.empty((1, 2), np.int64)
    group[0, 0], group[0, 1] = extras.first, extras.last
    return group


@inner
def _gain(
    summed: Side, own: Extras, kept: Side, given: Extras, chain: int, old: float, new: float
) -> float:
    """What these units add to log f_new − log f_old. A Gaussian's normalizer is field² / 2."""
    base, drive = summed.base[chain % len(summed.base)], summed.drive[chain]
    tilt, slope, gain = kept.tilt[chain % len(kept.tilt)], 0.0, 0.0
    for unit in range(given.first // WIDTH * WIDTH, given.last, WIDTH):
        slope += lane_sum(load(tilt, unit) * load(given.values[chain], unit))
    if len(own.groups) or len(own.totals):
        groups, draws = (_as_group(own), own.totals[chain]) if len(own.totals) else (own.groups, 1)
        gain = draws * (
            log_normalizer(groups, base, drive, new) - log_normalizer(groups, base, drive, old)
        )
    for unit in range(own.first // WIDTH * WIDTH, 0 if len(own.totals) else own.last, WIDTH):
        rise = load(drive, unit) * load(own.drawn, unit)
        slope += lane_sum(rise * (load(base, unit) + (old + new) / 2 * rise))
    return (np.float64(new) - old) * slope + gain


@inner
def weigh_extras(
    summed: Side,
    kept: Side,
    extras: tuple[Extras, Extras],
    chains: range,
    old: Array,
    new: Array,
    total: Array,
) -> None:
    for chain in chains:
        at = chain if len(old) > 1 else 0
        total[chain] += _gain(summed, extras[0], kept, extras[1], chain, old[at], new[at])
