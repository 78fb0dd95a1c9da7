"""Learning an energy: the gradient of the log-likelihood is data statistics less model statistics.

    ∂ log p / ∂ bias_a = E_data[s_a] − E_model[s_a]
    ∂ log p / ∂ W_ab = E_data[s_a s_bᵀ] − E_model[s_a s_bᵀ]

The methods differ only in where the model's statistics come from.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, Pair, State, concatenate, only
from pgmzoo.core.products import product
from pgmzoo.inference import exact
from pgmzoo.inference.gibbs import make_chains
from pgmzoo.inference.tempering import ParallelTempering

EXACT_LIMIT = 2**28  # States × units, paid at every update.
RUNGS = 8
_CENTRE_RATE = 0.01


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


# Given the energy, the batch and each layer's mean under the data: phases that add up to the model.
ModelPhases = Callable[[Energy, Phase, State], Iterable[Phase]]


def exact_phases(energy: Energy, data: Phase, centres: State) -> Iterator[Phase]:
    """Every state, weighted by its probability."""
    probabilities = torch.cat(list(exact.scores(energy))).softmax(0).to(data.weights)
    for codes in exact.code_blocks(energy, len(probabilities)):
        kept = exact.decode(energy, codes)
        yield Phase(kept | energy.means(kept), probabilities[codes])


@dataclass
class ContrastiveDivergence:
    """CD-k (Hinton 2002): chains begin at the batch."""

    k: int
    generator: Generator

    def __call__(self, energy: Energy, data: Phase, centres: State) -> Iterator[Phase]:
        chains = make_chains(energy, only(data.state, ["x"]), self.generator)
        yield Phase(chains.sweep(self.k).with_means(), data.weights)


@dataclass
class PersistentChains:
    """PCD-k (Tieleman 2008): chains go on from where the last update left them."""

    k: int
    state: State
    generator: Generator

    def __call__(self, energy: Energy, data: Phase, centres: State) -> Iterator[Phase]:
        moved = make_chains(energy, self.state, self.generator).sweep(self.k).with_means()
        self.state = only(moved, self.state)
        yield Phase.even(moved)


@dataclass
class TemperedChains:
    """Persistent ladders that reach down to independent units (Desjardins et al. 2010)."""

    k: int
    ladders: ParallelTempering

    def __call__(self, energy: Energy, data: Phase, centres: State) -> Iterator[Phase]:
        start = {a: energy.units[a].field_for(mean, 100) for a, mean in centres.items()}
        cold = self.ladders.run(energy, start, self.k)
        yield Phase.even(cold | energy.means(cold))


def statistics(energy: Energy, phase: Phase) -> Gradient:
    """The weighted sums of s_a and of s_a s_bᵀ."""
    state, weights = phase
    return Gradient(
        {layer: weights @ state[layer] for layer in energy.biases},
        {(a, b): product(state[a].T, weights.unsqueeze(1) * state[b]) for a, b in energy.weights},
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
    plain = dict(step.biases)
    for (a, b), change in step.weights.items():
        left, right = torch.stack([centres[a], plain[a]], 1), torch.stack([plain[b], centres[b]])
        change.addmm_(left, right, alpha=-1)
        if decay:
            change.sub_(energy.weights[a, b], alpha=decay)
        step.biases[a] = step.biases[a] - change @ centres[b]
        step.biases[b] = step.biases[b] - centres[a] @ change


@dataclass
class ContrastiveLearner:
    """Gradient ascent on an energy's parameters, in place."""

    energy: Energy
    model_phases: ModelPhases
    centered: bool
    weight_decay: float
    sparsity_target: float | None
    sparsity_cost: float
    centres: State  # Running means of the layers under the data.

    @property
    def parameters(self) -> list[Tensor]:
        return self.energy.parameters

    def step(self, rows: Tensor, weights: Tensor, rate: float) -> None:
        energy, visible = self.energy, {"x": rows}
        hidden = energy.means(visible)
        activity = {layer: weights @ value for layer, value in (visible | hidden).items()}
        for layer, mean in activity.items():
            self.centres[layer].lerp_(mean, _CENTRE_RATE)
        data = Phase(visible | hidden, weights)
        step = gradient(energy, data, self.model_phases(energy, data, self.centres))
        zeros = {a: 0 * mean for a, mean in self.centres.items()} if not self.centered else None
        centre(step, zeros or self.centres, energy, self.weight_decay)
        if self.sparsity_target is not None:
            for layer in hidden:
                step.biases[layer] += self.sparsity_cost * (self.sparsity_target - activity[layer])
        changes = [*step.biases.values(), *step.weights.values()]
        for parameter, change in zip(self.parameters, changes, strict=True):
            parameter.add_(change, alpha=rate)
