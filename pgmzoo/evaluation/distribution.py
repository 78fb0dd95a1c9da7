"""One layer of an energy as a Pyro distribution.

    ∇ log p(x) = ∇ score(x) − E_model[∇ score]

A log Z that is cached, or detached, loses the second term, and training then raises the score of
everything. So log Z is found anew whenever the parameters have changed, and carries the gradient
of the mean score of the model's own states.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Size, Tensor
from torch.distributions import constraints

from pgmzoo.core.energy import Energy, State, only
from pgmzoo.core.randomness import global_seed, make_generator
from pgmzoo.core.sites import BitVectors
from pgmzoo.core.units import Bernoulli, Spin
from pgmzoo.evaluation import likelihood, marginal, sampling
from pgmzoo.inference import clamped, exact
from pgmzoo.inference.contrastive import Phase, statistics

_EXACT_GRADIENT = 2**24  # States × units.
_DRAWS = 500  # For the gradient of a larger model.


@dataclass
class Normalizer:
    """The last log Z of a model, and what it was found from."""

    parameters: list[Tensor]
    budget: int | None = None
    value: float = 0.0

    def holds_for(self, energy: Energy, budget: int | None) -> bool:
        now = [parameter.cpu() for parameter in energy.parameters]
        same = len(now) == len(self.parameters) and all(map(torch.equal, now, self.parameters))
        return same and budget == self.budget


class _Signs(constraints.Constraint):
    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return value.abs() == 1


class EnergyDistribution(BitVectors):
    """The marginal of `layer`. `energy` holds the model's own parameters, which may change."""

    def __init__(
        self,
        energy: Energy,
        anchors: State | None,
        last: Normalizer,
        budget: int | None,
        layer: str = "x",
    ) -> None:
        self._energy, self._anchors, self._last, self._budget = energy, anchors, last, budget
        self._layer, self.like = layer, energy.biases[layer]
        self._spins = energy.units[layer] == Spin()
        if self._spins:
            self.support = constraints.independent(_Signs(), 1)
        elif energy.units[layer] != Bernoulli():
            self.support, self.has_enumerate_support = constraints.real_vector, False
        super().__init__(Size(), self.like.shape)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        bits = super().enumerate_support(expand)
        return 2 * bits - 1 if self._spins else bits

    def sample(self, sample_shape: Size = Size()) -> Tensor:  # type: ignore[override]  # noqa: B008
        shape = self.shape(Size(sample_shape))
        return self._draw(self._energy.detached(), shape[:-1].numel())[self._layer].reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        score = self._score(self._checked(value))
        return self._spread((score - self._log_partition(self._energy)).to(self.like.dtype))

    def _score(self, value: Tensor) -> Tensor:
        energy = self._energy
        if clamped.factorises(energy):
            return energy.double().score({self._layer: value.double()})
        rows = value.reshape(-1, value.shape[-1])
        resting = marginal.resting_means(self._anchors)
        scores = marginal.with_gradient(energy, rows, resting, self._budget, self._generator())
        return scores.view(value.shape[:-1])

    def _log_partition(self, energy: Energy) -> Tensor | float:
        learning = torch.is_grad_enabled() and any(p.requires_grad for p in energy.parameters)
        if learning and exact.work(energy) <= _EXACT_GRADIENT:
            return exact.log_partition(energy)
        fixed, last = energy.detached(), self._last
        if not last.holds_for(fixed, self._budget):
            found = likelihood.log_partition(
                fixed, self._anchors, self._generator(), budget=self._budget
            )
            last.parameters = [parameter.cpu().clone() for parameter in fixed.parameters]
            last.budget, last.value = self._budget, found.value
        if not learning:
            return last.value
        return _WithModelGradient.apply(self, last.value, fixed, *energy.parameters)

    def _draw(self, energy: Energy, count: int) -> State:
        return sampling.sample(energy, count, self._anchors, self._generator(), budget=self._budget)

    def _generator(self) -> torch.Generator:
        return make_generator(global_seed(), self.like.device)


class _WithModelGradient(torch.autograd.Function):
    """log Z, whose gradient is the model's statistics; they are drawn only if it is asked for."""

    @staticmethod
    def forward(
        context: Any, owner: EnergyDistribution, value: float, energy: Energy, *parameters: Tensor
    ) -> Tensor:
        context.owner, context.energy = owner, energy
        return parameters[0].new_tensor(value, dtype=torch.float64)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        energy = context.energy
        drawn = only(context.owner._draw(energy, _DRAWS), energy.kept)
        moments = statistics(energy, Phase.even(drawn | energy.means(drawn)))
        parts = [*moments.biases.values(), *moments.weights.values()]
        return None, None, None, *(gradient.to(part) * part for part in parts)
