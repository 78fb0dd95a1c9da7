"""An RBM that stays in the learning kernel's layout between calls.

Laying the weights out takes longer than one small update, which is all that `partial_fit` makes.
"""

from typing import NamedTuple

import numpy as np

from pgmzoo.kernels.binary_sweeps import Run, Side, make_side
from pgmzoo.kernels.binary_updates import Rule, run_updates
from pgmzoo.kernels.bits import pack_bits, unpack_bits, words_for
from pgmzoo.kernels.compiler import Array
from pgmzoo.kernels.row_sums import join_tiles

_ONE_SWEEP, _NO_LOG_WEIGHTS = np.ones((2, 1), np.float32), np.zeros(0)


class Arrays(NamedTuple):
    weight: Array  # (visible, hidden)
    visible_bias: Array
    hidden_bias: Array
    chains: Array  # (chains, hidden)


class ResidentRBM:
    """PCD-1 with the plain gradient, on float32 copies of `arrays` and batches of `rows` rows."""

    def __init__(self, arrays: Arrays, rows: int) -> None:
        self._last = Arrays(*(np.array(values, np.float32, order="C") for values in arrays))
        (weight, visible_bias, hidden_bias, chains), self._rows = self._last, rows
        if weight.shape != (len(visible_bias), len(hidden_bias)) or (
            chains.shape[1:] != hidden_bias.shape or not len(chains)
        ):
            shapes = ", ".join(str(values.shape) for values in self._last)
            raise ValueError(f"the weights, intercepts and chains do not fit together: {shapes}")

        def side(matrix: Array, bias: Array) -> Side:
            bits = np.zeros((rows + len(chains), words_for(len(bias))), np.int64)
            return make_side(matrix, bias, bias, bits)

        self._x, self._h = side(weight.T, visible_bias), side(weight, hidden_bias)
        self._h.bits[rows:] = pack_bits(chains)
        shares = np.repeat([1 / rows, -1 / len(chains)], [rows, len(chains)]).astype(np.float32)
        centres = [np.zeros_like(own.base[0]) for own in (self._x, self._h)]
        self._rule = Rule(shares, centres[0], centres[1], 0.0, 0.0, 0.0, 0.0, 0.0, True, 1.0)

    def holds(self, arrays: Arrays, rows: int) -> bool:
        """Whether these are what `arrays` last gave, and the batches are as large as before."""
        return rows == self._rows and all(map(np.array_equal, self._last, arrays))

    def learn(self, bits: Array, rate: float, key: int) -> None:
        """Make an update from each batch in `bits`, float32 of shape (updates × rows, visible)."""
        packed = pack_bits(bits).reshape(len(bits) // self._rows, self._rows, -1)
        sweep = Run(_ONE_SWEEP, _NO_LOG_WEIGHTS, True, key, 0)
        run_updates(self._x, self._h, sweep, self._rule._replace(rate=float(rate)), packed)

    def arrays(self, dtype: np.dtype) -> Arrays:
        """Copies of the present parameters and chains."""
        weight, (visible, hidden) = self._last.weight, self._last.weight.shape
        join_tiles(self._h.tiles, weight)
        chains = unpack_bits(self._h.bits[self._rows :], hidden)
        self._last = Arrays(weight, self._x.base[0, :visible], self._h.base[0, :hidden], chains)
        return Arrays(*(values.astype(dtype) for values in self._last))
