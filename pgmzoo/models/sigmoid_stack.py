"""One half of an autoencoder."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn

from pgmzoo.core.fused import centred_layer
from pgmzoo.core.randomness import initial_noise


class SigmoidStack(nn.Module):
    """Sigmoid layers and a last, linear one. Each measures its inputs from their means."""

    centres: Tensor

    def __init__(self, sizes: Sequence[int], generator: Generator) -> None:
        super().__init__()
        self._inputs = list(sizes[:-1])
        # A sigmoid's slope is at most ¼, which the weights after it make up for.
        self.weights = nn.ParameterList(
            initial_noise(a, b, (4 if level else 1) * (2 / (a + b)) ** 0.5, generator)
            for level, (a, b) in enumerate(pairwise(sizes))
        )
        self.biases = nn.ParameterList(torch.zeros(size) for size in sizes[1:])
        centres = [torch.full((size,), 0.5 * bool(n)) for n, size in enumerate(self._inputs)]
        self.register_buffer("centres", torch.cat(centres))

    def forward(self, rows: Tensor, centring: bool = False) -> Tensor:
        """With `centring`, take the means from these rows; the biases make up for it."""
        layers = zip(self.weights, self.biases, self.centres.split(self._inputs), strict=True)
        for level, (weight, bias, centre) in enumerate(layers):
            rows = rows.sigmoid() if level else rows
            if centring:
                bias += (rows.mean(0) - centre) @ weight
                centre.copy_(rows.mean(0))
            rows = centred_layer(rows, centre, weight, bias)
        return rows

    @torch.no_grad()
    def assign(self, layers: Sequence[tuple[Tensor, Tensor]]) -> None:
        """Take these weights, and biases for inputs that are not centred."""
        self.centres.zero_()
        for weight, bias, given in zip(self.weights, self.biases, layers, strict=True):
            weight.copy_(given[0])
            bias.copy_(given[1])
