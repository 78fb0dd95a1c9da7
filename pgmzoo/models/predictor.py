"""The feed-forward net that backpropagation makes of a deep model's upward weights."""

from itertools import pairwise

import torch
from torch import Generator, Tensor, nn

from pgmzoo.core.energy import Energy, layer_names
from pgmzoo.core.fused import centred_layer
from pgmzoo.core.units import Bernoulli
from pgmzoo.evaluation import marginal

_WIDE = 200  # Narrower layers lose fewer of their units to dropout.


class Predictor(nn.Module):
    """Sigmoid layers with copies of `layers`' weights and biases, and a linear one on top.

    With `feedback` they are a DBM's. Each layer then also reads the mean field of the one above it,
    from a frozen copy of that machine (Salakhutdinov, Hinton 2009).

    Every layer measures its inputs from their means, which suits sigmoid units.
    """

    centres: Tensor
    frozen: Tensor
    resting: Tensor
    shift: Tensor  # With `scale`, turns standardised outputs into a regression's own units.
    scale: Tensor

    def __init__(
        self, layers: list[tuple[Tensor, Tensor]], outputs: int, feedback: bool = False
    ) -> None:
        super().__init__()
        like = layers[0][0]
        self.sizes = [len(like), *(len(bias) for _, bias in layers)]
        self._above = [*(self.sizes[2:] if feedback else [0] * (len(layers) - 1)), 0, 0]
        layers = [*layers, (like.new_zeros(self.sizes[-1], outputs), like.new_zeros(outputs))]
        self.weights = nn.ParameterList(
            torch.cat([weight, layers[level + 1][0].T]) if self._above[level] else weight.clone()
            for level, (weight, _) in enumerate(layers)
        )
        self.biases = nn.ParameterList(bias.clone() for _, bias in layers)
        machine = [p.flatten() for layer in layers[:-1] for p in layer] if any(self._above) else []
        self.register_buffer("frozen", torch.cat([like.new_zeros(0), *machine]))
        self.register_buffer("resting", like.new_zeros(sum(self._above)))
        self.register_buffer("centres", like.new_zeros(sum(map(len, self.weights))))
        self.register_buffer("shift", like.new_zeros(outputs, dtype=torch.float64))
        self.register_buffer("scale", like.new_ones(outputs, dtype=torch.float64))

    def standardise(self, targets: Tensor) -> None:
        self.shift.copy_(targets.nanmean(0).nan_to_num())
        spread = (targets - self.shift.to(targets)).square().nanmean(0).sqrt()
        self.scale.copy_(spread.where(spread > 0, 1))

    def inputs(self, rows: Tensor) -> Tensor:
        """What `forward` reads: the rows, and beside them any mean fields."""
        if not any(self._above):
            return rows
        names, pairs = layer_names(len(self.sizes)), list(pairwise(self.sizes))
        parts = self.frozen.split([size for a, b in pairs for size in (a * b, b)])
        weights = [weight.view(pair) for weight, pair in zip(parts[::2], pairs, strict=True)]
        energy = Energy(
            dict.fromkeys(names, Bernoulli()),
            dict(zip(names, [self.frozen.new_zeros(self.sizes[0]), *parts[1::2]], strict=True)),
            dict(zip(pairwise(names), weights, strict=True)),
        )
        means = marginal.hidden_means(energy, rows, energy.split(self.resting, names[2:]))
        return torch.cat([rows, *(means[layer].to(rows) for layer in names[2:])], dim=1)

    def forward(
        self, inputs: Tensor, dropout: float = 0.0, generator: Generator | None = None
    ) -> Tensor:
        return self._layers(inputs, dropout, generator, centring=False)

    @torch.no_grad()
    def centre_on(self, inputs: Tensor) -> None:
        """Take the means from these rows, and move the biases so that nothing else changes."""
        self._layers(inputs, 0.0, None, centring=True)

    def _layers(
        self, inputs: Tensor, dropout: float, generator: Generator | None, centring: bool
    ) -> Tensor:
        below, *above = inputs.split([self.sizes[0], *self._above], dim=1)
        centres = self.centres.split([len(weight) for weight in self.weights])
        for level, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            seen = below.sigmoid() if level else below
            seen = torch.cat([seen, above[level]], dim=1) if self._above[level] else seen
            if centring:
                bias += (seen.mean(0) - centres[level]) @ weight
                centres[level].copy_(seen.mean(0))
            if dropout and generator is not None:
                mask = _mask(seen, dropout * min(1, len(weight) / _WIDE), generator)
                below = torch.addmm(bias, (seen - centres[level]) * mask, weight)
            else:
                below = centred_layer(seen, centres[level], weight, bias)
        return below


def _mask(like: Tensor, share: float, generator: Generator) -> Tensor:
    """Zero with about this probability, and of mean 1. A draw gives eight units a byte each."""
    words = torch.empty(-(-like.numel() // 8), dtype=torch.int64, device=like.device)
    noise = words.random_(-(2**63), None, generator=generator).view(torch.uint8)[: like.numel()]
    dropped = min(round(256 * share), 255)
    return (noise >= dropped).view(like.shape).to(like).mul_(256 / (256 - dropped))
