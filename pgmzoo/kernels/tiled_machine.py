"""A machine that stays in the learning kernel's layout between calls."""

from collections.abc import Sequence

import numpy as np

from pgmzoo.kernels.bits import pack_bits, words_for
from pgmzoo.kernels.compiler import Array
from pgmzoo.kernels.data_phase import Upper
from pgmzoo.kernels.extras import make_extras
from pgmzoo.kernels.lanes import WIDTH
from pgmzoo.kernels.row_sums import cut_tiles, join_tiles
from pgmzoo.kernels.sides import Side, make_side
from pgmzoo.kernels.steps import Adam
from pgmzoo.kernels.sweeps import BothExtras, Run
from pgmzoo.kernels.threads import threads_for
from pgmzoo.kernels.updates import Rule, Spreads, run_updates

Span = tuple[int, int]
_NO_LOG_WEIGHTS = np.zeros(0)


class TiledMachine:
    """Two sides, for batches of `rows` rows. `rule`, `spreads` and `adam` are its user's to set.

    `groups` and `real` mark one-hot and Gaussian visible units, and `real_hidden` Gaussian hidden
    ones. The last `upper` units of the visible side are hidden too, and get `steps` of mean field.
    """

    def __init__(
        self,
        shape: Span,
        rows: int,
        chains: int,
        groups: Sequence[Span] = (),
        real: Span = (0, 0),
        real_hidden: Span = (0, 0),
        upper: int = 0,
        steps: int = 0,
    ) -> None:
        (visible, hidden), count = shape, rows + chains
        self.shape, self.rows = shape, rows

        def side(units: int, others: int, *extra: Span) -> Side:
            weight, bias = np.zeros((others, units), np.float32), np.zeros(units, np.float32)
            bits = np.zeros((count, words_for(units)), np.int64)
            return make_side(weight, bias, bias, bits, extra)

        self.x, self.h = side(visible, hidden, *groups, real), side(hidden, visible, real_hidden)
        self.extras: BothExtras = None
        if upper or groups or real[1] or real_hidden[1]:
            self.extras = (
                make_extras(groups, real, visible, count),
                make_extras((), real_hidden, hidden, count),
            )
        gains, centres, mask, learned, raw = np.zeros((5, words_for(visible) * WIDTH), np.float32)
        gains[:], mask[visible - upper : visible] = 1, 1
        # Mean field sets out from the centres, as they are at each update.
        self._upper = Upper(visible - upper, visible, mask, centres, steps) if upper else None
        shares = np.repeat([1 / rows, -1 / chains], [rows, chains]).astype(np.float32)
        self.rule = Rule(shares, centres, np.zeros_like(self.h.alone), gains)
        self.spreads = Spreads(learned, raw, 0.0)
        self.adam: Adam | None = None

    def use_adam(self, betas: tuple[float, float]) -> None:
        size = self.h.tiles.size + len(self.h.alone) + 2 * len(self.x.alone)
        self.adam = Adam(np.zeros((2, size), np.float32), np.ones(2, np.float32), betas)

    def load(self, weight: Array, visible_bias: Array, hidden_bias: Array) -> None:
        cut_tiles(weight, self.h.tiles)
        cut_tiles(weight.T, self.x.tiles)
        if self.rule.downward != 1:
            self.x.tiles[:] *= self.rule.downward
        self.x.base[0, : self.shape[0]], self.h.base[0, : self.shape[1]] = visible_bias, hidden_bias

    def store(self, weight: Array, visible_bias: Array, hidden_bias: Array) -> None:
        join_tiles(self.h.tiles, weight)
        visible_bias[:] = self.x.base[0, : self.shape[0]]
        hidden_bias[:] = self.h.base[0, : self.shape[1]]

    def learn(self, rows: Array, k: int, rate: float, decay: float, key: int, clock: int) -> None:
        """Make an update from each batch in `rows`, float32 of shape (updates × rows, columns)."""
        bits, updates = pack_bits(rows), len(rows) // self.rows
        values = np.empty((updates, 0, 0), np.float32)
        if self.extras:
            bits &= self.extras[0].others[: bits.shape[1]]
            values = np.require(rows, None, ["C", "W"]).reshape(updates, self.rows, -1)
        run_updates(
            self.x, self.h, self.extras, self._upper, self.spreads,
            Run(np.ones((k + 1, 1), np.float32), _NO_LOG_WEIGHTS, True, key, clock),
            self.rule._replace(rate=float(rate), decay=float(decay)), self.adam,
            bits.reshape(updates, self.rows, -1), values,
            threads_for(len(self.x.bits) * self.h.tiles.size * k),
        )  # fmt: skip
