"""Colouring a graph, so that units of one colour can be updated at once."""

import numpy as np

from pgmzoo.kernels.compiler import Array, serial


@serial
def colour_greedily(starts: Array, neighbours: Array) -> Array:
    """Each unit's colour: the lowest that none of its earlier neighbours has."""
    units = len(starts) - 1
    colours, barred_for = np.zeros(units, np.int64), np.full(units + 1, -1)
    for unit in range(units):
        for other in neighbours[starts[unit] : starts[unit + 1]]:
            if other < unit:
                barred_for[colours[other]] = unit
        while barred_for[colours[unit]] == unit:
            colours[unit] += 1
    return colours
