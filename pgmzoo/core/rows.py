"""Users' data as a tensor of rows, and results back in the form in which the data came."""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

Data = Any  # A tensor, an array, nested lists, a SciPy sparse matrix or a data frame.
_CHUNK = 2**20  # Entries handled at a time, so that temporaries stay small.


def is_frame(data: Data) -> bool:
    # Whoever made a frame has imported pandas; others need not wait for it.
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def chunks(rows: Tensor, width: int = 0, entries: int = _CHUNK) -> Iterator[Tensor]:
    """Consecutive parts of `rows`, small enough to be expanded to `width` columns."""
    return iter(rows.split(max(1, entries // max(width, rows.shape[-1], 1))))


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
                data = data.to_numpy(kind, na_value=np.nan)
            elif np.ma.isMaskedArray(data):
                data = np.ma.filled(data.astype(kind), np.nan)
            array = np.asarray(data, kind)
    except (TypeError, ValueError, np.exceptions.ComplexWarning) as error:
        raise ValueError(f"{name} must hold real numbers{_first_text(data)}: {error}") from None
    with warnings.catch_warnings(action="ignore"):  # torch warns of read-only arrays.
        return torch.from_numpy(array.copy() if min(array.strides, default=0) < 0 else array)


def _first_text(data: Data) -> str:
    texts = data.select_dtypes(exclude=["number", "bool"]).columns if is_frame(data) else []
    return f", but column {texts[0]!r} does not" if len(texts) else ""


@dataclass(frozen=True)
class Columns:
    """The columns that a model expects: how many, and their names if a frame gave them any."""

    count: int
    names: Sequence[str | int] | None = None
    low: int = 0  # The value of a unit that is off: 0, or −1 for spins.

    def named_after(self, data: Data) -> "Columns":
        """These columns, with the names in `data` if they have none yet."""
        if self.names is not None or not is_frame(data):
            return self
        return replace(self, names=_names(data))

    def read(self, data: Data, name: str = "data", grey: bool = False) -> Tensor:
        """Checked binary rows, shape (rows, count); with `grey`, probabilities pass too."""
        if is_frame(data) and self.names is not None:
            data = self._in_order(data, name)
        rows = as_tensor(data, name)
        if rows.ndim >= 1 and len(rows) == 0:
            raise ValueError(f"{name} has no rows")
        if rows.ndim != 2:
            raise ValueError(
                f"{name} must have shape (rows, {self.count}), not {tuple(rows.shape)}; "
                f"reshape(-1, {self.count}) makes rows of images or of a single vector"
            )
        if rows.shape[1] != self.count:
            raise ValueError(f"{name} has {rows.shape[1]} columns; the model has {self.count}")
        _check_binary(rows, name, _names(data) if is_frame(data) else None, grey, self.low)
        return rows

    def from_bits(self, bits: Tensor) -> Tensor:
        return 2 * bits - 1 if self.low else bits

    def wrap(self, rows: Tensor, like: Data = None) -> Any:
        """Visible rows in the form of `like`; without one, in that of the training data."""
        if like is None:
            return rows if self.names is None else as_frame(rows, self.names)
        if not is_frame(like):
            return rows
        if self.names not in (None, _names(like)) and self._order(like):
            rows = rows[:, np.argsort(self._order(like))]
        return as_frame(rows, like.columns, like.index)

    def _order(self, frame: Data) -> list[int]:
        """Where each of the model's columns stands in `frame`; empty if either has no names."""
        given = {_fold(name): place for place, name in enumerate(_names(frame))}
        known = [_fold(name) for name in self.names or ()]
        unnamed = [str(place) for place in range(self.count)]
        if set(known) != given.keys() and unnamed in (known, list(given)):
            return []
        return [given.get(name, -1) for name in known]

    def _in_order(self, frame: Data, name: str) -> Data:
        names, order = _names(frame), self._order(frame)
        if names == self.names or not order or self.names is None:
            return frame
        if -1 in order:
            raise ValueError(f"{name} lacks the column {self.names[order.index(-1)]!r}")
        if len({_fold(column) for column in names}) < len(names):
            twice = Counter(map(_fold, names)).most_common(1)[0][0]
            raise ValueError(f"{name} has two columns named {twice!r}, so their order is unclear")
        if extra := set(range(len(names))) - set(order):
            raise ValueError(f"{name} has a column {names[min(extra)]!r} that the model lacks")
        return frame.iloc[:, order]


def as_frame(rows: Tensor, columns: Any, index: Any = None) -> Any:
    import pandas as pd

    return pd.DataFrame(rows.cpu().numpy(), columns=columns, index=index)


def _names(frame: Data) -> list[str | int]:
    return [name if isinstance(name, int) else str(name) for name in frame.columns.tolist()]


def _fold(name: str | int) -> str:
    return str(name).strip().casefold()


def _check_binary(
    rows: Tensor, name: str, columns: Sequence[str | int] | None, grey: bool, off: int
) -> None:
    def locate(part: Tensor, wrong: Tensor, first_row: int) -> str:
        row, column = wrong.nonzero()[0].tolist()
        label = repr(columns[column]) if columns else column
        return f"{part[row, column].item():g} at row {first_row + row}, column {label}"

    first_row = 0
    for part in chunks(rows) if rows.numel() else []:
        low, high = part.aminmax()
        if not (part.abs().eq(1).all() if off else 0 <= low <= high <= 1):
            if part.isnan().any():
                where = locate(part, part.isnan(), first_row)
                raise ValueError(f"{name} has a missing value ({where}); fill it or drop the row")
            if part.isinf().any():
                where = locate(part, part.isinf(), first_row)
                raise ValueError(f"{name} has an infinite value ({where})")
            if off:
                where = locate(part, part.abs() != 1, first_row)
                raise ValueError(f"spins are −1 or 1, but {name} has {where}; 2 × bits − 1 are")
            raise ValueError(
                f"binary units take values from 0 to 1, but {name} runs from {rows.min().item():g} "
                f"to {rows.max().item():g} ({locate(part, (part < 0) | (part > 1), first_row)}); "
                + (
                    "bits are (spins + 1) / 2"
                    if low == -1
                    else "rescale it, dividing pixels by 255"
                )
            )
        if not grey and part.frac().amax() > 0 and rows.amax() <= 1:
            raise ValueError(
                f"{name} has grey values ({locate(part, part.frac() > 0, first_row)}), to which a "
                "binary model gives no probability; binarize them by a threshold or by sampling"
            )
        first_row += len(part)


def has_grey(rows: Tensor) -> bool:
    return any(part.frac().amax() > 0 for part in chunks(rows))
