"""Gibbs sampling, at any inverse temperature.

Chains move on the path f_β = `energy.temper(β, start)`. They are given the *kept* layers; the
others are summed out wherever a state is scored, and drawn first in every sweep.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise

import torch
from torch import Generator, Tensor

from pgmzoo.core.draws import draw
from pgmzoo.core.energy import Energy, State, count_rows, join, only
from pgmzoo.core.pairwise import is_pairwise
from pgmzoo.core.products import kernels_take


def sweep(energy: Energy, state: State, layers: Iterable[str], generator: Generator) -> State:
    """Draw each of `layers` in turn from its distribution given the rest."""
    state = dict(state)
    for layer in layers:
        rule = partial(energy.units[layer].sample, generator=generator)
        _, state[layer] = energy.update(layer, state, rule)
    return state


def draw_independent(energy: Energy, fields: State, count: int, generator: Generator) -> State:
    """`count` rows of the layers in `fields`, each unit drawn on its own."""
    return {
        layer: energy.units[layer].sample(field.expand(count, -1), generator)
        for layer, field in fields.items()
    }


def draw_rest(energy: Energy, state: State, generator: Generator) -> State:
    """The layers that `state` lacks, drawn in turn: exactly, unless they are connected."""
    absent = energy.without(state)
    return only(sweep(energy, state, absent, generator), absent)


class Chains(ABC):
    """A set of Markov chains. A β is one number or one per chain."""

    def __init__(self, energy: Energy, state: State) -> None:
        self.energy, self.count, self.kept = energy, count_rows(state), list(state)
        self.summed = energy.without(state)

    @abstractmethod
    def layer(self, name: str) -> Tensor:
        """A copy of one layer's state; a summed one has none before the first sweep."""

    @abstractmethod
    def _run(self, betas: Tensor, weigh: bool, move: bool) -> Tensor:
        """Go through the rows of `betas`, shape (steps + 1, chains or 1)."""

    @property
    def state(self) -> State:
        return {name: self.layer(name) for name in self.energy.units}

    def sweep(self, steps: int = 1, beta: Tensor | None = None) -> "Chains":
        """Make `steps` sweeps that leave f_β unchanged."""
        betas = self.energy.parameters[0].new_ones(1) if beta is None else beta
        self._run(betas.expand(steps + 1, -1), weigh=False, move=True)
        return self

    def visit(self, steps: int, layers: list[str]) -> Tensor:
        """These layers side by side after each of `steps` sweeps: (steps, chains, units)."""
        return torch.stack([join(self.sweep().state, layers) for _ in range(steps)])

    def follow(self, betas: Tensor) -> None:
        """Sweep under each β after the first."""
        self._run(betas.unsqueeze(-1), weigh=False, move=True)

    def anneal(self, betas: Tensor) -> Tensor:
        """For each next β, add log f_next − log f_β to the log-weights, then sweep under f_next."""
        return self._run(betas.unsqueeze(-1), weigh=True, move=True)

    def log_ratio(self, old: Tensor, new: Tensor) -> Tensor:
        """log f_new − log f_old of each chain."""
        return self._run(torch.stack([old, new]), weigh=True, move=False)


class TorchChains(Chains):
    """The reference, for any energy on any device."""

    def __init__(self, energy: Energy, state: State, generator: Generator, start: State) -> None:
        super().__init__(energy, state)
        self._state, self._generator, self._start = state, generator, start

    def layer(self, name: str) -> Tensor:
        return self._state[name].clone()

    def _run(self, betas: Tensor, weigh: bool, move: bool) -> Tensor:
        betas = betas.to(self.energy.parameters[0])
        # A log ratio is a small difference of large scores, so it needs float64.
        precise = self.energy.double() if weigh else self.energy
        total = betas.new_zeros(self.count, dtype=torch.float64)
        for step in range(1, len(betas)):
            if weigh:
                kept = {layer: self._state[layer].double() for layer in self.kept}
                both = precise.temper(betas[step - 1 : step + 1].double(), self._start)
                old, new = both.score(kept)
                total += new - old
            if move:
                if step == 1 or betas.stride(0):  # Otherwise all rows are one and the same.
                    rung = self.energy.temper(betas[step], self._start)
                self._state = sweep(rung, self._state, self.summed + self.kept, self._generator)
        return total


class DenseChains(TorchChains):
    """For real or counting units whose edges all join kept to summed layers.

    One product serves a rung's weight and its draws.
    """

    def _run(self, betas: Tensor, weigh: bool, move: bool) -> Tensor:
        energy, start = self.energy, self._start
        betas = betas.to(energy.parameters[0]).unsqueeze(-1)
        total = betas.new_zeros(self.count, dtype=torch.float64)
        for old, new in pairwise(betas):
            drives = self._drives(self.summed)
            if weigh:
                tilts = (self._state[a] * (energy.biases[a] - start[a]) for a in self.kept)
                slope = sum((tilt.sum(-1, dtype=total.dtype) for tilt in tilts), energy.offset)
                total += (new.double() - old).squeeze(-1) * slope
                for layer, drive in drives.items():
                    both = start[layer] + torch.stack([old, new]).double() * drive
                    total += energy.units[layer].log_normalizer(both).diff(dim=0)[0]
            if move:
                self._draw(drives, new)
                self._draw(self._drives(self.kept), new)
        return total

    def _drives(self, layers: list[str]) -> State:
        return {a: self.energy.field(a, self._state) - self._start[a] for a in layers}

    def _draw(self, drives: State, beta: Tensor) -> None:
        for layer, drive in drives.items():
            field = torch.addcmul(self._start[layer], beta, drive)
            drawn = draw(self.energy.units[layer], field, self._generator)
            self._state = self._state | {layer: drawn}


def make_chains(
    energy: Energy, state: State, generator: Generator, start: State | None = None
) -> Chains:
    """Chains that begin at `state`, compiled where a kernel fits the energy."""
    from pgmzoo.inference.kernel_chains import CompiledChains, SiteChains

    kind: Callable[[Energy, State, Generator, State], Chains] = TorchChains
    energy = energy.sized_like(state)
    if CompiledChains.handles(energy, state):
        kind = CompiledChains
    elif is_pairwise(energy) and kernels_take(*energy.parameters):
        kind = SiteChains
    elif not energy.discrete and energy.weights and energy.separates(state):
        kind = DenseChains if energy.coupling is None else kind
    return kind(energy, state, generator, start or energy.biases)
