"""Learning an energy: the gradient of the log-likelihood is data statistics less model statistics.

    ∂ log p / ∂ bias_a = E_data[s_a] − E_model[s_a]
    ∂ log p / ∂ W_ab = E_data[s_a s_bᵀ] − E_model[s_a s_bᵀ]

The data's statistics come from mean field, which is exact for an RBM. The methods differ only in
where the model's come from.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, Pair, State, concatenate, only
from pgmzoo.core.graphs import times
from pgmzoo.inference import clamped, exact
from pgmzoo.inference.gibbs import draw_rest, make_chains, sweep
from pgmzoo.inference.mean_field import mean_field
from pgmzoo.inference.tempering import ParallelTempering

EXACT_LIMIT = 2**28  # States × units, paid at every update.
RUNGS = 8
MEAN_FIELD_STEPS = 5


class Phase(NamedTuple):
    """Rows of every layer, drawn or as conditional means, and the weight of each row."""

    state: State
    weights: Tensor

    @classmethod
    def even(cls, state: State) -> "Phase":
        """Rows of equal weight: each phase is averaged over its own count."""
        first = next(iter(state.values()))
        return cls(state, first.new_full((len(first),), 1 / len(first)))


class Gradient(NamedTuple):
    biases: State
    weights: dict[Pair, Tensor]


# Given the energy and the batch: phases that add up to the model.
ModelPhases = Callable[[Energy, Phase], Iterable[Phase]]


def _with_means(energy: Energy, state: State) -> State:
    """Means in place of draws take noise out of the statistics and leave their expectation."""
    return state | energy.means(state)


def exact_phases(energy: Energy, data: Phase) -> Iterator[Phase]:
    """Every state, weighted by its probability."""
    return (Phase(*block) for block in exact.weighted_states(energy))


@dataclass
class ContrastiveDivergence:
    """CD-k (Hinton 2002): chains begin at the batch.

    `downward` multiplies the weights on the way down only, as pretraining a DBM needs.
    """

    k: int
    generator: Generator
    downward: float = 1.0

    def __call__(self, energy: Energy, data: Phase) -> Iterator[Phase]:
        state, energy = (
            visible_side(energy, data.state, self.generator),
            energy.sized_like(data.state),
        )
        if self.downward == 1:
            state = only(make_chains(energy, state, self.generator).sweep(self.k).state, state)
        else:
            down = replace(energy, coupling=data.weights.new_full((1,), self.downward))
            for _ in range(self.k):
                state = draw_rest(down, draw_rest(energy, state, self.generator), self.generator)
        yield Phase(_with_means(energy, state), data.weights)


def visible_side(energy: Energy, means: State, generator: Generator) -> State:
    """The rows, and draws of the hidden layers that cannot be summed out beside them."""
    layers = energy.visible_side
    return only(sweep(energy, means, layers[1:], generator), layers)


@dataclass
class PersistentChains:
    """PCD-k (Tieleman 2008): chains go on from where the last update left them."""

    changing = ("state",)

    k: int
    state: State  # Without the visible layer where that is possible: a sweep then draws it first.
    generator: Generator

    def __call__(self, energy: Energy, data: Phase) -> Iterator[Phase]:
        chains = make_chains(energy, self.state, self.generator).sweep(self.k)
        moved = chains.state
        self.state = only(moved, chains.kept)
        yield Phase.even(_with_means(energy, only(moved, energy.visible_side)))


@dataclass
class TemperedChains:
    """Persistent ladders that reach down to independent units (Desjardins et al. 2010)."""

    changing = ("ladders", "means")

    k: int
    ladders: ParallelTempering
    means: State = field(default_factory=dict)

    def __call__(self, energy: Energy, data: Phase) -> Iterator[Phase]:
        # The start must not follow the batch, or the hot chains would chase a moving target.
        means = {layer: data.weights @ value for layer, value in data.state.items()}
        self.means = {a: self.means.get(a, mean).lerp(mean, 0.01) for a, mean in means.items()}
        start = {a: energy.units[a].field_for(mean, 100) for a, mean in self.means.items()}
        cold = self.ladders.run(energy, start, self.k)
        yield Phase.even(_with_means(energy, cold))


def statistics(energy: Energy, phase: Phase) -> Gradient:
    """The weighted sums of s_a and of s_a s_bᵀ."""
    state, weights = phase
    return Gradient(
        {layer: weights @ state[layer] for layer in energy.biases},
        {
            (a, b): energy.products((a, b), state[a], weights.unsqueeze(1) * state[b])
            for a, b in energy.weights
        },
    )


def gradient(energy: Energy, data: Phase, model: Iterable[Phase]) -> Gradient:
    """Data statistics less model statistics."""
    phases = (Phase(state, -weights) for state, weights in model)
    first = next(phases)
    # One product serves the batch and the chains.
    both = Phase(concatenate([data.state, first.state]), torch.cat([data.weights, first.weights]))
    total = statistics(energy, both)
    for phase in phases:
        part = statistics(energy, phase)
        for a in total.biases:
            total.biases[a] += part.biases[a]
        for pair in total.weights:
            total.weights[pair] += part.weights[pair]
    return total


def centre(step: Gradient, centres: State, energy: Energy, decay: float) -> None:
    """Turn a gradient into that for units measured from their means, and add the weight decay.

    The model stays the same, but learns as well from x as from 1 − x, and bears larger steps
    (Montavon, Müller 2012; Melchior, Fischer, Wiskott 2016).
    """
    for (a, b), change in step.weights.items():
        left = torch.stack([centres[a], step.biases[a]])
        right = torch.stack([step.biases[b], centres[b]])
        if (a, b) in energy.graphs:
            change -= energy.products((a, b), left, right)
        else:
            change.addmm_(left.T, right, alpha=-1)
        if decay:
            change.sub_(energy.weights[a, b], alpha=decay)


def uncentre(step: Gradient, centres: State, energy: Energy, downward: float) -> None:
    """Turn a step for such units into one for the plain parameters."""
    for (a, b), change in step.weights.items():
        matrix = energy.matrix((a, b), change)
        step.biases[a] = step.biases[a] - downward * times(centres[b], matrix.T)
        step.biases[b] = step.biases[b] - times(centres[a], matrix)


@dataclass
class ContrastiveLearner:
    """Gradient ascent on an energy's parameters, in place."""

    changing: ClassVar[tuple[str, ...]] = ("centres", "model_phases")

    energy: Energy
    model_phases: ModelPhases
    centres: State  # Running means of the layers under the data; zeros for the plain gradient.
    centre_rate: float
    sparsity_target: float = 0.0
    sparsity_cost: float = 0.0

    @property
    def parameters(self) -> list[Tensor]:
        return self.energy.parameters

    @property
    def downward(self) -> float:
        return getattr(self.model_phases, "downward", 1.0)

    def learn(self, batches: Tensor, weights: Tensor, rate: float, decay: float) -> None:
        for rows in batches:
            self.step(self.explain(rows, weights), rate, decay)

    def explain(self, rows: Tensor, weights: Tensor) -> Phase:
        posterior = self.energy.clamp({"x": rows}, scored=False)
        if self.model_phases is exact_phases and posterior.weights:
            state, shares = clamped.every_state(posterior)
            state["x"] = rows.repeat(len(shares), 1)
            return Phase(state, (shares * weights).flatten())
        means = mean_field(posterior, self.centres, MEAN_FIELD_STEPS).means
        return Phase({"x": rows} | means, weights)

    def gradient(self, data: Phase) -> Gradient:
        return gradient(self.energy, data, self.model_phases(self.energy, data))

    def step(self, data: Phase, rate: float, decay: float) -> None:
        activity = {layer: data.weights @ value for layer, value in data.state.items()}
        for layer, mean in activity.items():
            self.centres[layer].lerp_(mean, self.centre_rate)
        step = self.gradient(data)
        centre(step, self.centres, self.energy, decay)
        uncentre(step, self.centres, self.energy, self.downward)
        for layer in activity.keys() - {"x"}:
            step.biases[layer] += self.sparsity_cost * (self.sparsity_target - activity[layer])
        changes = [*step.biases.values(), *step.weights.values()]
        for parameter, change in zip(self.parameters, changes, strict=True):
            parameter.add_(change, alpha=rate)
