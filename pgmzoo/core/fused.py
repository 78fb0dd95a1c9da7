"""A directed layer's steps, with gradients: compiled where that pays, and otherwise torch's."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import linear, softplus
from torch.overrides import has_torch_function

from pgmzoo.core.gradients import Affine, ThroughErrors, ThroughLayer, Tilted, as_rows
from pgmzoo.core.layouts import one_hot_groups, real_span, sized_like, spans
from pgmzoo.core.products import kernels_take, product, sparse_form
from pgmzoo.core.units import LOW_VALUES, Bernoulli, Gaussian, Multinomial, Units, toss

_WORTH_COMPILING = 10_000  # Units in all rows.
_WORDS = Multinomial()  # One that stands for all, whatever their totals.


class Origin(NamedTuple):
    """What some logits were summed from, so that gradients can go straight to the parameters."""

    bits: Any
    weight: Tensor
    bias: Tensor


def _compiled(units: int, *tensors: Tensor) -> bool:
    # A tensor subclass would be lost in a kernel.
    plain = (t.is_cpu and t.dtype == torch.float32 for t in tensors)
    return units >= _WORTH_COMPILING and all(plain) and not has_torch_function(tensors)


def affine(inputs: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Origin | None]:
    """`inputs @ weight + bias`, for rows (..., rows, units) and weights that may be drawn too."""
    if weight.ndim > 2:  # A sampled weight has one batch dimension where the inputs have rows.
        return inputs @ weight.squeeze(-3) + bias, None
    fits = _compiled(inputs.numel(), inputs, weight, bias) and not inputs.requires_grad
    if fits and not torch.is_grad_enabled() and bias.ndim == 1:
        sums = product(as_rows(inputs), weight.detach(), bias.detach())
        return sums.view(*inputs.shape[:-1], -1), None
    kinds, bits = (fits and sparse_form(as_rows(inputs), weight.detach())) or (None, None)
    if not (kinds and kinds.bits):
        return linear(inputs, weight.T, bias) if bias.ndim == 1 else inputs @ weight + bias, None
    return Affine.apply(bits, weight, bias, inputs.shape[:-1]), Origin(bits, weight, bias)


def centred_layer(rows: Tensor, centre: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`(rows − centre) @ weight + bias`. For many rows, moving the bias is the shorter way."""
    if torch.is_grad_enabled() or len(rows) < len(bias):
        return torch.addmm(bias, rows - centre, weight)
    return product(rows, weight.detach(), torch.addmv(bias, weight.T, centre, alpha=-1))


def draw_bits(logits: Tensor) -> Tensor:
    """Bits with these logits, from torch's global generator as Pyro expects."""
    logits = logits.detach()
    if not _compiled(logits.numel(), logits):
        return toss(logits.sigmoid(), None)
    from pgmzoo.kernels.bernoulli import draw_rows

    return torch.from_numpy(draw_rows(logits.numpy(), int(torch.randint(2**63 - 1, ()))))


def layer_log_prob(
    units: Units, field: Tensor, values: Tensor, origin: Origin | None = None
) -> Tensor:
    """log p(values | field), with no entry missing; all but the last dimension broadcast."""
    short, long, bits = field.shape, values.shape, units == Bernoulli()
    if (math.prod(short), len(short)) > (math.prod(long), len(long)):
        short, long = long, short
    repeats = long[-len(short) :] == short  # The kernel broadcasts over leading dimensions only.
    reals = real_span(units, long[-1]) if values.requires_grad else None
    fits = repeats and (reals or not values.requires_grad)
    if not (fits and _compiled(math.prod(long), field, values)):
        return _plain_log_prob(units, field, values)
    from pgmzoo.kernels.scores import score_rows

    training = torch.is_grad_enabled() and (field.requires_grad or values.requires_grad)
    kind: Any = _WORDS if _counts(units) else units
    columns = None if bits else _columns(kind, long[-1])
    totals, errors = score_rows(as_rows(field).numpy(), as_rows(values).numpy(), training, columns)
    result = torch.from_numpy(totals).view(long[:-1])
    result = result + units.log_base(values) if _counts(units) else result
    if training and reals:
        result = ThroughErrors.apply(result, errors[:, reals], values[..., reals], -1)
    if not training:
        return result
    if origin is not None and field.shape == long:
        return ThroughLayer.apply(result, errors, *origin)
    return ThroughErrors.apply(result, errors, field, 1)


def _plain_log_prob(units: Units, field: Tensor, values: Tensor) -> Tensor:
    if units == Bernoulli():
        return (values * field - softplus(field, threshold=40)).sum(-1)
    if units == Gaussian():  # From the differences, as large values would cancel.
        return units.log_base(values - field) - field.shape[-1] * math.log(2 * math.pi) / 2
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


def tilted_softplus(logits: Tensor, scales: Tensor, weight: Tensor) -> Tensor:
    """Σ_j softplus(logits_j + scales_i × weight_ji), for each row and i."""
    if logits.is_cpu and logits.dtype == scales.dtype and kernels_take(weight):
        return Tilted.apply(logits, scales, weight)
    return softplus(logits.unsqueeze(2) + scales.unsqueeze(1) * weight).sum(1)
