"""Inference in the models that have directed layers."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial

import pyro
import torch
from torch import Generator, Tensor

from pgmzoo.core.checks import check_choice, check_count
from pgmzoo.core.energy import State
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.layouts import sized_like
from pgmzoo.core.posterior import Posterior, draws_shape
from pgmzoo.core.randomness import seeded
from pgmzoo.core.rows import Data
from pgmzoo.core.sigmoid_net import SigmoidNet
from pgmzoo.core.units import Bernoulli
from pgmzoo.evaluation import importance, posterior_ais
from pgmzoo.inference import completion, directed_exact, guides, row_chains
from pgmzoo.inference.directed_gibbs import PosteriorChains, chains_near
from pgmzoo.inference.directed_mean_field import mean_field
from pgmzoo.inference.particles import Program
from pgmzoo.models.programs import DirectedPrograms

_PARTICLES = {"elbo": 20, "importance": 1000, "ais": 100}


@dataclass(frozen=True)
class Effort:
    """How hard to work at each row's likelihood; `SBN.log_likelihood` documents the parts."""

    particles: int | None = None
    chains: int | None = None
    steps: int | None = None
    budget: int | None = None

    def __post_init__(self) -> None:
        for name, least in [("particles", 2), ("chains", 2), ("steps", 1), ("budget", 1)]:
            if (value := getattr(self, name)) is not None:
                check_count(name, value, least, 10**6 if name == "chains" else 10**10)


class DirectedModel(DirectedPrograms):
    """Posteriors, chains and likelihoods, for `SBN` and `DBN`."""

    @abstractmethod
    def net(self) -> SigmoidNet:
        """The generative parameters as the algorithms see them."""

    def posterior(
        self,
        x: Data,
        method: str = "auto",
        *,
        chains: int = 4,
        draws: int | None = None,
        seed: int | None = None,
    ) -> Posterior:
        """The hidden layers given rows, which may have missing entries.

        Args:
            method: "exact", "gibbs" (with a `MixingWarning` if its chains disagree), "guide" or,
                for an SBN, "mean-field". "auto" is "exact" where that is cheap, and otherwise
                "gibbs". A DBN with label units has no "gibbs", and takes "guide" in its place.
            chains, draws: The shape of the draws: 500 a chain, or fewer for very many rows.
        """
        sampled = self._posterior_methods()
        check_choice("method", method, ["auto", "exact", *sampled])
        rows, net, generator = self._read(x), self.net(), self._generator(seed)
        shape, like = draws_shape(chains, draws, len(rows) * sum(self.sizes[1:])), net.biases[0]
        if method == "auto":
            method = "exact" if directed_exact.work(net) <= directed_exact.CHEAP else sampled[0]
        if method == "exact":
            table = _enumeration(net, f'method="{sampled[0]}"')
            found = table.posterior_draws(rows, shape[0] * shape[1], generator)
            means = {layer: mean.to(like) for layer, mean in table.posterior_means(rows).items()}
            return Posterior(
                method, means, lambda: {a: v.unflatten(0, shape) for a, v in found.items()}
            )
        with seeded(generator):
            if method == "guide":
                drawn, mean = self._guess(rows, shape[0] * shape[1])
                return Posterior(
                    method, net.split(mean), lambda: net.split(drawn.unflatten(0, shape))
                )
            if method == "mean-field":
                means = net.split(mean_field(net, rows, self._guess(rows)[1]))
                return Posterior.factorial(method, means, shape, generator, Bernoulli())
            visited = row_chains.posterior_draws(self._chains(generator, rows, shape[0]), shape[1])
        row_chains.warn_if_unmixed(visited)
        return Posterior.from_draws(method, net.split(visited), like)

    def _posterior_methods(self) -> list[str]:
        """Besides "exact"; the first is the default."""
        return ["gibbs", "mean-field", "guide"]

    def _score(
        self,
        net: SigmoidNet,
        programs: tuple[Program, Program],
        rows: Tensor,
        method: str,
        effort: Effort,
        generator: Generator,
    ) -> Estimate:
        """log p(x) under a net and its model and guide, short of any constant that they lack."""
        if method == "auto":
            method = "exact" if directed_exact.work(net) <= directed_exact.CHEAP else "importance"
        if method == "exact":
            table = _enumeration(net, 'method="importance"')
            return Estimate.exact_mean(table.log_likelihood(rows))
        units, particles = sum(self.sizes), int(effort.particles or _PARTICLES[method])

        def bound(kind: str = "importance") -> Estimate:
            return importance.lower_bound(*programs, rows, net.biases[0], units, kind, particles)

        with seeded(generator), pyro.validation_enabled(False):
            if method != "ais":
                return bound(method)
            begin = partial(self._chains, generator)
            budget = effort.budget or posterior_ais.default_budget(net.connections)
            return posterior_ais.log_likelihood(
                begin, units, rows, bound, effort.chains, effort.steps, budget, generator
            )

    def _guess(self, rows: Tensor, count: int = 32) -> tuple[Tensor, Tensor]:
        return guides.sample(self._programs[1], self.hidden_sites, rows, count, sum(self.sizes))

    def _chains(self, generator: Generator, rows: Tensor, count: int) -> row_chains.RowChains:
        rows = rows.to(self._like)
        return chains_near(self.net(), rows, self._guess(rows)[1], count, generator)

    def _hidden_means(self, rows: Tensor) -> State:
        self._check_finite()
        means = guides.propagate(self._programs[1], self.hidden_sites, rows)
        return dict(zip(list(self.layers)[1:], means, strict=True))

    def _visible_means(self, h1: Tensor, x: Tensor) -> Tensor:
        return sized_like(self.columns.units, x).mean(self.net().field(0, h1))

    def _fill(self, rows: Tensor, draws: int | None, generator: Generator) -> Tensor:
        if directed_exact.work(net := self.net()) <= directed_exact.CHEAP:
            return directed_exact.Enumeration(net.double()).fill(rows, draws, generator)
        with seeded(generator):
            begin = partial(self._chains, generator)
            return completion.fill(begin, self._sweep_cost, rows, draws, generator)

    @property
    def _sweep_cost(self) -> int:
        """In units. A directed sweep works through every weight, so fewer chains are affordable."""
        return sum(self.sizes) + self.net().connections // 25

    def _gibbs(self, state: State, steps: int, clamped: bool, generator: Generator) -> State:
        net, x = self.net(), state["x"]
        if state.keys() != self.layers.keys():
            with seeded(generator):
                state = net.split(self._guess(x, 1)[0][0].to(x)) | state
        hidden = torch.cat([state[layer] for layer in net.hidden], dim=1).unsqueeze(0)
        chains = PosteriorChains(net, x, hidden, generator)
        for _ in range(1 if clamped else steps):
            state = net.split(chains.sweep(steps if clamped else 1).hidden[0].to(x))
            if not clamped:
                x = sized_like(net.visible, x).sample(net.field(0, state["h1"]), generator)
                chains.observe(x)
        return {"x": x.clone()} | state


def _enumeration(net: SigmoidNet, instead: str) -> directed_exact.Enumeration:
    directed_exact.check_within(net, directed_exact.LIMIT, instead)
    return directed_exact.Enumeration(net.double())
