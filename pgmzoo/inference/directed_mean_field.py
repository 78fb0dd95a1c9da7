"""Mean field for sigmoid belief nets (Saul, Jaakkola, Jordan 1996).

Even under independent units, E softplus(z) of a child's field z has no closed form. For any ξ,

    E softplus(z) ≤ ξ E z + log(E exp(−ξ z) + E exp((1 − ξ) z)),

and those expectations factor over the parents. The means and each child's ξ rise on the bound on
log p(x) that this gives.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pgmzoo.core.energy import State
from pgmzoo.core.layouts import sized_like, spans
from pgmzoo.core.products import kernels_take
from pgmzoo.core.rows import chunks
from pgmzoo.core.sigmoid_net import SigmoidNet
from pgmzoo.core.tilting import mean_shifts, tilted_moments
from pgmzoo.core.units import LOW_VALUES, Bernoulli, Gaussian, Units
from pgmzoo.inference.adam import adam_step

STEPS = 150


class Layer(NamedTuple):
    """Independent bits, and the slopes of the bound, which its terms add to."""

    logits: Tensor
    means: Tensor
    for_logits: Tensor
    for_means: Tensor


class Children(NamedTuple):
    """Units of one kind, and the term E log p(values | parents) that they add to the bound."""

    units: Units
    parents: Layer
    weight: Tensor
    bias: Tensor
    values: Tensor  # Or their means; 0 where they are missing.
    known: Tensor
    xi_logits: Tensor
    for_xi_logits: Tensor

    def add_slopes(self) -> Tensor:
        """Return E z, which is the slope for the children's own means."""
        field = torch.addmm(self.bias, self.parents.means, self.weight)
        if self.units in LOW_VALUES:
            for_field = self._two_valued(field)
        else:
            for_field = self._real(field) if self.units == Gaussian() else self._softmax()
        self.parents.for_means.addmm_(for_field * self.known, self.weight.T)
        return field

    def _two_valued(self, field: Tensor) -> Tensor:
        """(x − ξ) E z − log(E exp(−ξ z) + E exp((1 − ξ) z)). A spin's ξ runs from −1 to 1."""
        low, share = LOW_VALUES[self.units], self.xi_logits.sigmoid()
        xi = 2 * share - 1 if low else share
        tilts = torch.stack([low - xi, 1 - xi])
        logs, tilted_fields = tilted_moments(self.parents.logits, tilts, self.weight, self.bias)
        shares = logs.softmax(0).mul_(self.known)
        self._less_logs(tilts, shares)
        for_xi = tilted_fields.sub_(field).mul_(shares).sum(0)
        torch.mul(for_xi, (xi - low) * (1 - share), out=self.for_xi_logits)
        return self.values - xi

    def _real(self, field: Tensor) -> Tensor:
        """−((x − E z)² + Var z) / 2, which is exact."""
        self.parents.for_means.addcmul_(self.parents.means - 0.5, self.known @ self.weight.T**2)
        return self.values - field

    def _softmax(self) -> Tensor:
        """x · E z − (Σ x) log Σ E exp z over each group, by Jensen's inequality."""
        tilts = torch.ones_like(self.values)[None]
        logs, _ = tilted_moments(self.parents.logits, tilts, self.weight, self.bias)
        self._less_logs(tilts, self.units.mean(logs) * self.known)
        return self.values

    def _less_logs(self, tilts: Tensor, shares: Tensor) -> None:
        """The slope of −Σ shares × log E exp(tilts × z)."""
        self.parents.for_logits.sub_(mean_shifts(self.parents.logits, tilts, self.weight, shares))


class Bound:
    """For rows `x`. Its `free` parameters are the logits of all hidden units, and then of all ξ."""

    def __init__(self, net: SigmoidNet, x: Tensor, means: Tensor) -> None:
        fields = [net.field(level, mean) for level, mean in enumerate(net.split(means).values())]
        self.free = torch.cat([means.logit(1e-3), torch.cat(fields, 1).clamp(-4, 4)], 1)
        self._slopes, self._top = torch.zeros_like(self.free), net.biases[-1]
        sizes = [part.shape[1] for part in (means, *fields)]
        (logits, for_logits), *xis = zip(
            self.free.split(sizes, 1), self._slopes.split(sizes, 1), strict=True
        )
        self.hidden = Layer(logits, torch.empty_like(means), for_logits, torch.empty_like(means))
        self._layers = list(map(Layer, *(net.split(part).values() for part in self.hidden)))
        self._children = []
        for level, parents in enumerate(self._layers):
            values = self._layers[level - 1].means if level else x.nan_to_num()
            known = torch.ones_like(values) if level else (~x.isnan()).to(x)
            units = Bernoulli() if level else sized_like(net.visible, values)
            for kind, at in spans(units, values.shape[1]):
                weight, bias = net.weights[level][:, at].contiguous(), net.biases[level][at]
                own = [part[:, at] for part in (values, known, *xis[level])]
                self._children.append((level, Children(kind, parents, weight, bias, *own)))

    def slopes(self) -> Tensor:
        """For `free`, as it stands."""
        logits, means, for_logits, for_means = self.hidden
        torch.sigmoid(logits, out=means)
        torch.neg(logits, out=for_means)  # From the entropy.
        for_logits.zero_()
        self._layers[-1].for_means.add_(self._top)
        for level, children in self._children:
            field = children.add_slopes()
            if level:
                self._layers[level - 1].for_means.add_(field)
        for_logits.addcmul_(for_means, means * (1 - means))
        return self._slopes


def mean_field(net: SigmoidNet, x: Tensor, means: Tensor) -> Tensor:
    """The hidden units' means, side by side, at a local optimum reached from `means`."""
    # The kernel holds nothing for each weight, as torch does.
    cost = sum(net.sizes.values()) * 16 if kernels_take(means) else net.connections
    parts = zip(chunks(x, cost), means.split(len(next(chunks(x, cost)))), strict=True)
    return torch.cat([_ascend(Bound(net, rows.to(means), start)) for rows, start in parts])


def _ascend(bound: Bound) -> Tensor:
    state: State = {}
    for step in range(STEPS):
        rate = 0.4 * (1 - step / STEPS) ** 2
        adam_step([bound.free], [bound.slopes()], [state], rate, maximize=True, betas=(0.8, 0.9))
    return bound.hidden.logits.sigmoid()
