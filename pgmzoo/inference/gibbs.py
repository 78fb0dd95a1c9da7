"""Block Gibbs sampling, at any inverse temperature.

Chains move on the path f_β = `energy.temper(β, start)`. They are given the *kept* layers; the
others are summed out wherever a state is scored, and drawn first in every sweep.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, State, count_rows
from pgmzoo.core.products import kernels_take
from pgmzoo.core.randomness import draw_key
from pgmzoo.core.units import Bernoulli

_LONGEST_CALL = 20_000_000_000  # Multiplications; between calls Python can notice Ctrl-C.


def sweep(energy: Energy, state: State, layers: Iterable[str], generator: Generator) -> State:
    """Draw each of `layers` in turn from its distribution given the rest."""
    state, rows = dict(state), count_rows(state)
    for layer in layers:
        field = energy.field(layer, state).expand(rows, -1)
        state[layer] = energy.units[layer].sample(field, generator)
    return state


def draw_independent(energy: Energy, fields: State, count: int, generator: Generator) -> State:
    """`count` rows of the layers in `fields`, each unit drawn on its own."""
    return {
        layer: energy.units[layer].sample(field.expand(count, -1), generator)
        for layer, field in fields.items()
    }


def draw_rest(energy: Energy, state: State, generator: Generator) -> State:
    """The layers that `state` lacks, which must not be connected, drawn given it."""
    fields = {layer: energy.field(layer, state) for layer in energy.units if layer not in state}
    return draw_independent(energy, fields, count_rows(state), generator)


class Chains(ABC):
    """A set of Markov chains. A β is one number or one per chain."""

    def __init__(self, energy: Energy, state: State) -> None:
        self.energy, self.count, self.kept = energy, count_rows(state), list(state)
        self.summed = [layer for layer in energy.units if layer not in state]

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


class CompiledChains(Chains):
    """The same for two layers of binary units on a CPU, in one kernel."""

    def __init__(self, energy: Energy, state: State, generator: Generator, start: State) -> None:
        from pgmzoo.kernels.binary_sweeps import make_side
        from pgmzoo.kernels.bits import pack_bits, words_for

        super().__init__(energy, state)
        self._key, self._clock, self._sides = draw_key(generator), 0, {}
        for layer in self.summed + self.kept:
            ((_, weight),) = energy.neighbours(layer)
            bias, base = energy.biases[layer].numpy(), start[layer].numpy()
            blank = np.zeros((self.count, words_for(len(bias))), np.int64)
            bits = pack_bits(state[layer].float().numpy()) if layer in state else blank
            self._sides[layer] = make_side(weight.numpy(), bias, base, bits)

    @staticmethod
    def handles(energy: Energy) -> bool:
        return (
            (len(energy.units), len(energy.weights)) == (2, 1)
            and all(type(units) is Bernoulli for units in energy.units.values())
            and all(bias.ndim == 1 and len(bias) > 0 for bias in energy.biases.values())
            and energy.coupling is None
            and isinstance(energy.offset, float)
            and kernels_take(*energy.parameters)
        )

    def layer(self, name: str) -> Tensor:
        from pgmzoo.kernels.bits import unpack_bits

        return torch.from_numpy(unpack_bits(self._sides[name].bits, self.energy.size([name])))

    def _run(self, betas: Tensor, weigh: bool, move: bool) -> Tensor:
        from pgmzoo.kernels.binary_sweeps import Run, run_sweeps

        summed, kept = self._sides.values()
        ladder, total = betas.numpy(), np.zeros(self.count if weigh else 0)
        steps = max(16, _LONGEST_CALL // (self.count * (kept.tiles.size + 10_000)))
        for first in range(0, len(ladder) - 1, steps):
            part = np.array(ladder[first : first + steps + 1], np.float32, order="C")
            run_sweeps(summed, kept, Run(part, total, move, self._key, self._clock))
            self._clock += (len(part) - 1) * move
        if weigh:
            total += (ladder[-1].astype(float) - ladder[0]) * self.energy.offset
        return torch.from_numpy(total)


def make_chains(
    energy: Energy, state: State, generator: Generator, start: State | None = None
) -> Chains:
    """Chains that begin at `state`, compiled where a kernel fits the energy."""
    kind = CompiledChains if len(state) == 1 and CompiledChains.handles(energy) else TorchChains
    return kind(energy, state, generator, start or energy.biases)
