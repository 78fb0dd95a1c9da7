"""Rows of zeros and ones as words of 64 bits, the first unit lowest."""

import numpy as np

from pgmzoo.kernels.compiler import Array, serial
from pgmzoo.kernels.lanes import WIDTH


def words_for(units: int) -> int:
    return -(-units // WIDTH)


def pack_bits(rows: Array) -> Array:
    """(n, units) as (n, words), with a bit set for every entry that is not zero."""
    if rows.flags.f_contiguous and not rows.flags.c_contiguous:
        words = np.zeros((words_for(rows.shape[1]), len(rows)), np.int64)
        _pack_columns(rows.T, words)
        return np.ascontiguousarray(words.T)
    octets = np.zeros((len(rows), 8 * words_for(rows.shape[1])), np.uint8)
    packed = np.packbits(rows != 0, axis=1, bitorder="little")
    octets[:, : packed.shape[1]] = packed
    return octets.view(np.int64)


def unpack_bits(bits: Array, units: int) -> Array:
    octets = bits.view(np.uint8)
    return np.unpackbits(octets, axis=1, count=units, bitorder="little").astype(np.float32)


@serial
def _pack_columns(columns: Array, words: Array) -> None:
    for unit in range(len(columns)):
        word, bit = unit // WIDTH, np.int64(1) << (unit % WIDTH)
        for n in range(columns.shape[1]):
            words[word, n] |= bit if columns[unit, n] != 0 else 0


@serial
def count_ones(values: Array) -> int:
    """How many of the values are 1, or −1 if any is neither 0 nor 1."""
    ones = zeros = 0
    for index in range(len(values)):
        ones += values[index] == 1
        zeros += values[index] == 0
    return ones if ones + zeros == len(values) else -1
