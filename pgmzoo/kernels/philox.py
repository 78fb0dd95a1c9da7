"""Philox4x32-10 (Salmon, Moraes, Dror, Shaw 2011): random words as a function of a counter.

No state is carried from one draw to the next, so the result cannot depend on how the work is
divided among threads.
"""

import numpy as np

from pgmzoo.kernels.compiler import Array, inlined, serial

_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = np.uint64(0x9E3779B9), np.uint64(0xBB67AE85)
_LOW, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)


@inlined
def _philox(key: np.uint64, *counter: np.uint64) -> tuple[np.uint64, ...]:
    # Words lie in the low halves of 64-bit values; what gathers above them is never read.
    a, b, c, d = counter
    key_low, key_high = key, key >> _HALF
    for _ in range(10):
        first, second = _MULTIPLIERS[0] * (a & _LOW), _MULTIPLIERS[1] * (c & _LOW)
        a, b, c, d = (second >> _HALF) ^ b ^ key_low, second, (first >> _HALF) ^ d ^ key_high, first
        key_low, key_high = key_low + _KEY_STEPS[0], key_high + _KEY_STEPS[1]
    return a, b, c, d


@serial
def fill_random(pairs: Array, key: int, first: int, stream: int, time: int) -> None:
    """Fill column i of the two uint64 rows from the counter (first + i, stream, time)."""
    when = np.uint64(time)
    front, back = pairs[0], pairs[1]
    for i in range(len(front)):
        a, b, c, d = _philox(
            np.uint64(key), np.uint64(first + i), np.uint64(stream), when, when >> _HALF
        )
        front[i] = (a & _LOW) | (b << _HALF)
        back[i] = (c & _LOW) | (d << _HALF)
