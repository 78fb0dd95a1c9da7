"""What kind of numbers an array holds, in one pass."""

from typing import NamedTuple

import numpy as np

from pgmzoo.kernels.compiler import Array, inner
from pgmzoo.kernels.lanes import (
    WIDTH,
    count_bits,
    from_bits,
    lane_sum,
    load_some,
    magnitude,
    nearest_whole,
    positive_bits,
)
from pgmzoo.kernels.threads import parallel, spread, threads_for

_PART = 2**14


class Kinds(NamedTuple):
    """What all the values are. NaN and infinity are none of these."""

    bits: bool
    spins: bool
    unsigned: bool
    whole: bool
    positives: int  # How many are above zero.


@inner
def _measure(parts: range, values: Array, found: Array) -> None:
    """Each of the first four sums is zero only if all values are of its kind."""
    for part in parts:
        end, positives = min((part + 1) * _PART, len(values)), 0
        bits = spins = signs = fractions = from_bits(0)
        for first in range(part * _PART, end, WIDTH):
            value = load_some(values, first, end - first, values[0])  # Padding like the rest.
            size = magnitude(value)
            bits, spins = bits + magnitude(value * (value - 1)), spins + magnitude(size - 1)
            signs = signs + (size - value)
            fractions = fractions + magnitude(value - nearest_whole(value))
            positives += count_bits(positive_bits(load_some(values, first, end - first, 0)))
        found[part, 0], found[part, 1] = lane_sum(bits), lane_sum(spins)
        found[part, 2], found[part, 3] = lane_sum(signs), lane_sum(fractions)
        found[part, 4] = positives


@parallel
def _inspect(values: Array, threads: int) -> tuple[bool, bool, bool, bool, int]:
    found = np.empty((-(-len(values) // _PART), 5), np.float64)
    spread(_measure, range(len(found)), threads, (values, found))
    sums = found[0]
    for part in range(1, len(found)):
        for kind in range(5):
            sums[kind] += found[part, kind]
    return sums[0] == 0, sums[1] == 0, sums[2] == 0, sums[3] == 0, int(sums[4])


def inspect(values: Array) -> Kinds:
    """Of at least one float32."""
    return Kinds(*_inspect(values.ravel("K"), threads_for(2 * values.size)))
