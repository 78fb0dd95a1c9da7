"""What tells autograd the gradients of the kernels in `fused`."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

_ROUNDED_AWAY = 2.0**-30  # A row with this share of the largest weight cannot change a float32.


def as_rows(tensor: Tensor) -> Tensor:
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


class Affine(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, bits: Any, weight: Tensor, bias: Tensor, shape: torch.Size) -> Tensor:
        from pgmzoo.kernels.row_sums import bit_product

        context.inputs = bits, len(weight)
        sums = bit_product(bits, weight.detach().numpy(), offset=bias.detach().numpy())
        return torch.from_numpy(sums.reshape(*shape, -1))

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (bits, units), errors = context.inputs, as_rows(gradient).numpy()
        return None, *_delta_rule(bits, units, errors, torch.ones(len(errors))), None


class ThroughLayer(torch.autograd.Function):
    """Gives log-probabilities their gradient for the parameters, from that for the field."""

    @staticmethod
    def forward(
        context: Any, result: Tensor, errors: Any, bits: Any, weight: Tensor, bias: Tensor
    ) -> Tensor:
        context.inputs = bits, len(weight), errors
        return result.clone()

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        bits, units, errors = context.inputs
        return gradient, None, None, *_delta_rule(bits, units, errors, gradient)


class ThroughErrors(torch.autograd.Function):
    """Gives them `sign × errors` as their gradient for `source`: a field, or Gaussian values."""

    @staticmethod
    def forward(context: Any, result: Tensor, errors: Any, source: Tensor, sign: int) -> Tensor:
        context.errors, context.shape, context.sign = torch.from_numpy(errors), source.shape, sign
        return result.clone()

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        scaled = context.errors * (context.sign * gradient.reshape(-1, 1))
        return gradient, None, scaled.view(-1, *context.shape).sum(0), None


class Tilted(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> Tensor:
        from pgmzoo.kernels.tilts import tilted_sums

        context.inputs = [as_rows(tensor).numpy() for tensor in inputs]
        totals, context.slopes = map(torch.from_numpy, tilted_sums(*context.inputs))
        return totals

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        from pgmzoo.kernels.tilts import logits_gradient

        logits, scales, weight = context.inputs
        for_logits = logits_gradient(logits, scales, weight, as_rows(gradient).numpy())
        return torch.from_numpy(for_logits), gradient * context.slopes, None
