"""Groups of units of which exactly one is on, among the independent bits of a side."""

import numpy as np

from pgmzoo.kernels.compiler import Array, inner
from pgmzoo.kernels.lanes import WIDTH, load, magnitude, positive_bits, store
from pgmzoo.kernels.logistic import exponential
from pgmzoo.kernels.philox import fill_random

_MILD = np.float32(32)  # Fields within this of zero can share one shift without underflow.


@inner
def find_odds(groups: Array, base: Array, drive: Array, beta: float, odds: Array) -> float:
    """Fill `odds` with exp(field − its group's shift), and return the sum of the shifts."""
    begin, end = groups[0, 0] // WIDTH * WIDTH, groups[-1, 1]
    extreme = False
    for unit in range(begin, end, WIDTH):
        field = load(base, unit) + beta * load(drive, unit)
        store(odds, unit, field - _MILD)
        inside = -1 if unit + WIDTH <= end else (1 << end - unit) - 1
        extreme |= (positive_bits(magnitude(field) - _MILD) & inside) != 0
    shifts = float(_MILD) * len(groups)
    for group in range(len(groups) if extreme else 0):
        own = odds[groups[group, 0] : groups[group, 1]]
        peak = own[0]
        for level in range(len(own)):
            peak = max(peak, own[level])
        for level in range(len(own)):
            own[level] -= peak
        shifts += peak
    for unit in range(begin, end, WIDTH):
        store(odds, unit, exponential(magnitude(load(odds, unit)) * -1))
    return shifts


@inner
def draw_groups(
    groups: Array,
    base: Array,
    drive: Array,
    bits: Array,
    chains: range,
    betas: Array,
    key: int,
    time: int,
) -> None:
    """Redraw each group by the softmax of its fields."""
    pairs = np.empty((2, (len(groups) + 1) // 2), np.uint64)
    noise, odds, edges = pairs.ravel(), np.empty(base.shape[1], np.float32), np.empty(base.shape[1])
    others = np.full(bits.shape[1], -1)
    for group in range(len(groups)):
        for unit in range(groups[group, 0], groups[group, 1]):
            others[unit >> 6] &= ~(1 << (unit & 63))
    for chain in chains:
        beta = betas[chain if len(betas) > 1 else 0]
        fill_random(pairs, key, 3 * base.shape[1], chain, time)  # Past the bits' own counters.
        find_odds(groups, base[chain % len(base)], drive[chain], beta, odds)
        for word in range(len(others)):
            bits[chain, word] &= others[word]
        for group in range(len(groups)):
            first, levels, total = groups[group, 0], groups[group, 1] - groups[group, 0], 0.0
            for level in range(levels):
                total += odds[np.uint64(first + level)]
                edges[level] = total
            point, unit = (noise[group] >> np.uint64(11)) * 2.0**-53 * total, first
            for level in range(levels - 1):
                unit += edges[level] <= point
            bits[chain, unit >> 6] |= 1 << (unit & 63)


@inner
def log_normalizer(groups: Array, base: Array, drive: Array, beta: float) -> float:
    odds = np.empty(len(base), np.float32)
    total = find_odds(groups, base, drive, beta, odds)
    for group in range(len(groups)):
        together = 0.0
        for unit in range(groups[group, 0], groups[group, 1]):
            together += odds[np.uint64(unit)]
        total += np.log(together)
    return total
