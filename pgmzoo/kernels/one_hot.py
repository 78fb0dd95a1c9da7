"""Groups of units of which exactly one is on, among the independent bits of a side."""

import numpy as np

from pgmzoo.kernels.compiler import Array, inner
from pgmzoo.kernels.lanes import WIDTH
from pgmzoo.kernels.philox import fill_random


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
    pairs, odds = np.empty((2, (len(groups) + 1) // 2), np.uint64), np.empty(base.shape[1])
    noise = pairs.ravel()
    for chain in chains:
        beta, row = betas[chain if len(betas) > 1 else 0], chain % len(base)
        fill_random(pairs, key, 3 * base.shape[1], chain, time)  # Past the bits' own counters.
        for group in range(len(groups)):
            first, end = groups[group, 0], groups[group, 1]
            peak, total = -np.inf, 0.0
            for unit in range(first, end):
                odds[unit] = base[row, unit] + beta * drive[chain, unit]
                peak = max(peak, odds[unit])
                bits[chain, unit // WIDTH] &= ~(1 << unit % WIDTH)
            for unit in range(first, end):
                total += np.exp(odds[unit] - peak)
                odds[unit] = total
            point, unit = (noise[group] >> np.uint64(11)) * 2.0**-53 * total, first
            while unit < end - 1 and odds[unit] <= point:
                unit += 1
            bits[chain, unit // WIDTH] |= 1 << unit % WIDTH


@inner
def correction(groups: Array, base: Array, drive: Array, beta: float) -> float:
    """The groups' log-normalizer, less what it would be if their units were independent."""
    total = 0.0
    for group in range(len(groups)):
        together = -np.inf
        for unit in range(groups[group, 0], groups[group, 1]):
            field = base[unit] + np.float64(beta) * drive[unit]
            together = np.logaddexp(together, field)
            total -= np.logaddexp(0.0, field)
        total += together
    return total
