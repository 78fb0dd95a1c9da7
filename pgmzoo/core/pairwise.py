"""An energy of two-valued units as one graph of bits, whatever its layers."""

from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from pgmzoo.core.energy import Energy, join
from pgmzoo.core.graphs import Graph
from pgmzoo.core.pinned import unpinned
from pgmzoo.core.units import LOW_VALUES, Bernoulli, Units


class Pairwise(NamedTuple):
    """score = offset + b · bias + Σ_e weights_e b_first b_second, for states low + (1 − low) b."""

    graph: Graph
    weights: Tensor
    bias: Tensor  # (..., units)
    offset: Tensor  # (...), in float64
    low: Tensor

    def values(self, bits: Tensor) -> Tensor:
        low = self.low.to(bits)
        return low + (1 - low) * bits


def is_pairwise(energy: Energy) -> bool:
    """Whether it lists some of its edges, and `as_bits` takes it."""
    two_valued = all(unpinned(units) in LOW_VALUES for units in energy.units.values())
    return bool(energy.graphs) and two_valued and energy.coupling is None


def whole_graph(energy: Energy) -> Graph:
    """The edges among all units side by side, in the order of the energy's weights."""
    sizes = {layer: energy.size([layer]) for layer in energy.units}

    def gather() -> Graph:
        starts, ends = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False)), []
        for a, b in energy.weights:
            if (a, b) in energy.graphs:
                first, second = energy.graphs[a, b].first, energy.graphs[a, b].second
            else:
                places = torch.arange(energy.weights[a, b].numel(), device="cpu")
                first, second = places // max(sizes[b], 1), places % max(sizes[b], 1)
            ends.append(torch.stack([starts[a] + first, starts[b] + second]))
        first, second = torch.cat(ends, dim=1)
        return Graph(first, second, (sum(sizes.values()),) * 2)

    return next(iter(energy.graphs.values())).remember((*sizes.items(), *energy.weights), gather)


def low_value(units: Units) -> int:
    return LOW_VALUES.get(unpinned(units), 0)


def without_spins(energy: Energy) -> Energy:
    """The same scores, with each spin s replaced by the bit (s + 1) / 2."""
    gaps = {layer: 1 - low_value(units) for layer, units in energy.units.items()}
    if all(gap == 1 for gap in gaps.values()):
        return energy
    precise = energy.double()
    lows = {a: bias.new_full(bias.shape[-1:], 1 - gaps[a]) for a, bias in precise.biases.items()}
    fields = {a: precise.field(a, lows) for a in lows}
    # A field has each edge from both of its ends.
    halves = ((precise.biases[a] + fields[a]) @ lows[a] / 2 for a in lows if gaps[a] == 2)
    return replace(
        energy,
        units={a: Bernoulli() if gaps[a] == 2 else units for a, units in energy.units.items()},
        biases={a: (gap * fields[a]).to(energy.biases[a]) for a, gap in gaps.items()},
        weights={(a, b): gaps[a] * gaps[b] * w for (a, b), w in energy.weights.items()},
        offset=sum(halves, precise.offset),
    )


def as_bits(energy: Energy, bits: Energy | None = None) -> Pairwise:
    """The same scores, as a function of one row of bits. `bits` is its `without_spins`."""
    bits = bits or without_spins(energy)
    bias = join(bits.biases, bits.units)
    lows = [bias.new_full((energy.size([a]),), low_value(u)) for a, u in energy.units.items()]
    weights = torch.cat([weight.flatten() for weight in bits.weights.values()])
    offset = torch.as_tensor(bits.offset, dtype=torch.float64, device=bias.device)
    return Pairwise(whole_graph(energy), weights, bias, offset, torch.cat(lows))
