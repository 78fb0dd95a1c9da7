"""Chains whose runs of sweeps are calls of a kernel, on a CPU."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, State, join
from pgmzoo.core.layouts import beside, is_discrete, one_hot_groups, spans
from pgmzoo.core.pairwise import as_bits, low_value, without_spins
from pgmzoo.core.pinned import unpinned
from pgmzoo.core.products import kernels_take
from pgmzoo.core.randomness import draw_key
from pgmzoo.core.units import Bernoulli, Multinomial, Units
from pgmzoo.inference import site_layout
from pgmzoo.inference.gibbs import Chains, sweep

_IRRESISTIBLE = 1e25
_LONGEST_CALL = 20_000_000_000  # Multiplications; between calls Python can notice Ctrl-C.


class _KernelChains(Chains):
    """The kernels see spins as bits."""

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
        from pgmzoo.kernels.sweeps import Run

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
    """For energies whose edges all join kept to summed layers."""

    def __init__(self, energy: Energy, state: State, generator: Generator, start: State) -> None:
        from pgmzoo.kernels.bits import pack_bits, words_for
        from pgmzoo.kernels.sides import make_side

        super().__init__(energy, state, generator, start)
        rbm, self._sides, self._extras = self._in_bits.folded(self.kept), [], []
        plain = all(k == Bernoulli() for u in rbm.units.values() for k, _ in spans(unpinned(u), 0))
        for side, layers in [("h1", self.summed), ("x", self.kept)]:
            ((_, weight),), size = rbm.neighbours(side), rbm.size([side])
            bias, base = rbm.biases[side].numpy(), join(self._bases, layers).numpy()
            units, known = unpinned(rbm.units[side]), energy.pins(layers)
            values = join(state, layers).float() if side == "x" else None
            bits = np.zeros((self.count, words_for(size)), np.int64)
            bits = bits if values is None else pack_bits(values.numpy())
            extra = one_hot_groups(units, size)
            if not plain:
                self._extras.append(extras := _make_extras(units, size, self.count, values, known))
                span, bits = (extras.first, extras.last), bits & extras.others
                known = known if known is None else _outside(known, *span)
                extra.append(span)
            made = make_side(weight.to_dense().numpy(), bias, base, bits, extra)
            self._sides.append(_pinned(made, known))
        self._both: Any = tuple(self._extras) or None

    @staticmethod
    def handles(energy: Energy, kept: Collection[str]) -> bool:
        return (
            bool(energy.weights)
            and not energy.graphs
            and energy.separates(kept)
            and all(energy.size([layer]) for layer in energy.units)
            and energy.pins(energy.without(kept)) is None
            and energy.coupling is None
            and kernels_take(*energy.parameters)
        )

    def layer(self, name: str) -> Tensor:
        return self._unpacked(name, self._sides[name in self.kept].bits)

    def visit(self, steps: int, layers: list[str]) -> Tensor:
        from pgmzoo.kernels.sweeps import Run, run_sweeps

        if not all(is_discrete(unpinned(self.energy.units[layer])) for layer in layers):
            return super().visit(steps, layers)
        summed, kept = self._sides
        words, ones = summed.bits.shape[1], np.ones((steps + 1, 1), np.float32)
        trail = np.empty((steps, self.count, words + kept.bits.shape[1]), np.int64)
        run = Run(ones, np.zeros(0), True, self._key, self._clock, trail)
        run_sweeps(summed, kept, self._both, run)
        self._clock += steps
        flat = np.split(trail.reshape(steps * self.count, -1), [words], axis=1)
        visited = beside([self._unpacked(layer, flat[layer in self.kept]) for layer in layers])
        return visited.unflatten(0, (steps, -1))

    def _unpacked(self, name: str, bits: Any) -> Tensor:
        from pgmzoo.kernels.bits import unpack_bits

        layers = self.kept if name in self.kept else self.summed
        first = self.energy.size(layers[: layers.index(name)])
        end = first + self.energy.size([name])
        values = torch.from_numpy(unpack_bits(bits, end, first))
        if not is_discrete(unpinned(self.energy.units[name])):
            values += torch.from_numpy(self._extras[name in self.kept].values[:, first:end])
        return 2 * values - 1 if self._lows[name] else values

    def _run(self, betas: Tensor, weigh: bool, move: bool) -> Tensor:
        from pgmzoo.kernels.sweeps import run_sweeps

        summed, kept = self._sides
        return self._call(partial(run_sweeps, summed, kept, self._both), betas, weigh, move)


class SiteChains(_KernelChains):
    """For two-valued units on any graph, one unit at a time.

    Nothing is summed out: absent layers are drawn at the first β, and are scored with the rest.
    """

    def __init__(self, energy: Energy, state: State, generator: Generator, start: State) -> None:
        super().__init__(energy, state, generator, start)
        self._state, self._generator, self._start = state, generator, start
        self._model = as_bits(energy, self._in_bits)
        self._order, self._places, *_ = layout = site_layout.layout(self._model.graph)
        self._wiring = site_layout.wiring(layout, self._model.weights.numpy())
        self._sites: Any = None

    def layer(self, name: str) -> Tensor:
        return self.state[name]

    @property
    def state(self) -> State:
        from pgmzoo.kernels.bits import unpack_bits

        if self._sites is None:
            return {layer: value.clone() for layer, value in self._state.items()}
        bits = torch.from_numpy(unpack_bits(self._sites.bits, len(self._order)))
        values = self._model.values(bits.index_select(1, self._places))
        return self.energy.split(values, list(self.energy.units))

    def _run(self, betas: Tensor, weigh: bool, move: bool) -> Tensor:
        from pgmzoo.kernels.site_sweeps import run_sites

        sites = self._sites = self._sites or self._begin(betas[0].float())
        return self._call(partial(run_sites, self._wiring, sites), betas, weigh, move)

    def _begin(self, beta: Tensor) -> Any:
        from pgmzoo.kernels.bits import pack_bits
        from pgmzoo.kernels.site_sweeps import make_sites

        whole = self._state
        if self.energy.size(self.summed):
            whole = sweep(
                self.energy.temper(beta, self._start), whole, self.summed, self._generator
            )
        state = join(whole, [layer for layer in self.energy.units if layer in whole])
        bits, bias, base = (
            part.index_select(-1, self._order).numpy()
            for part in (state.float(), self._model.bias, join(self._bases, self._bases))
        )
        known = self.energy.pins(self.energy.units)
        sites = make_sites(bias, base, pack_bits(bits))
        return _pinned(sites, None if known is None else known.index_select(-1, self._order))


def _make_extras(
    units: Units, size: int, count: int, values: Tensor | None, known: Tensor | None
) -> Any:
    """Of a side, which may have none."""
    from pgmzoo.kernels.extras import make_extras

    runs = ((kind, at) for kind, at in spans(units, size) if not is_discrete(kind))
    kind, at = next(runs, (units, slice(0, 0)))
    totals: Any = np.broadcast_to(kind.totals, (count, 1)) if isinstance(kind, Multinomial) else []
    extras = make_extras(
        one_hot_groups(units, size),
        (at.start, at.stop),
        size,
        count,
        1 if known is None else len(known),
        totals,
    )
    if values is not None:
        extras.values[:, at] = values[:, at].numpy()
    if known is not None:
        extras.drawn[:, at] = known[:, at].isnan().numpy()
        extras.held[:, at] = known[:, at].nan_to_num().numpy()
    return extras


def _outside(known: Tensor, first: int, last: int) -> Tensor | None:
    """The known values of the two-valued units."""
    if last - first in (0, known.shape[1]):
        return known if last == first else None
    return known.index_fill(1, torch.arange(first, last), torch.nan)


def _pinned(side: Any, known: Tensor | None) -> Any:
    """Hold the known units in place by their fields at β = 0, which no log ratio involves."""
    if known is None:
        return side
    base = torch.from_numpy(side.base).expand(len(known), -1).clone()
    units = base[:, : known.shape[1]]
    torch.where(known.isnan(), units, (known - 0.5) * _IRRESISTIBLE, out=units)
    return side._replace(base=base.numpy())
