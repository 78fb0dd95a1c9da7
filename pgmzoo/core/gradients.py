"""Giving a kernel's result its gradients."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

_ROUNDED_AWAY = 2.0**-30  # A row with this share of the largest weight cannot change a float32.

Quick = Callable[[Tensor], Sequence[Tensor | None]]  # From the result's gradient to the inputs'.


def with_gradients(
    result: Any, quick: Quick, plain: Callable[..., Tensor] | None, *inputs: Tensor
) -> Tensor:
    """The array `result`, which is `plain(*inputs)`. Without `plain` it has one derivative."""
    if not torch.is_grad_enabled():
        return torch.from_numpy(result)
    return _Compiled.apply(result, quick, plain, *inputs)


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, result: Any, quick: Quick, plain: Any, *inputs: Tensor) -> Tensor:
        context.quick, context.plain = quick, plain
        context.save_for_backward(*inputs)
        return torch.from_numpy(result)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if not torch.is_grad_enabled():
            return None, None, None, *context.quick(gradient)
        # Views keep an input that was made from another from counting for both.
        inputs = [tensor.view_as(tensor) for tensor in context.saved_tensors]
        free = [tensor for tensor in inputs if tensor.requires_grad]
        found = iter(torch.autograd.grad(context.plain(*inputs), free, gradient, create_graph=True))
        return None, None, None, *(next(found) if t.requires_grad else None for t in inputs)


def as_rows(tensor: Tensor) -> Any:
    """A contiguous array with two dimensions."""
    return tensor.detach().reshape(-1, tensor.shape[-1]).contiguous().numpy()


def delta_rule(bits: Any, units: int, errors: Any, scales: Tensor) -> tuple[Tensor, Tensor]:
    """Σ scale × input × error over the rows, for the weight, and Σ scale × error, for the bias."""
    from pgmzoo.kernels.bits import pack_bits, transpose_bits
    from pgmzoo.kernels.row_sums import bit_product

    factors = scales.flatten().contiguous().numpy()
    kept = ~(abs(factors) <= _ROUNDED_AWAY * abs(factors).max())
    columns = transpose_bits(bits, pack_bits(kept.astype(factors.dtype)[None])[0], units)
    both = bit_product(columns, errors, factors * kept)
    return torch.from_numpy(both[:-1]), torch.from_numpy(both[-1])


def summed_errors(errors: Any, scales: Tensor, shape: Sequence[int]) -> Tensor:
    """Each row's errors times its scale, added up over the rows that share an entry of `shape`."""
    return (torch.from_numpy(errors) * scales.reshape(-1, 1)).view(-1, *shape).sum(0)
