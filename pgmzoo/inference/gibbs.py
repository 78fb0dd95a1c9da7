"""Gibbs sampling, at any inverse temperature.

Chains move on the path f_β = `energy.temper(β, start)`. They are given the *kept* layers; the
others are summed out wherever a state is scored, and drawn first in every sweep.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, State, count_rows, join, only
from pgmzoo.core.pairwise import as_bits, is_pairwise
from pgmzoo.core.products import kernels_take
from pgmzoo.core.randomness import draw_key
from pgmzoo.core.units import one_hot_groups
from pgmzoo.inference import site_layout

_LONGEST_CALL = 20_000_000_000  # Multiplications; between calls Python can notice Ctrl-C.


def sweep(energy: Energy, state: State, layers: Iterable[str], generator: Generator) -> State:
    """Draw each of `layers` in turn from its distribution given the rest."""
    state = dict(state)
    for layer in layers:
        draw = partial(energy.units[layer].sample, generator=generator)
        _, state[layer] = energy.update(layer, state, draw)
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
        betas = torch.ones(1) if beta is None else beta
        self._run(betas.expand(steps + 1, -1), weigh=False, move=True)
        return self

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
                rung = self.energy.temper(betas[step], self._start)
                self._state = sweep(rung, self._state, self.summed + self.kept, self._generator)
        return total


class _KernelChains(Chains):
    """Chains whose runs of sweeps are calls of a kernel, on a CPU."""

    def __init__(self, energy: Energy, state: State, generator: Generator) -> None:
        super().__init__(energy, state)
        self._key, self._clock = draw_key(generator), 0

    def _call(
        self, kernel: Callable[[Any], None], offset: Any, betas: Tensor, weigh: bool, move: bool
    ) -> Tensor:
        """`offset` is the part of d log f_β / dβ that the kernel does not know."""
        from pgmzoo.kernels.binary_sweeps import Run

        ladder, total = betas.numpy(), np.zeros(self.count if weigh else 0)
        cost = self.energy.connections + 100 * self.energy.size(self.energy.units) + 10_000
        steps = max(16, _LONGEST_CALL // (self.count * cost))
        for first in range(0, len(ladder) - 1, steps):
            part = np.array(ladder[first : first + steps + 1], np.float32, order="C")
            kernel(Run(part, total, move, self._key, self._clock))
            self._clock += (len(part) - 1) * move
        if weigh:
            total += (ladder[-1].astype(float) - ladder[0]) * np.asarray(offset)
        return torch.from_numpy(total)


class CompiledChains(_KernelChains):
    """For bits whose edges all join kept to summed layers."""

    def __init__(self, energy: Energy, state: State, generator: Generator, start: State) -> None:
        from pgmzoo.kernels.binary_sweeps import make_side
        from pgmzoo.kernels.bits import pack_bits, words_for

        super().__init__(energy, state, generator)
        rbm, self._sides = energy.folded(self.kept), []
        for side, layers in [("h1", self.summed), ("x", self.kept)]:
            ((_, weight),), size = rbm.neighbours(side), rbm.size([side])
            bias, base = rbm.biases[side].numpy(), join(start, layers).numpy()
            blank = np.zeros((self.count, words_for(size)), np.int64)
            bits = pack_bits(join(state, layers).float().numpy()) if side == "x" else blank
            groups = one_hot_groups(rbm.units[side], size) or []
            self._sides.append(make_side(weight.to_dense().numpy(), bias, base, bits, groups))

    @staticmethod
    def handles(energy: Energy, kept: Collection[str]) -> bool:
        sizes = {layer: energy.size([layer]) for layer in energy.units}
        return (
            bool(energy.weights)
            and not energy.graphs
            and energy.separates(kept)
            and all(n and one_hot_groups(energy.units[a], n) is not None for a, n in sizes.items())
            and energy.coupling is None
            and kernels_take(*energy.parameters)
        )

    def layer(self, name: str) -> Tensor:
        from pgmzoo.kernels.bits import unpack_bits

        layers = self.kept if name in self.kept else self.summed
        first = self.energy.size(layers[: layers.index(name)])
        bits = self._sides[name in self.kept].bits
        return torch.from_numpy(unpack_bits(bits, first + self.energy.size([name]), first))

    def _run(self, betas: Tensor, weigh: bool, move: bool) -> Tensor:
        from pgmzoo.kernels.binary_sweeps import run_sweeps

        kernel = partial(run_sweeps, self._sides[0], self._sides[1])
        return self._call(kernel, self.energy.offset, betas, weigh, move)


class SiteChains(_KernelChains):
    """For two-valued units on any graph, one unit at a time.

    Nothing is summed out: absent layers are drawn at the first β, and are scored with the rest.
    """

    def __init__(self, energy: Energy, state: State, generator: Generator, start: State) -> None:
        super().__init__(energy, state, generator)
        self._state, self._generator, self._start = state, generator, start
        self._model = as_bits(energy)
        self._order = site_layout.layout(self._model.graph).order
        self._wiring = site_layout.wiring(self._model)
        self._sites: Any = None
        fields = join(start, energy.units)
        self._base = (1 - self._model.low) * fields
        self._offset = self._model.offset - fields.double() @ self._model.low.double()

    def layer(self, name: str) -> Tensor:
        return self.state[name]

    @property
    def state(self) -> State:
        from pgmzoo.kernels.bits import unpack_bits

        if self._sites is None:
            return {layer: value.clone() for layer, value in self._state.items()}
        bits = torch.from_numpy(unpack_bits(self._sites.bits, len(self._order)))
        values = self._model.values(torch.empty_like(bits).index_copy_(1, self._order, bits))
        return self.energy.split(values, list(self.energy.units))

    def _run(self, betas: Tensor, weigh: bool, move: bool) -> Tensor:
        from pgmzoo.kernels.site_sweeps import run_sites

        sites = self._sites = self._sites or self._begin(betas[0].float())
        return self._call(partial(run_sites, self._wiring, sites), self._offset, betas, weigh, move)

    def _begin(self, beta: Tensor) -> Any:
        from pgmzoo.kernels.bits import pack_bits
        from pgmzoo.kernels.site_sweeps import make_sites

        rung = self.energy.temper(beta, self._start)
        state = join(sweep(rung, self._state, self.summed, self._generator), self.energy.units)
        bits, bias, base = (
            part.index_select(-1, self._order).numpy()
            for part in (state.float(), self._model.bias, self._base)
        )
        return make_sites(bias, base, pack_bits(bits))


def make_chains(
    energy: Energy, state: State, generator: Generator, start: State | None = None
) -> Chains:
    """Chains that begin at `state`, compiled where a kernel fits the energy."""
    kind: Callable[[Energy, State, Generator, State], Chains] = TorchChains
    if CompiledChains.handles(energy, state):
        kind = CompiledChains
    elif is_pairwise(energy) and kernels_take(*energy.parameters):
        kind = SiteChains
    return kind(energy, state, generator, start or energy.biases)
