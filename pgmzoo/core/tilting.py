"""Fields z = parents @ weight + bias of independent bits, under the tilted weights exp(tilt × z).

The parents' logits have shape (rows, parents), and the tilts (any, rows, children). A tilt leaves
the parents independent, and adds tilt × weight to their logits.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from pgmzoo.core.products import kernels_take


def tilted_moments(
    logits: Tensor, tilts: Tensor, weight: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    """log E exp(tilt × z), up to a constant for each row, and the tilted mean of z."""
    if kernels_take(logits, tilts, weight, bias):
        from pgmzoo.kernels.tilts import moments

        logs, means = moments(*(t.contiguous().numpy() for t in (logits, tilts, weight, bias)))
        return torch.from_numpy(logs), torch.from_numpy(means)
    tilted = _tilted(logits, tilts, weight)
    return tilts * bias + softplus(tilted).sum(2), bias + (tilted.sigmoid() * weight).sum(2)


def mean_shifts(logits: Tensor, tilts: Tensor, weight: Tensor, shares: Tensor) -> Tensor:
    """Σ shares × how far each tilt moves each parent's mean, shape (rows, parents)."""
    if kernels_take(logits, tilts, weight, shares):
        from pgmzoo.kernels.tilts import shifts

        given = logits, tilts, weight, shares
        return torch.from_numpy(shifts(*(t.contiguous().numpy() for t in given)))
    moved = _tilted(logits, tilts, weight).sigmoid() - logits.sigmoid().unsqueeze(2)
    return (moved * shares.unsqueeze(2)).sum((0, 3))


def _tilted(logits: Tensor, tilts: Tensor, weight: Tensor) -> Tensor:
    return logits.unsqueeze(2) + tilts.unsqueeze(2) * weight
