"""`binary_sweeps` for sides that also have a run of Gaussian units, or that count words.

All such values change in every sweep, so their part of the other side's drives is a dense product.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from pgmzoo.kernels.binary_sweeps import (
    REFRESH,
    Run,
    Side,
    catch_up,
    count_groups,
    draw_side,
    own_row,
    share,
    weigh,
)
from pgmzoo.kernels.compiler import Array, as_bool, as_int, inner, parallel
from pgmzoo.kernels.draws import add_noise, count_draws
from pgmzoo.kernels.lanes import WIDTH, lane_sum, load, store
from pgmzoo.kernels.one_hot import log_normalizer


class Reals(NamedTuple):
    """The units of a `Side` from `first` to `last`. Arrays are padded like its own."""

    first: int
    last: int
    values: Array  # (chains, units), and zero outside the run
    drawn: Array  # (rows, units): 1 for a unit of the run, unless it is pinned
    held: Array  # (rows, units): the values of those that are
    others: Array  # (words,): a bit for each unit outside the run
    totals: Array  # (chains,): their numbers of words; empty if the units are Gaussian


@inner
def _add_product(side: Side, reals: Reals, chains: range) -> None:
    """Four chains share each load of a row of weights."""
    drive, tiles, values, end = side.drive, side.tiles, reals.values, chains.stop - 1
    for tile in range(len(tiles)):
        for a in range(chains.start, chains.stop, 4):
            b, c, d = min(a + 1, end), min(a + 2, end), min(a + 3, end)
            at, step = tile * WIDTH, drive.shape[1]
            sum_a, sum_b = load(drive, at + a * step), load(drive, at + b * step)
            sum_c, sum_d = load(drive, at + c * step), load(drive, at + d * step)
            for unit in range(reals.first, reals.last):
                row, n = load(tiles, (tile * tiles.shape[1] + unit) * WIDTH), np.uint64(unit)
                sum_a, sum_b = sum_a + values[a, n] * row, sum_b + values[b, n] * row
                sum_c, sum_d = sum_c + values[c, n] * row, sum_d + values[d, n] * row
            store(drive, at + a * step, sum_a)
            store(drive, at + b * step, sum_b)
            store(drive, at + c * step, sum_c)
            store(drive, at + d * step, sum_d)


@inner
def _catch_up(side: Side, other: Side, reals: Reals, chains: range, refresh: bool) -> None:
    catch_up(side, other, chains, as_bool(refresh or reals.last > reals.first), None)
    if reals.last > reals.first:
        _add_product(side, reals, chains)


@inner
def _draw(side: Side, reals: Reals, chains: range, betas: Array, key: int, time: int) -> None:
    draw_side(side, chains, betas, key, time)
    start, stop = reals.first // WIDTH * WIDTH, -(-reals.last // WIDTH) * WIDTH
    for chain in chains if stop > start else range(0):
        beta, own = betas[chain if len(betas) > 1 else 0], own_row(side.base, chain)
        row, drive, pins = reals.values[chain], side.drive[chain], own_row(reals.drawn, chain)
        for unit in range(start, stop, WIDTH):
            store(row, unit, load(side.base, own + unit) + beta * load(drive, unit))
            side.bits[chain, unit // WIDTH] &= reals.others[unit // WIDTH]
        if len(reals.totals):
            count_draws(row, _as_group(reals), reals.totals[chain], ~key, chain, time)
        else:
            add_noise(row[start:stop], ~key, chain, time)
        for unit in range(start, stop, WIDTH):
            new = load(row, unit) * load(reals.drawn, pins + unit)
            store(row, unit, new + load(reals.held, pins + unit))


@inner
def _as_group(reals: Reals) -> Array:
    group = np.empty((1, 2), np.int64)
    group[0, 0], group[0, 1] = reals.first, reals.last
    return group


@inner
def _weigh_reals(
    summed: Side, own: Reals, kept: Side, given: Reals, chain: int, old: float, new: float
) -> float:
    """What these units add to log f_new − log f_old. A Gaussian's normalizer is field² / 2."""
    base, drive = summed.base[chain % len(summed.base)], summed.drive[chain]
    tilt, slope = kept.tilt[chain % len(kept.tilt)], 0.0
    for unit in range(given.first // WIDTH * WIDTH, given.last, WIDTH):
        slope += lane_sum(load(tilt, unit) * load(given.values[chain], unit))
    if len(own.totals):
        gain = log_normalizer(_as_group(own), base, drive, new)
        gain -= log_normalizer(_as_group(own), base, drive, old)
        return (np.float64(new) - old) * slope + own.totals[chain] * gain
    for unit in range(own.first // WIDTH * WIDTH, own.last, WIDTH):
        rise = load(drive, unit) * load(own.drawn, unit)
        slope += lane_sum(rise * (load(base, unit) + (old + new) / 2 * rise))
    return (np.float64(new) - old) * slope


@inner
def _run_group(summed: Side, own: Reals, kept: Side, given: Reals, run: Run, chains: range) -> None:
    for step in range(len(run.betas) - 1):
        time, old, new = run.clock + step, run.betas[step], run.betas[step + 1]
        refresh = time % REFRESH == REFRESH - 1
        _catch_up(summed, kept, given, chains, refresh)
        if len(run.log_weights):
            weigh(summed, kept, chains, old, new, run.log_weights)
            for chain in chains:
                at = chain if len(old) > 1 else 0
                gain = _weigh_reals(summed, own, kept, given, chain, old[at], new[at])
                run.log_weights[chain] += gain
        if run.move:
            _draw(summed, own, chains, new, run.key, 2 * time)
            _catch_up(kept, summed, own, chains, refresh)
            _draw(kept, given, chains, new, run.key, 2 * time + 1)


@parallel
def _run_groups(summed: Any, own: Any, kept: Any, given: Any, run: Any, groups: int) -> None:
    for group in prange(groups):
        chains = share(len(Side(*kept).bits), as_int(group), groups)
        _run_group(Side(*summed), Reals(*own), Side(*kept), Reals(*given), Run(*run), chains)


def run_real_sweeps(summed: Side, own: Reals, kept: Side, given: Reals, run: Run) -> None:
    """`run_sweeps`, with `own` among the summed units and `given` among the kept ones."""
    groups = count_groups(len(kept.bits))
    _run_groups(tuple(summed), tuple(own), tuple(kept), tuple(given), tuple(run), groups)
