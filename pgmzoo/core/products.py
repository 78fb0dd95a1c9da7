"""The matrix product behind fields and gradients."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.backends import cpu, mkldnn

import pgmzoo.kernels.forks  # noqa: F401  # It must be there before a fork, and needs no Numba.

_WORTH_PACKING = 3_000_000  # Multiplications; below this the dense product wins.
_WORTH_COMPILING = 50_000  # Entries to be checked.
_DENSEST = 0.6  # The share of terms above which the dense product wins too.
_TALL, _WORTH_CONVOLVING = 500, 30_000_000  # Rows, and multiplications.
_HAS_WIDE_VECTORS = mkldnn.is_available() and cpu.get_cpu_capability() == "AVX512"


def kernels_take(*tensors: Tensor) -> bool:
    """Whether the compiled kernels can work on these tensors."""
    return all(t.is_cpu and t.dtype == torch.float32 and not t.requires_grad for t in tensors)


def sparse_form(left: Tensor, right: Tensor) -> tuple[Any, Any] | None:
    """`left`'s `Kinds` and positive entries, if sums of rows are the way to `left @ right`."""
    large = left.ndim == 2 and len(left) >= 32 and len(left) * right.numel() >= _WORTH_PACKING
    if not (large and kernels_take(left, right)):
        return None
    from pgmzoo.kernels.bits import pack_bits
    from pgmzoo.kernels.inspection import inspect

    values = left.numpy()
    first = inspect(values[0])  # Means and reals are nearly always told by one row.
    if not (first.whole or (first.unsigned and first.positives <= _DENSEST * values.shape[1])):
        return None
    kinds = inspect(values)
    fits = kinds.bits or kinds.spins or (kinds.unsigned and values.flags.c_contiguous)
    return (
        (kinds, pack_bits(values)) if fits and kinds.positives <= _DENSEST * values.size else None
    )


def product(left: Tensor, right: Tensor, plus: Tensor | None = None) -> Tensor:
    """`left @ right + plus`, quicker where `left` holds bits, spins or counts, and few are on."""
    found = sparse_form(left, right)
    if found or _is_tall(left, right):
        fused = plus is not None and plus.shape == right.shape[1:] and kernels_take(plus)
        bias = plus if fused else None
        result = _sum_rows(left, right, bias, *found) if found else _convolved(left, right, bias)
        return result if fused or plus is None else plus + result
    if plus is not None and left.ndim == 2 and _fits_rows(plus, left):
        return torch.addmm(plus, left, right)
    return left @ right if plus is None else plus + left @ right


def _is_tall(left: Tensor, right: Tensor) -> bool:
    if not (left.ndim == right.ndim == 2 and left.shape[0] >= _TALL and _HAS_WIDE_VECTORS):
        return False
    large = left.shape[0] * right.numel() >= _WORTH_CONVOLVING
    return large and kernels_take(left, right) and left.is_contiguous()


def _convolved(left: Tensor, right: Tensor, plus: Tensor | None) -> Tensor:
    """As a 1 × 1 convolution, since oneDNN uses AVX-512 on every processor and MKL does not."""
    image, filters = left[None, None].permute(0, 3, 1, 2), right.T[:, :, None, None]
    result = torch.mkldnn_convolution(image, filters, plus, (0, 0), (1, 1), (1, 1), 1)
    return result[0, :, 0].T.contiguous()


def _sum_rows(left: Tensor, right: Tensor, plus: Tensor | None, kinds: Any, bits: Any) -> Tensor:
    from pgmzoo.kernels.row_sums import bit_product

    matrix, offset = right.numpy(), 0 if plus is None else plus.numpy()
    if kinds.spins and not kinds.bits:  # A spin is twice a bit, less 1.
        twice = np.full(len(matrix), 2, np.float32)
        return torch.from_numpy(bit_product(bits, matrix, twice, offset - matrix.sum(0)))
    counts = None if kinds.bits else left.numpy()
    return torch.from_numpy(bit_product(bits, matrix, offset=offset, values=counts))


def _fits_rows(plus: Tensor, left: Tensor) -> bool:
    return plus.dtype == left.dtype and plus.shape[:-1] in ((), left.shape[:-1])


def is_two_valued(rows: Tensor, low: int) -> bool:
    """Whether every entry is 1 or `low` (0 or −1); False for rows that kernels cannot take."""
    if not kernels_take(rows):
        return False
    values = rows.numpy()
    if values.size < _WORTH_COMPILING:
        return np.count_nonzero((values == low) | (values == 1)) == values.size
    from pgmzoo.kernels.inspection import inspect

    return inspect(values).spins if low else inspect(values).bits


def are_counts(values: Any) -> bool:
    """Whether a float32 array has only whole numbers of at least 0."""
    if values.size < _WORTH_COMPILING:
        return bool(values.min() >= 0 and (values == np.rint(values)).all())
    from pgmzoo.kernels.inspection import inspect

    return (kinds := inspect(values)).unsigned and kinds.whole
