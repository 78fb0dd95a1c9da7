"""Matrix products whose left factor is bits, as sums of the right factor's rows.

The right factor is cut into tiles of 64 columns. A band of a tile stays in the first-level cache
while every sum takes its rows from it, and each sum stays in registers.
"""

import numpy as np
from numba import prange

from pgmzoo.kernels.bits import words_for
from pgmzoo.kernels.compiler import Array, aligned, inlined, inner, parallel, use_threads
from pgmzoo.kernels.lanes import WIDTH, load, lowest_bit, store

_BAND = 2  # Words of 64 rows: 32 kB of a tile.
_SIGNS = np.array([-1, 1], np.float32)
_ZEROS = np.zeros(WIDTH, np.float32)


def empty_totals(sums: int, tiles: int) -> Array:
    """Room for `add_rows`, with a spare cache line that keeps rows out of each other's sets."""
    return aligned(sums, tiles * WIDTH + 16)


@inner
def add_rows(totals: Array, tiles: Array, chosen: Array, on: Array, first: int, last: int) -> None:
    """In tiles `first` to `last`, add each chosen row that is `on` and subtract the others."""
    height, words = tiles.shape[1], chosen.shape[1]
    for tile in range(first, last):
        for band in range(0, words, _BAND):
            for n in range(len(chosen)):
                place = n * totals.shape[1] + tile * WIDTH
                total = load(totals, place)
                for word in range(band, min(band + _BAND, words)):
                    left, signs = chosen[n, word], on[n, word]
                    while left:
                        bit = lowest_bit(left)
                        left &= left - 1
                        row = load(tiles, (tile * height + word * WIDTH + bit) * WIDTH)
                        total = total + _SIGNS[(signs >> bit) & 1] * row
                store(totals, place, total)


@inlined
def _copy_columns(matrix: Array, tile: Array, first: int, width: int, transposed: bool) -> None:
    for row in range(len(tile)):
        for offset in range(width):
            column = np.uint64(first + offset)
            tile[row, offset] = matrix[column, row] if transposed else matrix[row, column]


@parallel
def _cut(matrix: Array, tiles: Array, columns: int, transposed: bool) -> None:
    for tile in prange(len(tiles)):
        first = np.int64(tile) * WIDTH
        _copy_columns(matrix, tiles[tile], first, min(WIDTH, columns - first), transposed)


def cut_tiles(matrix: Array) -> Array:
    """A float32 (rows, columns) matrix as (tiles, rows, 64), padded with zeros."""
    rows, columns = matrix.shape
    tiles = aligned(words_for(columns), rows, WIDTH)
    tiles[-1:] = 0
    transposed = not matrix.flags.c_contiguous
    use_threads()
    _cut(np.ascontiguousarray(matrix.T) if transposed else matrix, tiles, columns, transposed)
    return tiles


@parallel
def _sum_rows(totals: Array, tiles: Array, bits: Array) -> None:
    for index in prange(len(tiles)):
        tile = np.int64(index)
        for n in range(len(bits)):
            store(totals, n * totals.shape[1] + tile * WIDTH, load(_ZEROS, 0))
        add_rows(totals, tiles, bits, bits, tile, tile + 1)


def bit_product(bits: Array, matrix: Array) -> Array:
    """Packed rows times a matrix, in time proportional to the bits that are set."""
    tiles = cut_tiles(matrix)
    totals = empty_totals(len(bits), len(tiles))
    _sum_rows(totals, tiles, bits)
    return totals[:, : matrix.shape[1]]
