"""The matrix product behind fields and gradients."""

from typing import Any

import torch
from torch import Tensor

import pgmzoo.kernels.forks  # noqa: F401  # It must be there before a fork, and needs no Numba.

_WORTH_PACKING = 3_000_000  # Multiplications; below this the dense product wins.
_WORTH_CHECKING = 50_000  # Entries.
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
    if count_ones(values[0].copy()) < 0:  # Means and reals are nearly always told by one row.
        return None
    return (
        pack_bits(values) if 0 <= count_ones(values.ravel("K")) <= _DENSEST * values.size else None
    )


def product(left: Tensor, right: Tensor, plus: Tensor | None = None) -> Tensor:
    """`left @ right + plus`, quicker where `left` is binary and has many zeros."""
    if (bits := sparse_bits(left, right)) is not None:
        from pgmzoo.kernels.row_sums import bit_product

        if plus is not None and plus.ndim == 1 and kernels_take(plus):
            return torch.from_numpy(bit_product(bits, right.numpy(), offset=plus.numpy()))
        result = torch.from_numpy(bit_product(bits, right.numpy()))
    elif plus is not None and left.ndim == 2 and _fits_rows(plus, left):
        return torch.addmm(plus, left, right)
    else:
        result = left @ right
    return result if plus is None else plus + result


def _fits_rows(plus: Tensor, left: Tensor) -> bool:
    return plus.dtype == left.dtype and plus.shape[:-1] in ((), left.shape[:-1])


def is_binary(rows: Tensor) -> bool:
    """Whether many rows are all 0 or 1, if a kernel can tell; that takes one pass."""
    if rows.numel() < _WORTH_CHECKING or not kernels_take(rows):
        return False
    from pgmzoo.kernels.bits import count_ones

    return count_ones(rows.numpy().ravel("K")) >= 0
