"""The matrix product behind fields and gradients."""

import torch
from torch import Tensor

_WORTH_PACKING = 10_000_000  # Multiplications; below this the dense product wins.
_DENSEST = 0.3  # The share of ones above which it wins too.


def kernels_take(*tensors: Tensor) -> bool:
    """Whether the compiled kernels can work on these tensors."""
    return all(t.is_cpu and t.dtype == torch.float32 and not t.requires_grad for t in tensors)


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`; a sum of rows where `left` is binary and mostly zeros, as data often is."""
    large = left.ndim == 2 and len(left) >= 32 and len(left) * right.numel() >= _WORTH_PACKING
    if large and kernels_take(left, right):
        from pgmzoo.kernels.bits import count_ones, pack_bits
        from pgmzoo.kernels.row_sums import bit_product

        values = left.numpy()
        if 0 <= count_ones(values.ravel("K")) <= _DENSEST * values.size:
            return torch.from_numpy(bit_product(pack_bits(values), right.numpy()))
    return left @ right
