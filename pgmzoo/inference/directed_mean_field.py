"""Mean field for sigmoid belief nets (Saul, Jaakkola, Jordan 1996).

Even under independent units, E softplus(z) of a child's field z has no closed form. For any ξ,

    E softplus(z) ≤ ξ E z + log(E exp(−ξ z) + E exp((1 − ξ) z)),

and those expectations factor over the parents. The means and each child's ξ rise on that bound.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from pgmzoo.core.energy import State
from pgmzoo.core.fused import tilted_softplus
from pgmzoo.core.layouts import spans
from pgmzoo.core.products import kernels_take
from pgmzoo.core.rows import chunks
from pgmzoo.core.sigmoid_net import SigmoidNet
from pgmzoo.core.units import LOW_VALUES, Bernoulli, Gaussian, Units
from pgmzoo.inference.adam import adam_step

STEPS = 150


class Children(NamedTuple):
    """Units whose field z comes from independent parents with these logits."""

    parents: Tensor
    weight: Tensor
    bias: Tensor

    def log_mean_exp(self, scale: Tensor) -> Tensor:
        """log E exp(scale × z), for scales of shape (any, rows, children)."""
        parents = self.parents.repeat(len(scale), 1)
        tilted = tilted_softplus(parents, scale.flatten(0, 1), self.weight).view_as(scale)
        return scale * self.bias + tilted - softplus(self.parents).sum(1, True)


def bound(net: SigmoidNet, x: Tensor, logits: Tensor, slopes: list[Tensor]) -> Tensor:
    """A lower bound on each row's log p(x); `slopes` are the ξ of each layer with parents."""
    hidden = list(net.split(logits).values())
    known, x = ~x.isnan(), x.nan_to_num()
    means = [x, *(layer.sigmoid() for layer in hidden)]
    entropy = softplus(logits) - logits * logits.sigmoid()
    total = entropy.sum(1) + (means[-1] * net.biases[-1] + logsigmoid(-net.biases[-1])).sum(1)
    for level, slope in enumerate(slopes):
        field, units = net.field(level, means[level + 1]), Bernoulli() if level else net.visible
        for kind, at in spans(units, field.shape[1]):
            children = Children(hidden[level], net.weights[level][:, at], net.biases[level][at])
            terms = _terms(kind, means[level][:, at], children, field[:, at], slope[:, at])
            total = total + (terms if level else known[:, at] * terms).sum(1)
    return total + net.visible.log_base(x)


def _terms(units: Units, x: Tensor, children: Children, field: Tensor, slope: Tensor) -> Tensor:
    """E log p(x | parents): exact for a Gaussian. Softmaxes are bounded by Jensen's inequality."""
    if units == Gaussian():
        means = children.parents.sigmoid()
        variance = means * (1 - means) @ children.weight.square()
        return x * field - units.terms(field)[1] - variance / 2
    if units in LOW_VALUES:  # For a spin, 2 cosh z = exp(−z) (1 + exp(2 z)).
        low = LOW_VALUES[units]
        slope = 2 * slope if low else slope
        tilts = children.log_mean_exp(torch.stack([-slope, 1 - low - slope]))
        return (x - low - slope) * field - torch.logaddexp(*tilts)
    softened = children.log_mean_exp(torch.ones_like(slope)[None])[0]
    return x * (field - softened + units.terms(softened)[0])


def mean_field(net: SigmoidNet, x: Tensor, means: Tensor) -> Tensor:
    """The hidden units' means, side by side, at a local optimum reached from `means`."""
    # The kernel holds nothing for each weight, as torch does.
    cost = sum(net.sizes.values()) * 16 if kernels_take(means) else net.connections
    parts = zip(chunks(x, cost), means.split(len(next(chunks(x, cost)))), strict=True)
    return torch.cat([_ascend(net, rows.to(means), start) for rows, start in parts])


@torch.enable_grad()
def _ascend(net: SigmoidNet, x: Tensor, means: Tensor) -> Tensor:
    logits = means.logit(1e-3).requires_grad_()
    above = net.split(means).values()
    slopes = [
        net.field(level, mean).clamp(-4, 4).requires_grad_() for level, mean in enumerate(above)
    ]
    free = [logits, *slopes]
    states: list[State] = [{} for _ in free]
    for step in range(STEPS):
        total = bound(net, x, logits, [slope.sigmoid() for slope in slopes]).sum()
        gradients = torch.autograd.grad(total, free, allow_unused=True)
        rate = 0.4 * (1 - step / STEPS) ** 2
        adam_step(
            [p.detach() for p in free], gradients, states, rate, maximize=True, betas=(0.8, 0.9)
        )
    return logits.detach().sigmoid()
