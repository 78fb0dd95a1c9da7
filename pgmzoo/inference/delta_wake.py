"""The compiled twin of `particles.wake`, for a model and a guide that are both sigmoid layers.

Each term of log p and of log q is then a layer given its neighbour, whose gradient is the delta
rule (Neal 1992; Hinton, Dayan, Frey, Neal 1995):

    ∂ log p(s | inputs) / ∂ weight = inputsᵀ (s − E s).

So the whole pass is one step for autograd, which has only to find each term's share in the loss.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pgmzoo.core.energy import State
from pgmzoo.core.fused import compiled_scores, is_compiled, moved_bias, values_gradient
from pgmzoo.core.gradients import as_rows, delta_rule, summed_errors, with_gradients
from pgmzoo.core.pinned import has_gaps
from pgmzoo.core.products import product
from pgmzoo.core.randomness import global_seed
from pgmzoo.core.recording import Direct
from pgmzoo.core.units import Bernoulli, Multinomial, Units


class Link(NamedTuple):
    """It gives a layer the field (inputs − centre) @ weight + bias."""

    weight: Tensor
    bias: Tensor
    centre: Tensor | None = None


class Ladder(NamedTuple):
    """The lists run from the visible layer up."""

    sites: list[str]
    visible: Units
    down: list[Link]
    up: list[Link]
    prior: Tensor | Callable[[Tensor], Tensor]  # The top's logits, or its states' fixed scores.

    def takes(self, x: Tensor, count: int) -> bool:
        units = count * len(x) * (x.shape[-1] + sum(link.bias.shape[0] for link in self.up))
        return x.ndim == 2 and is_compiled(units, x, self.up[0].weight) and not has_gaps(x)


@dataclass(frozen=True)
class Layered(Direct):
    """A model or a guide that does just what its `ladder` says."""

    ladder: Callable[[], Ladder]


class _Field:
    """A link at work, on visible rows or on packed hidden states."""

    def __init__(self, link: Link, inputs: Any) -> None:
        from pgmzoo.kernels.row_sums import bit_product

        self.link, self._inputs = link, inputs
        weight, bias = link.weight.detach(), link.bias.detach()
        if link.centre is not None:
            bias = moved_bias(weight, bias, link.centre)
        if isinstance(inputs, Tensor):
            self.values = product(inputs, weight, bias).numpy()
        else:
            self.values = bit_product(inputs, weight.numpy(), offset=bias.numpy())

    def gradients(self, errors: Any, shares: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(self._inputs, Tensor):  # All particles have the same rows.
            summed = summed_errors(errors, shares, self.values.shape)
            weight, bias = product(self._inputs.T, summed), summed.sum(0)
        else:
            weight, bias = delta_rule(self._inputs, self.link.weight.shape[0], errors, shares)
        if self.link.centre is not None:
            weight.addr_(self.link.centre, bias, alpha=-1)
        return weight, bias


class _Drawn(NamedTuple):
    """A hidden layer, with a row for each particle of each row."""

    field: _Field
    states: Any
    packed: Any


def _ascend(ladder: Ladder, x: Tensor, count: int) -> list[_Drawn]:
    from pgmzoo.kernels.bernoulli import draw_rows
    from pgmzoo.kernels.bits import pack_bits

    layers: list[_Drawn] = []
    for link in ladder.up:
        field = _Field(link, layers[-1].packed if layers else x.detach())
        logits = _by_particle(field.values, x).expand(count, -1, -1).numpy()
        states = draw_rows(logits, global_seed()).reshape(-1, logits.shape[2])
        layers.append(_Drawn(field, states, pack_bits(states)))
    return layers


def guess(ladder: Ladder, x: Tensor, count: int) -> tuple[list[Tensor], list[Tensor]]:
    """Each hidden layer's draws, shape (count, rows, units), and the logits that they came from."""
    layers = _ascend(ladder, x, count)
    states = [_by_particle(layer.states, x) for layer in layers]
    return states, [_by_particle(layer.field.values, x) for layer in layers]


def wake(ladder: Ladder, x: Tensor, count: int) -> tuple[State, State, State]:
    """The model's terms, the guide's, and the hidden layers, as `Particles` has them."""
    hidden, prior, learning = _ascend(ladder, x, count), ladder.prior, torch.is_grad_enabled()
    states = [as_rows(x), *(layer.states for layer in hidden)]
    down = [_Field(link, above.packed) for link, above in zip(ladder.down, hidden, strict=True)]
    fields = [*down, *(layer.field for layer in hidden)]
    kinds = [ladder.visible, *[Bernoulli()] * (len(fields) - 1)]
    terms = list(zip(kinds, (f.values for f in fields), states[:-1] + states[1:], strict=True))
    tops = [prior] if isinstance(prior, Tensor) else []
    terms += [(Bernoulli(), as_rows(logits), states[-1]) for logits in tops]
    totals, errors = zip(*(compiled_scores(*term, learning) for term in terms), strict=True)

    def backward(shares: Tensor) -> list[Tensor | None]:
        pairs = map(_Field.gradients, fields, errors, shares.unbind())
        found = [gradient for pair in pairs for gradient in pair]
        found += [shares[-1].flatten() @ torch.from_numpy(errors[-1]) for _ in tops]
        return [values_gradient(ladder.visible, x, errors[0], shares[0]), *found]

    parameters = [tensor for field in fields for tensor in field.link[:2]]
    stacked = np.stack(totals).reshape(len(terms), count, -1)
    logs = list(with_gradients(stacked, backward, None, x, *parameters, *tops).unbind())
    if isinstance(ladder.visible, Multinomial):
        logs[0] = logs[0] + ladder.visible.log_base(x)
    names, depth = ladder.sites, len(hidden)
    latents = {name: _by_particle(own, x) for name, own in zip(names[1:], states[1:], strict=True)}
    top = logs[-1] if isinstance(prior, Tensor) else prior(latents[names[-1]])
    model = dict(zip(names[::-1], [top, *logs[:depth][::-1]], strict=True))
    return model, dict(zip(names[1:], logs[depth : 2 * depth], strict=True)), latents


def _by_particle(array: Any, x: Tensor) -> Tensor:
    return torch.from_numpy(array.reshape(-1, len(x), array.shape[1]))
