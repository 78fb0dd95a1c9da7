"""`ContrastiveLearner.step` for two-valued units that are all visible.

Each unit's rows are a string of bits, so an edge's statistic is a count of the bits that two share.
"""

from typing import NamedTuple

import numpy as np

from pgmzoo.kernels.bits import transpose_word
from pgmzoo.kernels.compiler import Array, inlined, inner, serial
from pgmzoo.kernels.lanes import WIDTH, count_bits


class Machine(NamedTuple):
    """Its units are `low` or 1. In packed rows, unit i is the bit `places[i]`."""

    first: Array
    second: Array
    weights: Array
    bias: Array
    centres: Array
    places: Array
    low: float


@inner
def _by_unit(bits: Array) -> Array:
    columns = np.empty((bits.shape[1] * WIDTH, -(-len(bits) // WIDTH)), np.int64)
    for word in range(bits.shape[1]):
        transpose_word(bits, word, columns)
    return columns


@inlined
def _both_on(columns: Array, a: int, b: int) -> int:
    count = 0
    for word in range(columns.shape[1]):
        count += count_bits(columns[np.uint64(a), word] & columns[np.uint64(b), word])
    return count


@serial
def update(
    machine: Machine, batch: Array, chains: Array, centre_rate: float, rate: float, decay: float
) -> None:
    """From packed rows of the data and of the model."""
    first, second, weights, bias, centres, places, low = machine
    data, model, gap = _by_unit(batch), _by_unit(chains), 1 - low
    per_row, per_chain = 1 / len(batch), 1 / len(chains)
    slopes, pulls = np.empty(len(bias)), np.zeros(len(bias))
    for unit, place in enumerate(places):
        activity = _both_on(data, place, place) * per_row
        slopes[unit] = gap * (activity - _both_on(model, place, place) * per_chain)
        centres[unit] += centre_rate * (low + gap * activity - centres[unit])
    for edge in range(len(weights)):
        i, j = np.uint64(first[edge]), np.uint64(second[edge])
        a, b = places[i], places[j]
        slope = gap * gap * (_both_on(data, a, b) * per_row - _both_on(model, a, b) * per_chain)
        slope += (low - centres[i]) * slopes[j] + slopes[i] * (low - centres[j])
        slope -= decay * weights[edge]
        weights[edge] += rate * slope
        pulls[i] += slope * centres[j]
        pulls[j] += slope * centres[i]
    for unit in range(len(bias)):
        bias[unit] += rate * (slopes[unit] - pulls[unit])


@serial
def rewire(machine: Machine, numbers: Array, wired: Array, fields: Array) -> None:
    """Give the sweeps the machine in terms of bits: the edges `numbers`, from 1, and the biases."""
    first, second, weights, bias, _, places, low = machine
    gap, others = np.float32(1 - low), np.zeros(len(bias))
    for entry, number in enumerate(numbers):
        wired[entry] = gap * gap * weights[np.uint64(number - 1)] if number else 0
    for edge in range(len(weights) if low else 0):
        others[np.uint64(first[edge])] += weights[edge]
        others[np.uint64(second[edge])] += weights[edge]
    for i, place in enumerate(places):
        fields[place] = gap * (bias[i] + low * others[i])
