"""Learners for machines with edges inside their layers. They share `ContrastiveLearner`'s step."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy
from pgmzoo.inference import clamped, exact, lengths
from pgmzoo.inference.contrastive import ContrastiveLearner, Gradient, Phase
from pgmzoo.inference.gibbs import make_chains

CLAMPED_SWEEPS = 10


def likelihood(energy: Energy, rows: Tensor) -> Tensor:
    """log p(x) of each row, exactly."""
    if energy.counts_words:
        return clamped.log_partitions(energy, rows) - lengths.log_partitions(energy, rows.sum(1))
    return clamped.log_partitions(energy, rows) - exact.log_partition(energy)


def pseudo_likelihood(energy: Energy, rows: Tensor) -> Tensor:
    """Σ_i log p(x_i | the other x) of each row, where all is visible (Besag 1975)."""
    field = energy.field("x", {"x": rows})
    return (rows * field).sum(-1) - energy.units["x"].log_normalizer(field)


@dataclass(kw_only=True)
class DirectLearner(ContrastiveLearner):
    """Follows the gradient of an `objective` that needs no sampling."""

    objective: Callable[[Energy, Tensor], Tensor]

    def explain(self, rows: Tensor, weights: Tensor) -> Phase:
        # Only the centres see the hidden layers here, so rough means will do.
        means = {
            a: mean.expand(len(rows), -1) for a, mean in self.energy.means({"x": rows}).items()
        }
        return Phase({"x": rows} | means, weights)

    @torch.enable_grad()
    def gradient(self, data: Phase) -> Gradient:
        biases = {a: bias.detach().requires_grad_() for a, bias in self.energy.biases.items()}
        weights = {pair: w.detach().requires_grad_() for pair, w in self.energy.weights.items()}
        live = replace(self.energy, biases=biases, weights=weights)
        mean = (self.objective(live, data.state["x"]) * data.weights).sum()
        found = iter(torch.autograd.grad(mean, live.parameters, materialize_grads=True))
        return Gradient({a: next(found).clone() for a in biases}, {p: next(found) for p in weights})


@dataclass(kw_only=True)
class TwoPhaseLearner(ContrastiveLearner):
    """Samples the clamped phase too (Ackley, Hinton, Sejnowski 1985)."""

    generator: Generator

    def explain(self, rows: Tensor, weights: Tensor) -> Phase:
        posterior = self.energy.clamp({"x": rows}, scored=False)
        begun = {
            a: units.sample(posterior.field(a, self.centres), self.generator)
            for a, units in posterior.units.items()
        }
        hidden = make_chains(posterior, begun, self.generator).sweep(CLAMPED_SWEEPS).state
        return Phase({"x": rows} | hidden, weights)
