"""Recognition networks: the guides of layered directed models."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Generator, Tensor, nn

from pgmzoo.core.checks import check_count
from pgmzoo.core.fused import is_compiled, moved_bias
from pgmzoo.core.randomness import initial_noise
from pgmzoo.core.recording import sample
from pgmzoo.core.sites import Bits, bits_below, module_params
from pgmzoo.inference.delta_wake import Link


def initial_weight(inputs: int, outputs: int, generator: Generator) -> nn.Parameter:
    scale = 1 / (inputs + outputs) ** 0.5
    return nn.Parameter(initial_noise(inputs, outputs, scale, generator))


class Perceptron(nn.Module):
    """From one layer to the next one, through tanh layers if `widths` has more than two."""

    centre: Tensor

    def __init__(self, widths: Sequence[int], generator: Generator) -> None:
        super().__init__()
        self.weights = nn.ParameterList(
            initial_weight(a, b, generator) for a, b in pairwise(widths)
        )
        self.biases = nn.ParameterList(torch.zeros(width) for width in widths[1:])
        self.register_buffer("centre", torch.full((widths[0],), 0.5))

    @property
    def link(self) -> Link:
        """Its first layer, live."""
        return Link(self.weights[0], self.biases[0], self.centre)

    def first_layer(self) -> tuple[Tensor, Tensor]:
        """Its weight, and its bias for inputs that are not centred."""
        weight = self.weights[0].detach()
        return weight, self.biases[0].detach() - self.centre @ weight

    def assign(self, weight: Tensor, bias: Tensor, centre: Tensor) -> None:
        """Make these the `first_layer`."""
        self.centre.copy_(centre)
        self.weights[0].detach().copy_(weight)
        self.biases[0].detach().copy_(bias + self.centre @ weight)

    def forward(self, inputs: Tensor) -> Bits:
        (weight, bias), *rest = zip(self.weights, self.biases, strict=True)
        # Centred inputs learn far better. Many are left binary, and so fast, by moving the bias.
        if not is_compiled(inputs.numel()):
            bits = bits_below(inputs - self.centre, weight, bias)
        else:
            bits = bits_below(inputs, weight, moved_bias(weight, bias, self.centre))
        for weight, bias in rest:
            bits = Bits(bits.like.tanh() @ weight + bias)
        return bits


class Recognition(nn.Module):
    """The guide that `SBN`'s argument `guide` describes."""

    def __init__(self, sizes: Sequence[int], guide: Any, generator: Generator) -> None:
        super().__init__()
        self.widths: list[int] | None = None  # Known only for a guide that is ours.
        self.layers, self.program = nn.ModuleList(), None
        if callable(guide) and not isinstance(guide, nn.ModuleList):
            self.program = guide
            return
        parts = (
            list(guide)
            if isinstance(guide, Sequence | nn.ModuleList)
            else [guide] * (guide is not None)
        )
        if not any(isinstance(part, nn.Module) for part in parts):
            self.widths = [check_count("a width in guide", width, most=2**15) for width in parts]
            parts = [Perceptron([a, *self.widths, b], generator) for a, b in pairwise(sizes)]
        elif len(parts) != len(sizes) - 1:
            raise ValueError(f"guide has {len(parts)} modules for {len(sizes) - 1} hidden layers")
        self.layers.extend(parts)

    @property
    def layered(self) -> bool:
        return self.program is None

    def begin(self, means: list[Tensor], fields: list[Tensor]) -> None:
        """Centre each layer's input on its mean, and start it at its field. Users' own are left."""
        for level, layer in enumerate(self.layers):
            if isinstance(layer, Perceptron):
                layer.centre.copy_(means[level])
                layer.biases[-1].detach().copy_(fields[level + 1])

    @property
    def usual_row(self) -> Tensor | None:
        """What stands in for missing entries: the centre, at which they add nothing to a field."""
        first = self.layers[0] if self.layers else None
        return first.centre if isinstance(first, Perceptron) else None

    def declare(self, prefix: str) -> None:
        module_params(f"{prefix}recognition.", self)

    def forward(self, rows: Tensor, sites: Sequence[str]) -> Tensor:
        """Sample each layer given the one below, and return the last."""
        for site, layer in zip(sites, self.layers, strict=True):
            above = layer(rows)
            rows = sample(site, above if isinstance(above, Bits) else Bits(above))
        return rows
