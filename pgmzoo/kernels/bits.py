"""Rows of zeros and ones as words of 64 bits, the first unit lowest."""

import numpy as np

from pgmzoo.kernels.compiler import Array, serial
from pgmzoo.kernels.lanes import WIDTH, load, lowest_bit, positive_bits


def words_for(units: int) -> int:
    return -(-units // WIDTH)


def pack_bits(rows: Array) -> Array:
    """Float32 (n, units) as (n, words), with a bit set for every positive entry."""
    shape = len(rows), words_for(rows.shape[1])
    if rows.flags.f_contiguous:
        words = np.zeros(shape[::-1], np.int64)
        _pack_columns(rows.T, words)
        return words.T.copy()
    words = np.zeros(shape, np.int64)
    _pack_rows(np.ascontiguousarray(rows), words)
    return words


def unpack_bits(bits: Array, units: int, first: int = 0) -> Array:
    """As float32, from unit `first` on."""
    octets = np.unpackbits(bits.view(np.uint8), axis=1, count=units, bitorder="little")
    return octets[:, first:].astype(np.float32)


@serial
def _pack_rows(rows: Array, words: Array) -> None:
    units = rows.shape[1]
    whole = units // WIDTH
    for n in range(len(rows)):
        for word in range(whole):
            words[n, word] = positive_bits(load(rows, n * units + word * WIDTH))
        for bit in range(units - whole * WIDTH):
            words[n, whole] |= np.int64(rows[n, whole * WIDTH + bit] > 0) << bit


@serial
def _pack_columns(columns: Array, words: Array) -> None:
    for unit in range(len(columns)):
        word, bit = unit // WIDTH, np.int64(1) << (unit % WIDTH)
        for n in range(columns.shape[1]):
            words[word, n] |= bit if columns[unit, n] > 0 else 0


@serial
def count_ones(values: Array) -> int:
    """How many of the values are 1, or −1 if any is neither 0 nor 1."""
    ones = others = 0
    for index in range(len(values)):
        ones += values[index] == 1
        others += values[index] != 0
    return ones if ones == others else -1


@serial
def transpose_bits(bits: Array, kept: Array, units: int) -> Array:
    """For each unit, the `kept` rows that have it on; and last, all the `kept` rows."""
    columns = np.zeros((units + 1, (len(bits) + WIDTH - 1) // WIDTH), np.int64)
    for row in range(len(bits)):
        if kept[row]:
            place, mark = row // WIDTH, 1 << (row % WIDTH)
            columns[units, place] |= mark
            for word in range(bits.shape[1]):
                active = bits[row, word]
                while active:
                    columns[word * WIDTH + lowest_bit(active), place] |= mark
                    active &= active - 1
    return columns
