"""The compiled twin of `ContrastiveLearner`, for CD and PCD on two layers of binary units."""

from typing import Any

import numpy as np
from torch import Tensor

from pgmzoo.core import team
from pgmzoo.core.layouts import one_hot_groups
from pgmzoo.core.randomness import draw_key
from pgmzoo.core.units import Bernoulli, Spin
from pgmzoo.inference.contrastive import (
    ContrastiveDivergence,
    ContrastiveLearner,
    PersistentChains,
)
from pgmzoo.inference.kernel_chains import CompiledChains
from pgmzoo.inference.training import Learner


class CompiledLearner:
    """Takes its settings, chains and centres from the learner that it stands in for."""

    changing = ("_clock", "_centres", "_chains")

    def __init__(self, reference: ContrastiveLearner) -> None:
        from pgmzoo.kernels.bits import pack_bits, words_for

        assert isinstance(reference.model_phases, ContrastiveDivergence | PersistentChains)
        self._reference, self._phases = reference, reference.model_phases
        self.parameters = reference.parameters
        self._key, self._clock = draw_key(self._phases.generator) ^ team.rank(), 0
        self._spins = reference.energy.units["x"] == Spin()
        visible, other = (centre.numpy() for centre in reference.centres.values())
        self._centres = [
            np.pad(centre, (0, 64 * words_for(len(centre)) - len(centre)))
            for centre in ((visible + 1) / 2 if self._spins else visible, other)
        ]
        self._chains = None
        if isinstance(self._phases, PersistentChains):
            (hidden,) = self._phases.state.values()
            self._chains = pack_bits(hidden.numpy())

    def learn(self, batches: Tensor, weights: Tensor, rate: float, decay: float) -> None:
        if not self._spins:
            self._learn_bits(batches, weights, rate, decay)
            return
        # As bits (s + 1) / 2, spins have twice the weights and so half their gradient.
        visible_bias, hidden_bias, weight = self.parameters
        hidden_bias -= weight.sum(0)
        try:
            visible_bias *= 2
            weight *= 2
            self._learn_bits(batches, weights, 4 * rate, decay / 4)
        finally:
            visible_bias /= 2
            weight /= 2
            hidden_bias += weight.sum(0)

    def _learn_bits(self, batches: Tensor, weights: Tensor, rate: float, decay: float) -> None:
        from pgmzoo.kernels.binary_sweeps import Run, make_side
        from pgmzoo.kernels.binary_updates import Rule, run_updates
        from pgmzoo.kernels.bits import pack_bits, words_for
        from pgmzoo.kernels.row_sums import join_tiles

        learner, k, (updates, rows, _) = self._reference, self._phases.k, batches.shape
        visible_bias, hidden_bias, weight = (parameter.numpy() for parameter in self.parameters)
        shares = weights.numpy()
        model = (
            shares if self._chains is None else np.full(len(self._chains), 1 / len(self._chains))
        )
        downward = learner.downward
        groups = one_hot_groups(learner.energy.units["x"], len(visible_bias))

        def side(matrix: Any, bias: Any, groups: list[tuple[int, int]]) -> Any:
            bits = np.zeros((rows + len(model), words_for(len(bias))), np.int64)
            return make_side(matrix, bias, bias, bits, groups)

        x = side(weight.T if downward == 1 else downward * weight.T, visible_bias, groups)
        h = side(weight, hidden_bias, [])
        if self._chains is not None:
            h.bits[rows:] = self._chains
        rule = Rule(
            np.concatenate([shares, -model], dtype=np.float32), self._centres[0], self._centres[1],
            float(learner.centre_rate), float(rate), float(decay),
            float(learner.sparsity_target), float(learner.sparsity_cost), self._chains is not None,
            float(downward),
        )  # fmt: skip
        sweeps = Run(np.ones((k + 1, 1), np.float32), np.zeros(0), True, self._key, self._clock)
        packed = pack_bits(batches.flatten(0, 1).numpy()).reshape(updates, rows, -1)
        run_updates(x, h, sweeps, rule, packed)

        self._clock += updates * k
        if self._chains is not None:
            self._chains = h.bits[rows:]
        visible_bias[:] = x.base[0, : len(visible_bias)]
        hidden_bias[:] = h.base[0, : len(hidden_bias)]
        join_tiles(h.tiles, weight)


def fastest(learner: ContrastiveLearner) -> Learner:
    """The learner itself, or its compiled twin where there is one."""
    contrastive = isinstance(learner.model_phases, ContrastiveDivergence | PersistentChains)
    _, *hidden = learner.energy.units.values()
    restricted = hidden == [Bernoulli()] and learner.energy.discrete
    plain = type(learner) is ContrastiveLearner
    if plain and contrastive and restricted and CompiledChains.handles(learner.energy, ["x"]):
        return CompiledLearner(learner)
    return learner
