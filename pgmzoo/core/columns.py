"""The columns that a model expects, and results back in the form in which the data came."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor

from pgmzoo.core.products import is_two_valued
from pgmzoo.core.rows import Data, as_frame, as_tensor, chunks, is_frame
from pgmzoo.core.units import Bernoulli, Spin, Units

Name = str | int


@dataclass(frozen=True)
class Columns:
    """Binary columns, which are their own units: how many, and their names if a frame gave any."""

    count: int
    names: Sequence[Name] | None = None
    low: int = 0  # The value of a unit that is off: 0, or −1 for spins.
    encodes: ClassVar[bool] = False  # Whether the units' values differ from the columns'.

    @property
    def kind(self) -> Any:
        """What a model's argument `visible` calls them."""
        return "spin" if self.low else "bernoulli"

    @property
    def units(self) -> Units:
        return Spin() if self.low else Bernoulli()

    @property
    def width(self) -> int:
        """The number of units."""
        return self.count

    @property
    def labels(self) -> Sequence[Name]:
        return range(self.count) if self.names is None else self.names

    @property
    def unit_names(self) -> Sequence[Name]:
        """What each unit, and so each row of a model's first weights, stands for."""
        return self.labels

    @property
    def spreads(self) -> Any:
        """The standard deviations by which real columns are divided."""
        return 1.0

    def learned(self) -> dict[str, Any]:
        """What a fit has settled besides the names, for a model's file."""
        return {}

    def check_known(self) -> None:
        """Refuse columns that only a fit can settle."""

    def named_after(self, data: Data) -> Self:
        """These columns, with the names in `data` if they have none yet."""
        if self.names is not None or not is_frame(data):
            return self
        return replace(self, names=_names(data))

    def settled_by(self, data: Data, rescale: bool, weights: Data = None) -> Self:
        """These columns, with all that a first fit learns of them; scales only if `rescale`."""
        return self.named_after(data)

    def read(
        self, data: Data, name: str = "data", grey: bool = False, missing: bool = False
    ) -> Tensor:
        """Checked rows, shape (rows, width). Probabilities pass with `grey`, NaN with `missing`."""
        data = self.in_order(data, name)
        rows = as_tensor(data, name)
        self.check_shape(rows.shape, name)
        _check_binary(rows, name, _names(data) if is_frame(data) else None, grey, missing, self.low)
        return rows

    def check_shape(self, shape: Sequence[int], name: str) -> None:
        if shape and shape[0] == 0:
            raise ValueError(f"{name} has no rows")
        if len(shape) != 2:
            raise ValueError(
                f"{name} must have shape (rows, {self.count}), not {tuple(shape)}; "
                f"reshape(-1, {self.count}) makes rows of images or of a single vector"
            )
        if shape[1] != self.count:
            raise ValueError(f"{name} has {shape[1]} columns; the model has {self.count}")

    def from_bits(self, bits: Tensor) -> Tensor:
        return 2 * bits - 1 if self.low else bits

    def wrap(self, rows: Tensor, like: Data = None, keep: bool = False) -> Any:
        """Visible rows in the form of `like`; without one, in that of the training data.

        With `keep`, the known entries of `like` come back to the last digit.
        """
        if is_frame(like) or (like is None and self.names is not None):
            return self.arranged(as_frame(rows, self.labels), like)
        return rows

    def arranged(self, frame: Any, like: Data) -> Any:
        """A frame of these columns, with the order, the headings and the index of `like`."""
        if not is_frame(like):
            return frame
        if self.names not in (None, _names(like)) and self._order(like):
            frame = frame.iloc[:, np.argsort(self._order(like))]
        return frame.set_axis(like.columns, axis=1).set_axis(like.index)

    def _order(self, frame: Data) -> list[int]:
        """Where each of the model's columns stands in `frame`; empty if either has no names."""
        given = {fold(name): place for place, name in enumerate(_names(frame))}
        known = [fold(name) for name in self.names or ()]
        unnamed = [str(place) for place in range(self.count)]
        if set(known) != given.keys() and unnamed in (known, list(given)):
            return []
        return [given.get(name, -1) for name in known]

    def in_order(self, frame: Data, name: str) -> Data:
        if self.names is None or not is_frame(frame):
            return frame
        names, order = _names(frame), self._order(frame)
        if names == self.names or not order:
            return frame
        if -1 in order:
            raise ValueError(f"{name} lacks the column {self.names[order.index(-1)]!r}")
        if len({fold(column) for column in names}) < len(names):
            twice = Counter(map(fold, names)).most_common(1)[0][0]
            raise ValueError(f"{name} has two columns named {twice!r}, so their order is unclear")
        if extra := set(range(len(names))) - set(order):
            raise ValueError(f"{name} has a column {names[min(extra)]!r} that the model lacks")
        return frame.iloc[:, order]


def _names(frame: Data) -> list[str | int]:
    return [name if isinstance(name, int) else str(name) for name in frame.columns.tolist()]


def fold(name: str | int) -> str:
    return str(name).strip().casefold()


def locate(part: Tensor, wrong: Tensor, labels: Sequence[Name] | None, first_row: int = 0) -> str:
    row, column = wrong.nonzero()[0].tolist()
    label = repr(labels[column]) if labels else column
    return f"{part[row, column].item():g} at row {first_row + row}, column {label}"


def check_finite(
    part: Tensor, name: str, labels: Sequence[Name] | None, missing: bool, first_row: int = 0
) -> None:
    if math.isfinite(part.sum()):  # One quick pass, for the usual case.
        return
    if not missing and part.isnan().any():
        where = locate(part, part.isnan(), labels, first_row)
        raise ValueError(f"{name} has a missing value ({where}), which cannot be taken here")
    if part.isinf().any():
        where = locate(part, part.isinf(), labels, first_row)
        raise ValueError(f"{name} has an infinite value ({where})")


def _check_binary(
    rows: Tensor, name: str, labels: Sequence[Name] | None, grey: bool, missing: bool, off: int
) -> None:
    first_row = 0
    for part in chunks(rows) if rows.numel() else []:
        if is_two_valued(part, off):
            first_row += len(part)
            continue
        low, high = map(float, part.aminmax())
        if not math.isfinite(high - low):
            check_finite(part, name, labels, missing, first_row)
            part = part.nan_to_num(1)
            low, high = map(float, part.aminmax())
        if off and not part.abs().amin() == 1 == max(-low, high):
            where = locate(part, part.abs() != 1, labels, first_row)
            raise ValueError(f"spins are −1 or 1, but {name} has {where}; 2 × bits − 1 are")
        if not off and not 0 <= low <= high <= 1:
            least, most = rows.nan_to_num(float(low)).aminmax()
            raise ValueError(
                f"binary units take values from 0 to 1, but {name} runs from {least:g} to {most:g} "
                f"({locate(part, (part < 0) | (part > 1), labels, first_row)}); "
                + (
                    "bits are (spins + 1) / 2"
                    if low == -1
                    else "rescale it, dividing pixels by 255"
                )
                + ', or choose other units, such as visible="auto"'
            )
        if not (grey or off) and part.frac().amax() > 0 and not rows.gt(1).any():
            raise ValueError(
                f"{name} has grey values ({locate(part, part.frac() > 0, labels, first_row)}), to "
                "which a binary model gives no probability; binarize them by a threshold or by "
                "sampling"
            )
        first_row += len(part)
