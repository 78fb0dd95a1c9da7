"""Rows of zeros and ones as words of 64 bits, the first unit lowest."""

import numpy as np

from pgmzoo.kernels.compiler import Array, inner, serial
from pgmzoo.kernels.lanes import WIDTH, load_some, positive_bits
from pgmzoo.kernels.threads import parallel, spread, threads_for

# The lower 32 bits of a word, the lower 16 of each 32, and so on.
_HALVES = np.array([(2**64 - 1) // (2 ** (32 >> level) + 1) for level in range(6)], np.uint64)


def words_for(units: int) -> int:
    return -(-units // WIDTH)


def pack_bits(rows: Array) -> Array:
    """Float32 (n, units) as (n, words), with a bit set for every positive entry."""
    shape = len(rows), words_for(rows.shape[1])
    if rows.flags.f_contiguous:
        words = np.zeros(shape[::-1], np.int64)
        _pack_columns(rows.T, words)
        return words.T.copy()
    words = np.empty(shape, np.int64)
    _pack_rows(np.ascontiguousarray(rows), words, threads_for(rows.size))
    return words


def unpack_bits(bits: Array, units: int, first: int = 0) -> Array:
    """As float32, from unit `first` on."""
    octets = np.unpackbits(bits.view(np.uint8), axis=1, count=units, bitorder="little")
    return octets[:, first:].astype(np.float32)


@inner
def _pack_part(part: range, rows: Array, words: Array) -> None:
    units = rows.shape[1]
    for n in part:
        for word in range(words.shape[1]):
            values = load_some(rows, n * units + word * WIDTH, units - word * WIDTH, 0)
            words[n, word] = positive_bits(values)


@parallel
def _pack_rows(rows: Array, words: Array, threads: int) -> None:
    spread(_pack_part, range(len(rows)), threads, (rows, words))


@serial
def _pack_columns(columns: Array, words: Array) -> None:
    for unit in range(len(columns)):
        word, bit = unit // WIDTH, np.int64(1) << (unit % WIDTH)
        for n in range(columns.shape[1]):
            words[word, n] |= bit if columns[unit, n] > 0 else 0


@inner
def transpose_word(bits: Array, word: int, columns: Array) -> None:
    """Give each of a word's 64 units its row of `columns`: the rows that have the unit on."""
    square = np.empty(WIDTH, np.uint64)
    for place in range(columns.shape[1]):
        for n in range(WIDTH):
            square[n] = bits[place * WIDTH + n, word] if place * WIDTH + n < len(bits) else 0
        for level in range(len(_HALVES)):  # Swap the off-diagonal halves, their halves, and so on.
            span, mask = np.uint64(32 >> level), _HALVES[level]
            for pair in range(WIDTH // 2):
                upper = np.uint64(pair + (pair & -(32 >> level)))
                swapped = ((square[upper] >> span) ^ square[upper + span]) & mask
                square[upper] ^= swapped << span
                square[upper + span] ^= swapped
        for n in range(WIDTH):
            columns[word * WIDTH + n, place] = square[n]


@serial
def transpose_bits(bits: Array, kept: Array, units: int) -> Array:
    """For each unit, the rows that have it on, of those in the packed `kept`; and last, `kept`."""
    columns = np.empty((bits.shape[1] * WIDTH + 1, len(kept)), np.int64)
    for word in range(bits.shape[1]):
        transpose_word(bits, word, columns)
    for unit in range(units + 1):
        for place in range(len(kept)):
            columns[unit, place] = kept[place] & (columns[unit, place] if unit < units else -1)
    return columns[: units + 1]
