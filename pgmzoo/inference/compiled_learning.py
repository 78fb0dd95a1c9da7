"""The compiled twin of the contrastive learners: CD and PCD for an RBM, and PCD for a DBM with two
hidden layers.
"""

from typing import Any

import numpy as np
from torch import Tensor

from pgmzoo.core import team
from pgmzoo.core.energy import join
from pgmzoo.core.layouts import one_hot_groups, real_span
from pgmzoo.core.randomness import draw_key
from pgmzoo.core.scales import FLOOR, Scales
from pgmzoo.core.units import Bernoulli, Gaussian, Spin
from pgmzoo.inference import gaussian
from pgmzoo.inference.adam import BETAS
from pgmzoo.inference.adaptive import AdaptiveLearner
from pgmzoo.inference.contrastive import (
    MEAN_FIELD_STEPS,
    ContrastiveDivergence,
    ContrastiveLearner,
    PersistentChains,
)
from pgmzoo.inference.kernel_chains import CompiledChains
from pgmzoo.inference.site_learning import SiteLearner
from pgmzoo.inference.training import Learner


class CompiledLearner:
    """Takes its settings, chains and centres from the learner that it stands in for.

    The kernel sees spins as bits, (s + 1) / 2, with twice the weights and so half their gradient.
    """

    changing = ("_clock", "_centres", "_chains", "_moments")

    def __init__(self, reference: ContrastiveLearner, scales: Scales | None = None) -> None:
        assert isinstance(reference.model_phases, ContrastiveDivergence | PersistentChains)
        self._reference, self._phases = reference, reference.model_phases
        self._energy, self._columns = reference.energy, reference.energy.size(["x"])
        self._span = scales.span if scales else None
        raw = [scales.raw.detach()] if scales and self._span else []
        self.parameters = reference.parameters + raw
        self._key, self._clock = draw_key(self._phases.generator) ^ team.rank(), 0
        self._spins = self._energy.units["x"] == Spin()
        self._machine: Any = None  # With these three, it is made when the batches' size is known.
        self._centres: list[Any] = []
        self._moments: list[Any] = []
        self._chains: Any = None

    def learn(self, batches: Tensor, weights: Tensor, rate: float, decay: float) -> None:
        machine = self._machine = self._machine or self._build(weights)
        machine.load(*(folded := self._fold()))
        if self._span:
            machine.spreads.raw[self._span] = self.parameters[-1].numpy()
        rows, k = batches.flatten(0, 1).numpy(), self._phases.k
        machine.learn(rows, k, rate, decay, self._key, self._clock)
        self._clock += len(batches) * k
        machine.store(*folded)
        self._unfold(*folded)
        if self._span:
            self.parameters[-1].numpy()[:] = machine.spreads.raw[self._span]

    def _fold(self) -> tuple[Any, Any, Any]:
        """The parameters as those of an RBM of bits, which are these themselves if it is one."""
        bias, hidden_bias, *upper_bias = (b.numpy() for b in self._energy.biases.values())
        weight, *upper = (w.numpy() for w in self._energy.weights.values())
        if self._spins:
            weight, bias, hidden_bias = 2 * weight, 2 * bias, hidden_bias - weight.sum(0)
        if upper:
            weight, bias = np.vstack([weight, upper[0].T]), np.hstack([bias, *upper_bias])
        return weight, bias, hidden_bias

    def _unfold(self, weight: Any, bias: Any, hidden_bias: Any) -> None:
        lower, gap = slice(self._columns), 1 + self._spins
        if self._spins:
            hidden_bias = hidden_bias + weight[lower].sum(0) / 2
        elif len(weight) == self._columns:
            return
        biases = [bias[lower] / gap, hidden_bias, bias[self._columns :]]
        weights = [weight[lower] / gap, weight[self._columns :].T]
        own, layers = self._energy.parameters, len(self._energy.biases)
        for parameter, values in zip(own, biases[:layers] + weights[: layers - 1], strict=True):
            parameter.numpy()[:] = values

    def _build(self, weights: Tensor) -> Any:
        from pgmzoo.kernels.bits import pack_bits
        from pgmzoo.kernels.tiled_machine import TiledMachine

        learner, energy, rows = self._reference, self._energy, len(weights)
        state = self._phases.state["h1"] if isinstance(self._phases, PersistentChains) else None
        visible, hidden = energy.size(energy.visible_side), energy.size(["h1"])
        real = real_span(energy.units["x"], self._columns) or slice(0, 0)
        real_hidden = energy.units["h1"] == Gaussian()
        machine = TiledMachine(
            (visible, hidden),
            rows,
            rows if state is None else len(state),
            one_hot_groups(energy.units["x"], self._columns),
            (real.start, real.stop),
            (0, hidden * real_hidden),
            visible - self._columns,
            MEAN_FIELD_STEPS,
        )
        rule = machine.rule = machine.rule._replace(
            centre_rate=float(learner.centre_rate),
            sparsity_target=float(learner.sparsity_target),
            sparsity_cost=float(learner.sparsity_cost),
            persistent=state is not None,
            downward=float(learner.downward),
        )
        rule.weights[:rows] = weights.numpy()
        rule.visible_centres[:visible] = join(learner.centres, energy.visible_side).numpy()
        rule.hidden_centres[:hidden] = learner.centres["h1"].numpy()
        self._centres = [rule.visible_centres, rule.hidden_centres]
        if self._spins:
            rule.visible_centres[: self._columns] = (learner.centres["x"].numpy() + 1) / 2
            rule.gains[: self._columns] = 4
        if state is None:
            rule.weights[rows:] = -weights.numpy()
        elif real_hidden and machine.extras:
            self._chains = machine.extras[1].values[rows:, :hidden]
            self._chains[:] = state.numpy()
        else:
            self._chains = machine.h.bits[rows:]
            self._chains[:] = pack_bits(state.numpy())
        if not energy.discrete:
            machine.use_adam(BETAS)
            machine.spreads.learned[self._span or slice(0)] = 1
            machine.spreads = machine.spreads._replace(floor=FLOOR**2)
            self._moments = list(machine.adam or ())[:2]
        return machine


def fastest(learner: ContrastiveLearner, scales: Scales | None = None) -> Learner:
    """The compiled twin where there is one. Real and counting units learn by Adam."""
    if _has_twin(learner):
        return CompiledLearner(learner, scales)
    if SiteLearner.replaces(learner):
        return SiteLearner(**vars(learner))
    return learner if learner.energy.discrete else AdaptiveLearner(learner, scales)


def _has_twin(learner: ContrastiveLearner) -> bool:
    energy, phases = learner.energy, learner.model_phases
    visible, *hidden = energy.units.values()
    if type(learner) is not ContrastiveLearner or energy.counts_words:
        return False
    if not energy.discrete and team.size() > 1:  # Processes must share each gradient before Adam.
        return False
    restricted = hidden == [Bernoulli()] or (
        hidden == [Gaussian()] and visible != Spin() and gaussian.coupled(energy) is None
    )
    deep = hidden == [Bernoulli()] * 2 and isinstance(phases, PersistentChains)
    contrastive = isinstance(phases, ContrastiveDivergence | PersistentChains)
    fits = deep or (restricted and contrastive)
    return fits and CompiledChains.handles(energy, energy.visible_side)
