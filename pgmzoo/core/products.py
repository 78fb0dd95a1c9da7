"""The matrix product behind fields and gradients."""

from typing import Any

import torch
from torch import Tensor

import pgmzoo.kernels.forks  # noqa: F401  # It must be there before a fork, and needs no Numba.

_WORTH_PACKING = 3_000_000  # Multiplications; below this the dense product wins.
_DENSEST = 0.6  # The share of ones above which it wins too.


def kernels_take(*tensors: Tensor) -> bool:
    """Whether the compiled kernels can work on these tensors."""
    return all(t.is_cpu and t.dtype == torch.float32 and not t.requires_grad for t in tensors)


def sparse_bits(left: Tensor, right: Tensor) -> Any:
    """`left` packed, if a sum of rows is the quickest way to `left @ right`; otherwise None."""
    large = left.ndim == 2 and len(left) >= 32 and len(left) * right.numel() >= _WORTH_PACKING
    if not (large and kernels_take(left, right)):
        return None
    from pgmzoo.kernels.bits import count_ones, pack_bits

    values = left.numpy()
    return (
        pack_bits(values) if 0 <= count_ones(values.ravel("K")) <= _DENSEST * values.size else None
    )


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, quicker where `left` is binary and has many zeros."""
    if (bits := sparse_bits(left, right)) is None:
        return left @ right
    from pgmzoo.kernels.row_sums import bit_product

    return torch.from_numpy(bit_product(bits, right.numpy()))
