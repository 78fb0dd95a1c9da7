"""Draws of independent bits from their logits, in one pass."""

import numpy as np

from pgmzoo.kernels.compiler import Array, as_int, inner
from pgmzoo.kernels.lanes import WIDTH, from_bits, load_some, store_some
from pgmzoo.kernels.philox import fill_random
from pgmzoo.kernels.sides import NEVER_ON, draw_word
from pgmzoo.kernels.threads import parallel, spread, threads_for

_BLOCK = 1024  # Units that share a random stream.


@inner
def _draw_blocks(blocks: range, logits: Array, out: Array, key: int) -> None:
    pairs, spare = np.empty((2, _BLOCK // 8), np.uint64), np.empty((2, WIDTH // 4), np.uint64)
    noise, each = pairs.view(np.uint16), -(-len(logits) // _BLOCK)
    for block in blocks:
        first, row = block % each * _BLOCK, out[block // each]
        fill_random(pairs, key, as_int(0), block, as_int(0))
        for unit in range(0, min(_BLOCK, len(logits) - first), WIDTH):
            left = len(logits) - first - unit
            field = load_some(logits, first + unit, left, NEVER_ON)
            word = draw_word(field, noise, unit, spare, key, block, as_int(0))
            store_some(row, first + unit, left, from_bits(word))


@parallel
def _draw(logits: Array, out: Array, key: int, threads: int) -> None:
    spread(_draw_blocks, range(len(out) * -(-len(logits) // _BLOCK)), threads, (logits, out, key))


def draw_rows(logits: Array, key: int) -> Array:
    """Zeros and ones, from logits of shape (..., units)."""
    shared = logits
    while shared.ndim > 1 and not shared.strides[0] and shared[0].size >= _BLOCK:
        shared = shared[0]  # Broadcast logits need not be spelled out.
    out = np.empty(logits.shape, np.float32)
    flat = np.require(shared, None, ["C", "W"]).ravel()
    _draw(flat, out.reshape(-1, len(flat)), key, threads_for(8 * out.size))
    return out
