"""A directed layer's steps, with gradients: compiled where that pays, and otherwise torch's."""

import math
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, softplus
from torch.overrides import has_torch_function

from pgmzoo.core.gradients import as_rows, delta_rule, summed_errors, with_gradients
from pgmzoo.core.layouts import one_hot_groups, real_span, sized_like, spans
from pgmzoo.core.products import product, sparse_form
from pgmzoo.core.randomness import global_seed
from pgmzoo.core.units import (
    HALF_LOG_TWO_PI,
    LOW_VALUES,
    Bernoulli,
    Gaussian,
    Multinomial,
    Units,
    toss,
)

_WORTH_COMPILING = 10_000  # Units in all rows.
_WORDS = Multinomial()  # One that stands for all, whatever their totals.


class Origin(NamedTuple):
    """What some logits were summed from, so that gradients can go straight to the parameters."""

    inputs: Tensor
    bits: Any  # The same, packed.
    weight: Tensor
    bias: Tensor


def is_compiled(units: int, *tensors: Tensor) -> bool:
    # A tensor subclass would be lost in a kernel.
    plain = (t.is_cpu and t.dtype == torch.float32 for t in tensors)
    return units >= _WORTH_COMPILING and all(plain) and not has_torch_function(tensors)


def affine(inputs: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Origin | None]:
    """`inputs @ weight + bias`, for rows (..., rows, units) and weights that may be drawn too."""
    if weight.ndim > 2:  # A sampled weight has one batch dimension where the inputs have rows.
        return inputs @ weight.squeeze(-3) + bias, None
    fixed = bias.ndim == 1 and not inputs.requires_grad
    if not (fixed and is_compiled(inputs.numel(), inputs, weight, bias)):
        return _plain_affine(inputs, weight, bias), None
    rows, shape = inputs.reshape(-1, len(weight)), (*inputs.shape[:-1], -1)
    if not torch.is_grad_enabled():
        return product(rows, weight.detach(), bias.detach()).view(shape), None
    found = sparse_form(rows, weight.detach())
    if not (found and found[0].bits):
        return _plain_affine(inputs, weight, bias), None
    from pgmzoo.kernels.row_sums import bit_product

    bits = found[1]

    def quick(gradient: Tensor) -> tuple[Tensor, Tensor]:
        return delta_rule(bits, len(weight), as_rows(gradient), torch.ones(len(bits)))

    sums = bit_product(bits, weight.detach().numpy(), offset=bias.detach().numpy()).reshape(shape)
    logits = with_gradients(sums, quick, partial(_plain_affine, inputs), weight, bias)
    return logits, Origin(inputs, bits, weight, bias)


def _plain_affine(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return linear(inputs, weight.T, bias) if bias.ndim == 1 else inputs @ weight + bias


def centred_layer(rows: Tensor, centre: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`(rows − centre) @ weight + bias`. For many rows, moving the bias is the shorter way."""
    if torch.is_grad_enabled() or len(rows) < len(bias):
        return torch.addmm(bias, rows - centre, weight)
    return product(rows, weight.detach(), moved_bias(weight, bias, centre))


def moved_bias(weight: Tensor, bias: Tensor, centre: Tensor) -> Tensor:
    """The bias that gives plain inputs the field that `bias` gives centred ones."""
    return torch.addmv(bias, weight.T, centre, alpha=-1)


def draw_bits(logits: Tensor) -> Tensor:
    """Bits with these logits, from torch's global generator as Pyro expects."""
    logits = logits.detach()
    if not is_compiled(logits.numel(), logits):
        return toss(logits.sigmoid(), None)
    from pgmzoo.kernels.bernoulli import draw_rows

    return torch.from_numpy(draw_rows(logits.numpy(), global_seed()))


def layer_log_prob(
    units: Units, field: Tensor, values: Tensor, origin: Origin | None = None
) -> Tensor:
    """log p(values | field), with no entry missing; all but the last dimension broadcast."""
    short, long = sorted([field.shape, values.shape], key=lambda s: (math.prod(s), len(s)))
    repeats = long[-len(short) :] == short  # The kernel broadcasts over leading dimensions only.
    known = not values.requires_grad or real_span(units, long[-1])
    if not (repeats and known and is_compiled(math.prod(long), field, values)):
        return _plain_log_prob(units, field, values)
    found = _scored(units, field, values, origin if field.shape == long else None, long)
    return found + units.log_base(values) if _counts(units) else found


def _scored(
    units: Units, field: Tensor, values: Tensor, origin: Origin | None, shape: torch.Size
) -> Tensor:
    training = torch.is_grad_enabled() and (field.requires_grad or values.requires_grad)
    totals, errors = compiled_scores(units, as_rows(field), as_rows(values), training)
    if not training:
        return torch.from_numpy(totals).view(shape[:-1])

    def quick(gradient: Tensor) -> tuple[Tensor | None, ...]:
        for_values = values_gradient(units, values, errors, gradient)
        if origin is None:
            return for_values, summed_errors(errors, gradient, field.shape)
        return for_values, *delta_rule(origin.bits, len(origin.weight), errors, gradient)

    def plain(values: Tensor, *sources: Tensor) -> Tensor:
        field = sources[0] if origin is None else _plain_affine(origin.inputs, *sources)
        return _plain_log_prob(units, field, values)

    sources = [field] if origin is None else [origin.weight, origin.bias]
    return with_gradients(totals.reshape(shape[:-1]), quick, plain, values, *sources)


def compiled_scores(units: Units, fields: Any, values: Any, with_errors: bool) -> tuple[Any, Any]:
    """`score_rows`, which leaves out the number of orders that word counts can come in."""
    from pgmzoo.kernels.scores import score_rows

    kind: Any = _WORDS if _counts(units) else units
    columns = None if units == Bernoulli() else _columns(kind, fields.shape[1])
    return score_rows(fields, values, with_errors, columns)


def values_gradient(units: Units, values: Tensor, errors: Any, shares: Tensor) -> Tensor | None:
    """Of those scores, weighted by `shares`. Only reals have one."""
    if not values.requires_grad:
        return None
    reals, gradient = real_span(units, values.shape[-1]), torch.zeros_like(values)
    own = gradient[..., reals]
    own -= summed_errors(errors[:, reals], shares, own.shape)
    return gradient


def _plain_log_prob(units: Units, field: Tensor, values: Tensor) -> Tensor:
    if units == Bernoulli():
        return (values * field - softplus(field, threshold=40)).sum(-1)
    if units == Gaussian():  # From the differences, as large values would cancel.
        return units.log_base(values - field) - field.shape[-1] * HALF_LOG_TWO_PI
    units = sized_like(units, values)
    return (values * field).sum(-1) + units.log_base(values) - units.log_normalizer(field)


def _counts(units: Units) -> bool:
    return isinstance(units, Multinomial)


@lru_cache(maxsize=32)
def _columns(units: Any, size: int) -> Any:
    from pgmzoo.kernels.scores import Columns

    widths = {kind: at.stop - at.start for kind, at in spans(units, size)}
    groups = np.array([(0, size)] if _counts(units) else one_hot_groups(units, size), np.int64)
    two_valued, low = sum(widths.get(kind, 0) for kind in LOW_VALUES), LOW_VALUES.get(units, 0)
    return Columns(two_valued, float(low), widths.get(Gaussian(), 0), groups.reshape(-1, 2))
