"""Matrix products whose left factor is bits, as sums of the right factor's rows.

The right factor is cut into tiles of 64 columns. A band of a tile stays in the first-level cache
while every sum takes its rows from it, and each sum stays in registers.
"""

import numpy as np
from numba import prange

from pgmzoo.kernels.bits import words_for
from pgmzoo.kernels.compiler import Array, aligned, as_int, inner, parallel, use_threads
from pgmzoo.kernels.lanes import WIDTH, load, lowest_bit, prefetch, store

_BAND = 2  # Words of 64 rows: 32 kB of a tile.
_SIGNS = np.array([-1, 1], np.float32)
_ZEROS = np.zeros(WIDTH, np.float32)
_NO_BITS = np.zeros((0, 0), np.int64)


def empty_totals(sums: int, tiles: int) -> Array:
    """Room for `add_rows`, with a spare cache line that keeps rows out of each other's sets."""
    return aligned(sums, tiles * WIDTH + 16)


@inner
def add_rows(totals: Array, tiles: Array, chosen: Array, on: Array, first: int, last: int) -> None:
    """In tiles `first` to `last`, add each chosen row that is `on` and subtract the others."""
    height, words = tiles.shape[1], chosen.shape[1]
    # With many sums nearly every row is wanted, so each sum fetches its share of the next band.
    lines = -(-_BAND * WIDTH * 4 // len(chosen)) if len(chosen) >= 16 else 0
    for tile in range(first, last):
        for band in range(0, words, _BAND):
            following = (tile * height + min((band + _BAND) * WIDTH, height)) * WIDTH
            for n in range(len(chosen)):
                for line in range(n * lines, (n + 1) * lines):
                    prefetch(tiles, following + 16 * line)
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


@inner
def _copy_tile(matrix: Array, transposed: bool, first: int, tile: Array) -> None:
    """Fill a tile with the columns from `first` on, and with zeros past the last."""
    width = min(WIDTH, matrix.shape[0 if transposed else 1] - first)
    for row in range(len(tile)):
        if width < WIDTH:
            store(tile, row * WIDTH, load(_ZEROS, 0))
        if transposed:
            for offset in range(width):
                tile[row, offset] = matrix[np.uint64(first + offset), row]
        elif width < WIDTH:
            for offset in range(width):
                tile[row, offset] = matrix[row, np.uint64(first + offset)]
        else:
            store(tile, row * WIDTH, load(matrix, row * matrix.shape[1] + first))


@parallel
def _cut_and_sum(matrix: Array, transposed: bool, tiles: Array, bits: Array, totals: Array) -> None:
    for index in prange(len(tiles)):
        tile = as_int(index)
        _copy_tile(matrix, transposed, tile * WIDTH, tiles[tile])
        for n in range(len(bits)):
            store(totals, n * totals.shape[1] + tile * WIDTH, load(_ZEROS, 0))
        add_rows(totals, tiles, bits, bits, tile, tile + 1)


def _multiply(bits: Array, matrix: Array) -> tuple[Array, Array]:
    tiles = aligned(words_for(matrix.shape[1]), len(matrix), WIDTH)
    totals = empty_totals(len(bits), len(tiles))
    transposed = not matrix.flags.c_contiguous
    use_threads()
    _cut_and_sum(
        np.ascontiguousarray(matrix.T) if transposed else matrix, transposed, tiles, bits, totals
    )
    return tiles, totals


def cut_tiles(matrix: Array) -> Array:
    """A float32 (rows, columns) matrix as (tiles, rows, 64), padded with zeros."""
    return _multiply(_NO_BITS, matrix)[0]


def join_tiles(tiles: Array, matrix: Array) -> None:
    """Write tiles back into the matrix that they were cut from."""
    for index, tile in enumerate(tiles):
        columns = matrix[:, index * WIDTH : (index + 1) * WIDTH]
        columns[:] = tile[:, : columns.shape[1]]


def bit_product(bits: Array, matrix: Array) -> Array:
    """Packed rows times a float32 matrix, in time proportional to the bits that are set."""
    return _multiply(bits, matrix)[1][:, : matrix.shape[1]]
