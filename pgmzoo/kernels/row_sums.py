"""Matrix products as sums of the right factor's rows, which skip the zeros of a sparse left one.

The right factor is cut into tiles of 64 columns. A band of a tile stays in the first-level cache
while every sum takes its rows from it, and each sum stays in registers.
"""

from typing import Any, NamedTuple

import numpy as np

from pgmzoo.kernels.bits import words_for
from pgmzoo.kernels.compiler import Array, aligned, as_int, inlined, inner
from pgmzoo.kernels.lanes import (
    WIDTH,
    count_bits,
    from_bits,
    load,
    load_some,
    lowest_bit,
    prefetch,
    store,
    store_some,
    with_sign,
)
from pgmzoo.kernels.threads import parallel, spread, threads_for

_BAND = 2  # Words of 64 rows: 32 kB of a tile.
_CACHED = 2**20  # Weights; more than these come from memory, and are fetched ahead.
_SIGNS = np.array([-0.0, 0.0], np.float32)
_NONE = np.zeros(0, np.float32)
_SUMS = 256  # That share one pass over a tile.


def empty_totals(sums: int, tiles: int) -> Array:
    """Room for `add_rows`, with a spare cache line that keeps rows out of each other's sets."""
    return aligned(sums, tiles * WIDTH + 16)


@inlined
def _plan(tiles: Array, chosen: Array) -> tuple[int, int]:
    """The words in a band, and how many cache lines of the next band each sum fetches."""
    if tiles.size > _CACHED and len(chosen) >= 16:  # With many sums nearly every row is wanted.
        return _BAND, -(-_BAND * WIDTH * 4 // len(chosen))
    looked, rows = min(len(chosen), 4), 0
    for n in range(looked):
        for word in range(chosen.shape[1]):
            rows += count_bits(chosen[n, word])
    # Each band loads and stores every sum, which a few rows do not repay.
    return max(_BAND, 40 * looked * chosen.shape[1] // max(rows, 1)), 0


@inner
def add_rows(wanted: range, totals: Array, tiles: Array, chosen: Array, on: Array) -> None:
    """In the `wanted` tiles, add each chosen row that is `on` and subtract the others."""
    height, words = tiles.shape[1], chosen.shape[1]
    span, lines = _plan(tiles, chosen)
    for tile in wanted:
        for band in range(0, words, span):
            following = (tile * height + min((band + span) * WIDTH, height)) * WIDTH
            for n in range(len(chosen)):
                for line in range(n * lines, (n + 1) * lines):
                    prefetch(tiles, following + 16 * line)
                place = n * totals.shape[1] + tile * WIDTH
                total = load(totals, place)
                for word in range(band, min(band + span, words)):
                    left, signs = chosen[n, word], on[n, word]
                    while left:
                        bit = lowest_bit(left)
                        left &= left - 1
                        row = load(tiles, (tile * height + word * WIDTH + bit) * WIDTH)
                        total = total + with_sign(row, _SIGNS[(signs >> bit) & 1])
                store(totals, place, total)


@inner
def _add_multiples(totals: Array, tile: Array, chosen: Array, values: Array) -> None:
    """Add each chosen row of one tile, times its entry in `values`."""
    for band in range(0, chosen.shape[1], _BAND):
        for n in range(len(chosen)):
            total = load(totals, n * WIDTH)
            for word in range(band, min(band + _BAND, chosen.shape[1])):
                left = chosen[n, word]
                while left:
                    row = word * WIDTH + lowest_bit(left)
                    left &= left - 1
                    total = total + values[n, np.uint64(row)] * load(tile, row * WIDTH)
            store(totals, n * WIDTH, total)


@inner
def add_product(
    totals: Array, sums: range, tiles: Array, wanted: range, left: Array, terms: range
) -> None:
    """totals[sums] += left[sums, terms] @ tiles[wanted, terms]. Four sums share each row's load."""
    end, step = sums.stop - 1, totals.shape[1]
    for tile in wanted if len(terms) else range(0):
        for first in range(sums.start, sums.stop, 4):
            a, b, c, d = first, min(first + 1, end), min(first + 2, end), min(first + 3, end)
            at = tile * WIDTH
            sum_a, sum_b = load(totals, at + a * step), load(totals, at + b * step)
            sum_c, sum_d = load(totals, at + c * step), load(totals, at + d * step)
            for term in terms:
                row, n = load(tiles, (tile * tiles.shape[1] + term) * WIDTH), np.uint64(term)
                sum_a, sum_b = sum_a + left[a, n] * row, sum_b + left[b, n] * row
                sum_c, sum_d = sum_c + left[c, n] * row, sum_d + left[d, n] * row
            store(totals, at + a * step, sum_a)
            store(totals, at + b * step, sum_b)
            store(totals, at + c * step, sum_c)
            store(totals, at + d * step, sum_d)


@inner
def _copy_tile(matrix: Array, transposed: bool, first: int, tile: Array) -> None:
    """Fill a tile with the columns from `first` on, and with zeros past the last."""
    width = min(WIDTH, matrix.shape[0 if transposed else 1] - first)
    for row in range(len(tile)):
        if transposed:
            store(tile, row * WIDTH, from_bits(0))
            for offset in range(width):
                tile[row, offset] = matrix[np.uint64(first + offset), row]
        else:
            for line in range(5):  # Rows lie too far apart for the processor to foresee.
                prefetch(matrix, (row + 8) * matrix.shape[1] + first + 16 * line)
            store(tile, row * WIDTH, load_some(matrix, row * matrix.shape[1] + first, width, 0))


@inner
def _copy_tiles(wanted: range, matrix: Array, transposed: bool, tiles: Array) -> None:
    for tile in wanted:
        _copy_tile(matrix, transposed, tile * WIDTH, tiles[tile])


@parallel
def _cut(matrix: Array, transposed: bool, tiles: Array, threads: int) -> None:
    spread(_copy_tiles, range(len(tiles)), threads, (matrix, transposed, tiles))


class _Product(NamedTuple):
    bits: Array
    matrix: Array
    transposed: bool
    scales: Array
    offset: Array
    out: Array


@inner
def _multiply_blocks(blocks: range, job: _Product, values: Array | None) -> None:
    """A block is `_SUMS` rows of a tile's 64 columns."""
    bits, out, height = job.bits, job.out, job.matrix.shape[1 if job.transposed else 0]
    tile = _aligned(height * WIDTH).reshape(1, height, WIDTH)
    totals, each = _aligned(_SUMS * WIDTH).reshape(_SUMS, WIDTH), -(-len(bits) // _SUMS)
    for block in blocks:
        first, start = block // each * WIDTH, block % each * _SUMS
        if block == blocks.start or not start:
            _copy_tile(job.matrix, job.transposed, first, tile[0])
            for row in range(len(job.scales)):
                store(tile, row * WIDTH, job.scales[row] * load(tile, row * WIDTH))
        part, width = bits[start : start + _SUMS], min(WIDTH, out.shape[1] - first)
        for n in range(len(part)):
            store(totals, n * WIDTH, load(job.offset, first))
        if values is None:
            add_rows(range(as_int(1)), totals, tile, part, part)
        else:
            _add_multiples(totals, tile, part, values[start:])
        for n in range(len(part)):
            for line in range(5):
                prefetch(out, (start + n + 8) * out.shape[1] + first + 16 * line)
            store_some(out, (start + n) * out.shape[1] + first, width, load(totals, n * WIDTH))


@inner
def _aligned(size: int) -> Array:
    """`aligned`, for use inside kernels."""
    spare = np.empty(size + 16, np.float32)
    skip = -as_int(spare.ctypes.data) % 64 // 4
    return spare[skip : skip + size]


@parallel
def _multiply(job: _Product, values: Array | None, threads: int) -> None:
    blocks = len(job.offset) // WIDTH * -(-len(job.bits) // _SUMS)
    spread(_multiply_blocks, range(blocks), threads, (job, values))


def _stored(matrix: Array) -> tuple[Array, bool]:
    """The matrix or its transpose, whichever is contiguous, and whether it is the transpose."""
    return (matrix, False) if matrix.flags.c_contiguous else (np.ascontiguousarray(matrix.T), True)


def cut_tiles(matrix: Array, tiles: Array | None = None) -> Array:
    """A float32 (rows, columns) matrix as (tiles, rows, 64), padded with zeros."""
    tiles = aligned(words_for(matrix.shape[1]), len(matrix), WIDTH) if tiles is None else tiles
    _cut(*_stored(matrix), tiles, threads_for(8 * matrix.size))
    return tiles


def join_tiles(tiles: Array, matrix: Array) -> None:
    """Write tiles back into the matrix that they were cut from."""
    for index, tile in enumerate(tiles):
        columns = matrix[:, index * WIDTH : (index + 1) * WIDTH]
        columns[:] = tile[:, : columns.shape[1]]


def bit_product(
    bits: Array, matrix: Array, scales: Array = _NONE, offset: Any = 0, values: Array | None = None
) -> Array:
    """`(bits × values) @ (scales[:, None] × matrix) + offset`, in time with the set bits."""
    out = np.empty((len(bits), matrix.shape[1]), np.float32)
    padded = np.zeros(words_for(matrix.shape[1]) * WIDTH, np.float32)
    padded[: matrix.shape[1]] = offset
    job = _Product(bits, *_stored(matrix), scales, padded, out)
    _multiply(job, values, threads_for(len(bits) * matrix.size))
    return out
