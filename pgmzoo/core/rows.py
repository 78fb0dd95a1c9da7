"""Users' data as a tensor of rows."""

import sys
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, SequentialSampler

from pgmzoo.core.products import is_two_valued

Data = Any  # A tensor, an array, nested lists, a SciPy sparse matrix or a data frame.
_CHUNK = 2**20  # Entries handled at a time, so that temporaries stay small.


def is_frame(data: Data) -> bool:
    # Whoever made a frame has imported pandas; others need not wait for it.
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def chunks(rows: Tensor, width: int = 0, entries: int = _CHUNK) -> Iterator[Tensor]:
    """Consecutive parts of `rows`, small enough to be expanded to `width` columns."""
    size = max(1, entries // max(width, rows.shape[-1], 1))
    return iter((rows,) if type(rows) is Tensor and rows.shape[0] <= size else rows.split(size))


def by_parts(step: Callable[[Tensor], Tensor], rows: Tensor, like: Tensor, width: int) -> Tensor:
    """`step`'s results for `chunks` of rows, each of `like`'s type and on its device."""
    result, first = None, 0
    for part in chunks(rows, width):
        found = step(part.to(like))
        if len(part) == len(rows):
            return found
        # Joining at the end would hold every row twice.
        result = found.new_empty(len(rows), *found.shape[1:]) if result is None else result
        result[first : first + len(part)], first = found, first + len(part)
    assert result is not None
    return result


def checksum(tensors: Iterable[Tensor]) -> int:
    total = 0
    for tensor in tensors:
        total = zlib.crc32(tensor.detach().cpu().contiguous().numpy().ravel().data, total)
    return total


def as_tensor(data: Data, name: str, precise: bool = False) -> Tensor:
    """Numbers as a float32 or, if `precise`, a float64 tensor, which may share their memory."""
    kind = np.float64 if precise else np.float32
    if isinstance(data, Tensor):
        if data.is_complex():
            raise ValueError(f"{name} must hold real numbers, not complex ones")
        return data.detach().to(torch.float64 if precise else torch.float32).to_dense()
    if hasattr(data, "toarray"):
        data = data.astype(kind).toarray()
    try:
        with warnings.catch_warnings(action="error", category=np.exceptions.ComplexWarning):
            if hasattr(data, "iloc"):  # A frame or a series.
                data = _without_objects(data).to_numpy(kind, na_value=np.nan)
            elif isinstance(data, list | tuple) or getattr(data, "dtype", None) == np.dtype(object):
                data = _with_nan(data)
            elif np.ma.isMaskedArray(data):
                data = np.ma.filled(data.astype(kind), np.nan)
            array = np.asarray(data, kind)
    except (TypeError, ValueError, np.exceptions.ComplexWarning) as error:
        raise ValueError(f"{name} must hold real numbers{_first_text(data)}: {error}") from None
    with warnings.catch_warnings(action="ignore"):  # torch warns of read-only arrays.
        return torch.from_numpy(array.copy() if min(array.strides, default=0) < 0 else array)


def as_matrix(data: Data, name: str, precise: bool = False) -> Any:
    """Sparse data as a SciPy matrix, and any other as an array."""
    from scipy import sparse

    if isinstance(data, Tensor) and data.layout != torch.strided:
        listed = data.detach().cpu().to_sparse().coalesce()
        return sparse.coo_array((listed.values().numpy(), listed.indices().numpy()), listed.shape)
    return data if sparse.issparse(data) else as_tensor(data, name, precise).cpu().numpy()


def _without_objects(table: Data) -> Data:
    kinds = {kind.kind for kind in (table.dtypes if is_frame(table) else [table.dtype])}
    if kinds & {"M", "m"}:
        raise ValueError("dates and durations have no one unit; convert them")
    return table.where(table.notna(), np.nan) if "O" in kinds else table


def _with_nan(values: Data) -> Data:
    """NaN in place of pandas' own missing value, which NumPy cannot convert."""
    try:
        return np.asarray(values, np.float64)
    except TypeError:
        import pandas as pd

        values = np.array(values, object)
        return np.where(pd.isna(values), np.nan, values)


def _first_text(data: Data) -> str:
    texts = data.select_dtypes(exclude=["number", "bool"]).columns if is_frame(data) else []
    return f", but column {texts[0]!r} does not" if len(texts) else ""


def read_weights(weights: Data, rows: int) -> Tensor:
    if weights is None:
        return torch.ones(rows)
    given = as_tensor(weights, "weights")
    if given.shape != (rows,):
        raise ValueError(f"weights must have shape ({rows},), not {tuple(given.shape)}")
    if not given.isfinite().all() or given.min() < 0 or given.max() == 0:
        raise ValueError("weights must be finite and at least 0, and not all 0")
    return given


def check_ordered(rows: Data, paired: str) -> None:
    if isinstance(rows, DataLoader):
        sampler = getattr(rows.batch_sampler, "sampler", rows.sampler)
        if not isinstance(sampler, SequentialSampler):
            raise ValueError(
                f"{paired} cannot be paired with a loader's rows unless it keeps their order; "
                "use shuffle=False"
            )


def check_aligned(rows: Data, beside: Data, name: str) -> None:
    """Entries are paired by place, which pandas objects in different orders would not expect."""
    if beside is not None:
        check_ordered(rows, name)
    if is_frame(rows) and hasattr(beside, "iloc") and not rows.index.equals(beside.index):
        shared = len(rows) == len(beside) and rows.index.isin(beside.index).all()
        if shared:
            raise ValueError(
                f"{name} has the rows' index in another order; align it with .loc[rows.index], or "
                "pass .to_numpy() to pair them by place"
            )


def as_frame(rows: Tensor, columns: Any, index: Any = None) -> Any:
    import pandas as pd

    return pd.DataFrame(rows.cpu().numpy(), columns=columns, index=index)


def has_grey(rows: Tensor) -> bool:
    return any(not is_two_valued(p, 0) and p.frac().gt(0).any() for p in chunks(rows))
