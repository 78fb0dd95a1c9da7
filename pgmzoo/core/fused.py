"""The steps of a sigmoid layer, with gradients: compiled where that pays, and otherwise torch's."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import linear, softplus
from torch.overrides import has_torch_function

from pgmzoo.core.products import kernels_take, product, sparse_form
from pgmzoo.core.units import HALF_LOG_TWO_PI, toss

_WORTH_COMPILING = 10_000  # Units in all rows.
_ROUNDED_AWAY = 2.0**-30  # A row with this share of the largest weight cannot change a float32.


class Origin(NamedTuple):
    """What some logits were summed from, so that gradients can go straight to the parameters."""

    bits: Any
    weight: Tensor
    bias: Tensor


def _compiled(units: int, *tensors: Tensor) -> bool:
    # Pyro follows dependencies with a tensor subclass, which a kernel would lose.
    plain = (t.is_cpu and t.dtype == torch.float32 for t in tensors)
    return units >= _WORTH_COMPILING and all(plain) and not has_torch_function(tensors)


def affine(inputs: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Origin | None]:
    """`inputs @ weight + bias`, for rows (..., rows, units) and weights that may be drawn too."""
    if weight.ndim > 2:  # A sampled weight has one batch dimension where the inputs have rows.
        return inputs @ weight.squeeze(-3) + bias, None
    fits = _compiled(inputs.numel(), inputs, weight, bias) and not inputs.requires_grad
    if fits and not torch.is_grad_enabled() and bias.ndim == 1:
        sums = product(_rows(inputs), weight.detach(), bias.detach())
        return sums.view(*inputs.shape[:-1], -1), None
    kinds, bits = (fits and sparse_form(_rows(inputs), weight.detach())) or (None, None)
    if not (kinds and kinds.bits):
        return linear(inputs, weight.T, bias) if bias.ndim == 1 else inputs @ weight + bias, None
    return _Affine.apply(bits, weight, bias, inputs.shape[:-1]), Origin(bits, weight, bias)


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


def bits_log_prob(logits: Tensor, bits: Tensor, origin: Origin | None = None) -> Tensor:
    """Σ log p(bit | logit) over the last dimension; the others broadcast."""
    short, long = logits.shape, bits.shape
    if (math.prod(short), len(short)) > (math.prod(long), len(long)):
        short, long = long, short
    repeats = long[-len(short) :] == short  # The kernel broadcasts over leading dimensions only.
    if not repeats or bits.requires_grad or not _compiled(math.prod(long), logits, bits):
        return (bits * logits - softplus(logits, threshold=40)).sum(-1)
    from pgmzoo.kernels.bernoulli import score_rows

    training = torch.is_grad_enabled() and logits.requires_grad
    totals, errors = score_rows(_rows(logits).numpy(), _rows(bits).numpy(), training)
    result = torch.from_numpy(totals).view(long[:-1])
    if not training:
        return result
    if origin is not None and logits.shape == long:
        return _ThroughLayer.apply(result, errors, *origin, None)
    return _ThroughLogits.apply(result, errors, logits)


def normal_log_prob(field: Tensor, values: Tensor, origin: Origin | None = None) -> Tensor:
    """Σ log N(value | field, 1) over the last dimension; the others broadcast."""
    constant = field.shape[-1] * HALF_LOG_TWO_PI
    if (
        origin is None
        or field.shape[-values.ndim :] != values.shape
        or has_torch_function([values])
    ):
        errors = values - field
        return -0.5 * torch.linalg.vecdot(errors, errors) - constant
    errors = values.detach() - field.detach()
    result = -0.5 * torch.linalg.vector_norm(errors, dim=-1).square() - constant
    return _ThroughLayer.apply(result, _rows(errors).numpy(), *origin, values)


def tilted_softplus(logits: Tensor, scales: Tensor, weight: Tensor) -> Tensor:
    """Σ_j softplus(logits_j + scales_i × weight_ji), for each row and i."""
    if logits.is_cpu and logits.dtype == scales.dtype and kernels_take(weight):
        return _Tilted.apply(logits, scales, weight)
    return softplus(logits.unsqueeze(2) + scales.unsqueeze(1) * weight).sum(1)


def _rows(tensor: Tensor) -> Tensor:
    return tensor.detach().reshape(-1, tensor.shape[-1]).contiguous()


def _delta_rule(bits: Any, units: int, errors: Any, scales: Tensor) -> tuple[Tensor, Tensor]:
    """Σ scale × input × error over the rows, for the weight, and Σ scale × error, for the bias."""
    from pgmzoo.kernels.bits import pack_bits, transpose_bits
    from pgmzoo.kernels.row_sums import bit_product

    factors = scales.flatten().contiguous().numpy()
    kept = ~(abs(factors) <= _ROUNDED_AWAY * abs(factors).max())
    columns = transpose_bits(bits, pack_bits(kept.astype(factors.dtype)[None])[0], units)
    both = bit_product(columns, errors, factors * kept)
    return torch.from_numpy(both[:-1]), torch.from_numpy(both[-1])


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, bits: Any, weight: Tensor, bias: Tensor, shape: torch.Size) -> Tensor:
        from pgmzoo.kernels.row_sums import bit_product

        context.inputs = bits, len(weight)
        sums = bit_product(bits, weight.detach().numpy(), offset=bias.detach().numpy())
        return torch.from_numpy(sums.reshape(*shape, -1))

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (bits, units), errors = context.inputs, _rows(gradient).numpy()
        return None, *_delta_rule(bits, units, errors, torch.ones(len(errors))), None


class _ThroughLayer(torch.autograd.Function):
    """Gives log-probabilities their gradient for the parameters, from that for the logits.

    Gaussian `values` get theirs too, which is the opposite.
    """

    @staticmethod
    def forward(
        context: Any,
        result: Tensor,
        errors: Any,
        bits: Any,
        weight: Tensor,
        bias: Tensor,
        values: Any,
    ) -> Tensor:
        context.inputs = bits, len(weight), errors, getattr(values, "shape", None)
        return result.clone()

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (bits, units, errors, shape), for_values = context.inputs, None
        if context.needs_input_grad[-1]:
            scaled = torch.from_numpy(errors) * -gradient.reshape(-1, 1)
            for_values = scaled.view(-1, *shape).sum(0)
        return None, None, None, *_delta_rule(bits, units, errors, gradient), for_values


class _ThroughLogits(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, result: Tensor, errors: Any, logits: Tensor) -> Tensor:
        context.errors, context.shape = torch.from_numpy(errors), logits.shape
        return result.clone()

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        scaled = context.errors * gradient.reshape(-1, 1)
        return None, None, scaled.view(-1, *context.shape).sum(0)


class _Tilted(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> Tensor:
        from pgmzoo.kernels.tilts import tilted_sums

        context.inputs = [_rows(tensor).numpy() for tensor in inputs]
        totals, context.slopes = map(torch.from_numpy, tilted_sums(*context.inputs))
        return totals

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        from pgmzoo.kernels.tilts import logits_gradient

        logits, scales, weight = context.inputs
        for_logits = logits_gradient(logits, scales, weight, _rows(gradient).numpy())
        return torch.from_numpy(for_logits), gradient * context.slopes, None
