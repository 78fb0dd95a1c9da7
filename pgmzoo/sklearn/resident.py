"""scikit-learn's arrays in a `TiledMachine` that lasts from one call to the next.

Laying the weights out takes longer than one small update, which is all that `partial_fit` makes.
"""

from typing import NamedTuple

import numpy as np

from pgmzoo.kernels.bits import pack_bits, unpack_bits
from pgmzoo.kernels.compiler import Array
from pgmzoo.kernels.tiled_machine import TiledMachine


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
        self._machine = TiledMachine((len(visible_bias), len(hidden_bias)), rows, len(chains))
        self._machine.load(weight, visible_bias, hidden_bias)
        self._machine.h.bits[rows:] = pack_bits(chains)

    def holds(self, arrays: Arrays, rows: int) -> bool:
        """Whether these are what `arrays` last gave, and the batches are as large as before."""
        return rows == self._rows and all(map(np.array_equal, self._last, arrays))

    def learn(self, bits: Array, rate: float, key: int) -> None:
        """Make an update from each batch in `bits`, float32 of shape (updates × rows, visible)."""
        self._machine.learn(bits, 1, rate, 0.0, key, 0)

    def arrays(self, dtype: np.dtype) -> Arrays:
        """Copies of the present parameters and chains."""
        self._machine.store(*self._last[:3])
        chains = self._last.chains
        chains[:] = unpack_bits(self._machine.h.bits[self._rows :], chains.shape[1])
        return Arrays(*(values.astype(dtype) for values in self._last))
