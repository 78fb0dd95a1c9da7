"""One of the two sides of a machine: its drives, its draws and its part of an AIS weight.

A unit's field at inverse temperature β is `base + β × drive`, where `drive` is its bias less
`base`, plus the weights of the other side's active units. Few units flip in a sweep, so each chain
keeps its drives and adds only the rows of the units that did.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pgmzoo.kernels.bits import words_for
from pgmzoo.kernels.compiler import Array, as_int, inlined, inner
from pgmzoo.kernels.lanes import (
    WIDTH,
    Lanes,
    count_bits,
    lane_sum,
    larger,
    load,
    lowest_bit,
    positive_bits,
    store,
)
from pgmzoo.kernels.logistic import WORDS_PER_LOG, log_product, odds_against
from pgmzoo.kernels.philox import fill_random
from pgmzoo.kernels.row_sums import add_rows, cut_tiles, empty_totals
from pgmzoo.kernels.threads import spread

NEVER_ON = -100.0  # The field of the padding that fills a side's last word.


class Side(NamedTuple):
    """One side's parameters and its state in every chain, padded to whole words of 64 units."""

    tiles: Array  # The weights from the other side.
    base: Array  # (rows, units): the field at β = 0; chain n has row n modulo their number
    tilt: Array  # (rows, units): the bias less `base`
    drive: Array  # (chains, units)
    bits: Array  # (chains, words): the units' states
    seen: Array  # (chains, other side's words): the states that `drive` reflects
    alone: Array  # (units,): 1 for an independent bit, and 0 for padding and for `Extras`
    has_bits: bool  # Whether there is any.


def make_side(
    weight: Array, bias: Array, base: Array, bits: Array, extra: Sequence[tuple[int, int]] = ()
) -> Side:
    """`weight` is (other side's units, units); `bits` is the packed state, and is changed.

    The units in the spans `extra` are not independent bits.
    """
    (chains, words), (rows, units) = bits.shape, (rise := np.atleast_2d(bias - base)).shape
    padded_base = np.full((rows, words * WIDTH), NEVER_ON, np.float32)
    tilt = np.zeros((rows, words * WIDTH), np.float32)
    padded_base[:, :units], tilt[:, :units] = base, rise
    # With nothing seen yet, the first sum of each drive starts afresh.
    seen = np.zeros((chains, words_for(len(weight))), np.int64)
    drive, layout = empty_totals(chains, words), _find_bits(units, tuple(extra))
    return Side(cut_tiles(weight), padded_base, tilt, drive, bits, seen, *layout)


@lru_cache(maxsize=32)
def _find_bits(units: int, extra: tuple[tuple[int, int], ...]) -> tuple[Array, bool]:
    alone = np.zeros(words_for(units) * WIDTH, np.float32)
    alone[:units] = 1
    for first, end in extra:
        alone[first:end] = 0
    return alone, bool(alone.any())


@inlined
def own_row(rows: Array, chain: int) -> int:
    """Where a chain's row of `base` or `tilt` begins."""
    return chain % len(rows) * rows.shape[1] if len(rows) > 1 else 0


@inner
def _find_flips(side: Side, other: Side, chains: range, refresh: bool) -> Array:
    """The other side's units whose rows these chains' drives must gain or lose."""
    bits, seen, drive, tilt = other.bits, side.seen, side.drive, side.tilt
    flips = np.empty((len(chains), bits.shape[1]), np.int64)
    for n, chain in enumerate(chains):
        flipped = active = 0
        for word in range(bits.shape[1]):
            flipped += count_bits(bits[chain, word] ^ seen[chain, word])
            active += count_bits(bits[chain, word])
        anew = refresh or active <= flipped
        for word in range(bits.shape[1]):
            flips[n, word] = bits[chain, word] ^ (0 if anew else seen[chain, word])
            seen[chain, word] = bits[chain, word]
        if anew:
            own = own_row(tilt, chain)
            for unit in range(0, tilt.shape[1], WIDTH):
                store(drive, chain * drive.shape[1] + unit, load(tilt, own + unit))
    return flips


@inlined
def draw_word(
    field: Lanes, noise: Array, unit: int, spare: Array, key: int, stream: int, time: int
) -> int:
    """64 bits with these logits, from the random uint16 at `unit` of a stream's `noise`."""
    odds = odds_against(field)
    # Testing for the less likely state keeps rare events right in both directions. The first 16
    # bits of a uniform nearly always decide; if not, 32 more are drawn.
    margin = 2.0**16 * odds / (1 + odds) - load(noise, unit)
    unlikely = positive_bits(margin - 1)
    if unlikely != positive_bits(margin):
        fill_random(spare, key, noise.size + unit, stream, time)
        more = spare.view(np.uint16)
        rest = load(more, 0) + (load(more, WIDTH) + 0.5) * 2.0**-16
        unlikely = positive_bits(margin * 2.0**16 - rest)
    return positive_bits(field) ^ unlikely


@inner
def draw(
    base: Array, drive: Array, bits: Array, chains: range, betas: Array, key: int, time: int
) -> None:
    """Turn each unit on with probability sigmoid(field)."""
    units = base.shape[1]
    pairs, spare = np.empty((2, units // 8), np.uint64), np.empty((2, WIDTH // 4), np.uint64)
    noise = pairs.view(np.uint16)
    for chain in chains:
        beta, own = betas[chain if len(betas) > 1 else 0], own_row(base, chain)
        fill_random(pairs, key, as_int(0), chain, time)
        for word in range(bits.shape[1]):
            unit = word * WIDTH
            field = load(base, own + unit) + beta * load(drive, chain * drive.shape[1] + unit)
            bits[chain, word] = draw_word(field, noise, unit, spare, key, chain, time)


@inner
def weigh(summed: Side, kept: Side, chains: range, old: Array, new: Array, total: Array) -> None:
    """Add log f_new(kept) − log f_old(kept) to `total`, with the other side summed out."""
    base, drive, bits, tilt = summed.base, summed.drive, kept.bits, kept.tilt
    words = len(summed.tiles)
    spilled = np.empty(WIDTH, np.float32)
    for chain in chains:
        column = chain if len(old) > 1 else 0
        before, after = old[column], new[column]
        tilted, own_tilt, own = 0.0, tilt[chain % len(tilt)], own_row(base, chain)
        for word in range(bits.shape[1]):
            active = bits[chain, word]
            while active:
                tilted += own_tilt[word * WIDTH + lowest_bit(active)]
                active &= active - 1
        total[chain] += (np.float64(after) - before) * tilted
        # softplus(x) = max(x, 0) + log(1 + exp(−|x|)), and one logarithm serves many units.
        for first in range(0, words, WORDS_PER_LOG):
            gains = load(base, 0) * 0
            ratios = gains + 1
            for unit in range(first * WIDTH, min(first + WORDS_PER_LOG, words) * WIDTH, WIDTH):
                start, slope = load(base, own + unit), load(drive, chain * drive.shape[1] + unit)
                x, y = start + before * slope, start + after * slope
                alone = load(summed.alone, unit)
                gains = gains + alone * (larger(y, 0) - larger(x, 0))
                ratios = ratios * ((1 + alone * odds_against(y)) / (1 + alone * odds_against(x)))
            total[chain] += lane_sum(gains) + log_product(ratios, spilled)


@inner
def catch_up(side: Side, other: Side, chains: range, refresh: bool, helpers: int | None) -> None:
    """Bring these chains' drives up to date, on this thread or on so many `helpers`."""
    flips = _find_flips(side, other, chains, refresh)
    drive, on = side.drive[chains.start : chains.stop], other.bits[chains.start : chains.stop]
    if helpers is not None:  # Numba settles this while compiling, and skips the unused branch.
        spread(add_rows, range(len(side.tiles)), helpers, (drive, side.tiles, flips, on))
    else:
        add_rows(range(len(side.tiles)), drive, side.tiles, flips, on)
