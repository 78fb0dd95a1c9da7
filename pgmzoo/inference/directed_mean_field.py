"""Mean field for sigmoid belief nets (Saul, Jaakkola, Jordan 1996).

Even under independent units, E softplus(z) of a child's field z has no closed form. For any ξ,

    E softplus(z) ≤ ξ E z + log(E exp(−ξ z) + E exp((1 − ξ) z)),

and those expectations factor over the parents. The means and each child's ξ rise on that bound.
"""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from pgmzoo.core.energy import State
from pgmzoo.core.layouts import spans
from pgmzoo.core.rows import chunks
from pgmzoo.core.sigmoid_net import SigmoidNet
from pgmzoo.core.units import Bernoulli, Gaussian, Spin
from pgmzoo.inference.adam import adam_step

_STEPS = 150


def bound(net: SigmoidNet, x: Tensor, logits: Tensor, slopes: list[Tensor]) -> Tensor:
    """A lower bound on each row's log p(x); `slopes` are the ξ of each layer with parents."""
    hidden = list(net.split(logits).values())
    known, x = ~x.isnan(), x.nan_to_num()
    means = [x, *(layer.sigmoid() for layer in hidden)]
    entropy = -(logits.sigmoid() * logsigmoid(logits) + (-logits).sigmoid() * logsigmoid(-logits))
    total = entropy.sum(1) + (means[-1] * net.biases[-1] + logsigmoid(-net.biases[-1])).sum(1)
    for level, slope in enumerate(slopes):
        low, high = (_log_mean_exp(net, level, hidden[level], t) for t in (-slope, 1 - slope))
        field = net.field(level, means[level + 1])
        terms = (means[level] - slope) * field - low.logaddexp(high)
        if level == 0:
            terms = known * _visible_terms(net, x, hidden[0], field, slope, terms)
            total = total + net.visible.log_base(x)
        total = total + terms.sum(1)
    return total


def _visible_terms(
    net: SigmoidNet, x: Tensor, logits: Tensor, field: Tensor, slope: Tensor, of_bits: Tensor
) -> Tensor:
    """A Gaussian's term is exact. Other normalizers are bounded by Jensen's inequality."""
    parts = []
    for units, at in spans(net.visible, x.shape[1]):
        if units == Bernoulli():
            parts.append(of_bits[:, at])
        elif units == Gaussian():
            variance = logits.sigmoid() * (-logits).sigmoid() @ net.weights[0][:, at].square()
            parts.append(x[:, at] * field[:, at] - units.terms(field[:, at])[1] - variance / 2)
        elif units == Spin():  # 2 cosh z = exp(−z) (1 + exp(2 z))
            low, high = (_log_mean_exp(net, 0, logits, 2 * t) for t in (-slope, 1 - slope))
            parts.append((x + 1 - 2 * slope) * field - low.logaddexp(high))
        else:
            softened = _log_mean_exp(net, 0, logits, torch.ones_like(slope))[:, at]
            parts.append(x[:, at] * (field[:, at] - softened + units.terms(softened)[0]))
    return torch.cat(parts, dim=1)


def _log_mean_exp(net: SigmoidNet, level: int, logits: Tensor, scale: Tensor) -> Tensor:
    """log E exp(scale × z) for each child, from its parents' logits."""
    tilted = logits.unsqueeze(2) + scale.unsqueeze(1) * net.weights[level]
    parents = logsigmoid(-logits).sum(1, keepdim=True) - logsigmoid(-tilted).sum(1)
    return scale * net.biases[level] + parents


def mean_field(net: SigmoidNet, x: Tensor, means: Tensor) -> Tensor:
    """The hidden units' means, side by side, at a local optimum reached from `means`."""
    parts = zip(
        chunks(x, net.connections), means.split(len(next(chunks(x, net.connections)))), strict=True
    )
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
    for step in range(_STEPS):
        total = bound(net, x, logits, [slope.sigmoid() for slope in slopes]).sum()
        gradients, rate = (
            torch.autograd.grad(total, free, allow_unused=True),
            0.4 * (1 - step / _STEPS) ** 2,
        )
        adam_step(
            [p.detach() for p in free], gradients, states, rate, maximize=True, betas=(0.8, 0.9)
        )
    return logits.detach().sigmoid()
