"""Gibbs sampling, at any inverse temperature.

Chains move on the path f_β = `energy.temper(β, start)`. They are given the *kept* layers; the
others are summed out wherever a state is scored, and drawn first in every sweep.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, State, count_rows, join, only
from pgmzoo.core.pairwise import as_bits, is_pairwise, low_value, without_spins
from pgmzoo.core.pinned import unpinned
from pgmzoo.core.products import kernels_take
from pgmzoo.core.randomness import draw_key
from pgmzoo.core.units import Bernoulli, one_hot_groups
from pgmzoo.inference import site_layout

_WORTH_COMPILING = 5000  # Units in all rows.
_IRRESISTIBLE = 1e25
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


class DenseChains(TorchChains):
    """For real or counting units whose edges all join kept to summed layers.

    One product serves a rung's weight and its draws, and a kernel draws the bits.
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
            field, units = torch.addcmul(self._start[layer], beta, drive), self.energy.units[layer]
            if units == Bernoulli() and field.numel() > _WORTH_COMPILING and kernels_take(field):
                from pgmzoo.kernels.bernoulli import draw_rows

                drawn = torch.from_numpy(draw_rows(field.numpy(), draw_key(self._generator)))
            else:
                drawn = units.sample(field, self._generator)
            self._state = self._state | {layer: drawn}


class _KernelChains(Chains):
    """Chains whose runs of sweeps are calls of a kernel, on a CPU."""

    def __init__(self, energy: Energy, state: State, generator: Generator, start: State) -> None:
        super().__init__(energy, state)
        self._key, self._clock = draw_key(generator), 0
        self._lows = {layer: low_value(units) for layer, units in energy.units.items()}
        self._in_bits = without_spins(energy)
        self._bases = {a: 2 * start[a] if low else start[a] for a, low in self._lows.items()}
        # The part of d log f_β / dβ that the kernel does not know.
        spins = (start[layer].double().sum(-1) for layer, low in self._lows.items() if low)
        self._offset = np.asarray(sum(spins, self._in_bits.offset))

    def _call(
        self, kernel: Callable[[Any], None], betas: Tensor, weigh: bool, move: bool
    ) -> Tensor:
        from pgmzoo.kernels.binary_sweeps import Run

        ladder, total = betas.numpy(), np.zeros(self.count if weigh else 0)
        cost = self.energy.connections + 100 * self.energy.size(self.energy.units) + 10_000
        steps = max(16, _LONGEST_CALL // (self.count * cost))
        for first in range(0, len(ladder) - 1, steps):
            part = np.array(ladder[first : first + steps + 1], np.float32, order="C")
            kernel(Run(part, total, move, self._key, self._clock))
            self._clock += (len(part) - 1) * move
        if weigh:
            total += (ladder[-1].astype(float) - ladder[0]) * self._offset
        return torch.from_numpy(total)


class CompiledChains(_KernelChains):
    """For two-valued units whose edges all join kept to summed layers."""

    def __init__(self, energy: Energy, state: State, generator: Generator, start: State) -> None:
        from pgmzoo.kernels.binary_sweeps import make_side
        from pgmzoo.kernels.bits import pack_bits, words_for

        super().__init__(energy, state, generator, start)
        rbm, self._sides = self._in_bits.folded(self.kept), []
        for side, layers in [("h1", self.summed), ("x", self.kept)]:
            ((_, weight),), size = rbm.neighbours(side), rbm.size([side])
            bias, base = rbm.biases[side].numpy(), join(self._bases, layers).numpy()
            blank = np.zeros((self.count, words_for(size)), np.int64)
            bits = pack_bits(join(state, layers).float().numpy()) if side == "x" else blank
            groups = one_hot_groups(unpinned(rbm.units[side]), size)
            made = make_side(weight.to_dense().numpy(), bias, base, bits, groups)
            self._sides.append(_pinned(made, energy.pins(layers)))

    @staticmethod
    def handles(energy: Energy, kept: Collection[str]) -> bool:
        return (
            bool(energy.weights)
            and not energy.graphs
            and energy.separates(kept)
            and energy.discrete
            and all(energy.size([layer]) for layer in energy.units)
            and energy.pins(energy.without(kept)) is None
            and energy.coupling is None
            and kernels_take(*energy.parameters)
        )

    def layer(self, name: str) -> Tensor:
        from pgmzoo.kernels.bits import unpack_bits

        layers = self.kept if name in self.kept else self.summed
        first = self.energy.size(layers[: layers.index(name)])
        bits = self._sides[name in self.kept].bits
        values = torch.from_numpy(unpack_bits(bits, first + self.energy.size([name]), first))
        return 2 * values - 1 if self._lows[name] else values

    def _run(self, betas: Tensor, weigh: bool, move: bool) -> Tensor:
        from pgmzoo.kernels.binary_sweeps import run_sweeps

        kernel = partial(run_sweeps, self._sides[0], self._sides[1])
        return self._call(kernel, betas, weigh, move)


class SiteChains(_KernelChains):
    """For two-valued units on any graph, one unit at a time.

    Nothing is summed out: absent layers are drawn at the first β, and are scored with the rest.
    """

    def __init__(self, energy: Energy, state: State, generator: Generator, start: State) -> None:
        super().__init__(energy, state, generator, start)
        self._state, self._generator, self._start = state, generator, start
        self._model = as_bits(energy)
        self._order = site_layout.layout(self._model.graph).order
        self._wiring = site_layout.wiring(self._model)
        self._sites: Any = None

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
        return self._call(partial(run_sites, self._wiring, sites), betas, weigh, move)

    def _begin(self, beta: Tensor) -> Any:
        from pgmzoo.kernels.bits import pack_bits
        from pgmzoo.kernels.site_sweeps import make_sites

        rung = self.energy.temper(beta, self._start)
        state = join(sweep(rung, self._state, self.summed, self._generator), self.energy.units)
        bits, bias, base = (
            part.index_select(-1, self._order).numpy()
            for part in (state.float(), self._model.bias, join(self._bases, self._bases))
        )
        known = self.energy.pins(self.energy.units)
        sites = make_sites(bias, base, pack_bits(bits))
        return _pinned(sites, None if known is None else known.index_select(-1, self._order))


def _pinned(side: Any, known: Tensor | None) -> Any:
    """Hold the known units in place by their fields at β = 0, which no log ratio involves."""
    if known is None:
        return side
    base = torch.from_numpy(side.base).expand(len(known), -1).clone()
    units = base[:, : known.shape[1]]
    torch.where(known.isnan(), units, (known - 0.5) * _IRRESISTIBLE, out=units)
    return side._replace(base=base.numpy())


def make_chains(
    energy: Energy, state: State, generator: Generator, start: State | None = None
) -> Chains:
    """Chains that begin at `state`, compiled where a kernel fits the energy."""
    kind: Callable[[Energy, State, Generator, State], Chains] = TorchChains
    energy = energy.sized_like(state)
    if CompiledChains.handles(energy, state):
        kind = CompiledChains
    elif is_pairwise(energy) and kernels_take(*energy.parameters):
        kind = SiteChains
    elif not energy.discrete and energy.weights and energy.separates(state):
        kind = DenseChains if energy.coupling is None else kind
    return kind(energy, state, generator, start or energy.biases)
