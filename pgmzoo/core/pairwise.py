"""An energy of two-valued units as one graph of bits, whatever its layers."""

from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from pgmzoo.core.energy import Energy, State, join
from pgmzoo.core.graphs import Graph
from pgmzoo.core.units import LOW_VALUES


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
    two_valued = all(units in LOW_VALUES for units in energy.units.values())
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


def as_bits(energy: Energy) -> Pairwise:
    """The same scores, as a function of bits."""
    lows: State = {
        layer: bias.new_full(bias.shape[-1:], LOW_VALUES[energy.units[layer]])
        for layer, bias in energy.biases.items()
    }
    gaps = {layer: 1 - LOW_VALUES[units] for layer, units in energy.units.items()}
    weights = [gaps[a] * gaps[b] * weight.flatten() for (a, b), weight in energy.weights.items()]
    biases, offset = energy.biases, energy.offset
    if any(gap != 1 for gap in gaps.values()):
        precise, state = energy.double(), {layer: low.double() for layer, low in lows.items()}
        biases = {a: (gap * precise.field(a, state)).to(lows[a]) for a, gap in gaps.items()}
        offset = precise.score(state)
    bias = join(biases, energy.units)
    offset = torch.as_tensor(offset, dtype=torch.float64, device=bias.device)
    return Pairwise(whole_graph(energy), torch.cat(weights), bias, offset, join(lows, lows))
