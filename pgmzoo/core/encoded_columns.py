"""Between a table's numbers and its units.

The units come in three runs, each in the order of the columns: the bits, the real columns less
their mean and over their standard deviation, and a one-hot group for each categorical column.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pgmzoo.core.columns import Columns, Name
from pgmzoo.core.layouts import beside, side_by_side
from pgmzoo.core.units import Bernoulli, Categorical, Gaussian, Units

KINDS = ["bernoulli", "gaussian", "categorical", "auto"]


@dataclass(frozen=True)
class EncodedColumns(Columns):
    """`levels` has a list for each categorical column; real ones have `shifts` and `scales`."""

    kinds: Sequence[str] = ()
    levels: Sequence[Sequence[Any]] | None = None
    shifts: Sequence[float] | None = None
    scales: Sequence[float] | None = None
    encodes = True

    @property
    def kind(self) -> Any:
        return self.kinds[0] if len(set(self.kinds)) == 1 else list(self.kinds)

    @cached_property
    def units(self) -> Units:
        parts: list[tuple[Units, int]] = [
            (Bernoulli(), len(self._places("bernoulli"))),
            (Gaussian(), len(self._places("gaussian"))),
            (self._groups, sum(self._groups.levels)),
        ]
        return side_by_side([part for part in parts if part[1]]) if self._known else Bernoulli()

    @cached_property
    def width(self) -> int:
        return self.count + sum(size - 1 for size in self._groups.levels)

    @property
    def unit_names(self) -> list[Name]:
        plain = self._places("bernoulli") + self._places("gaussian")
        return [self.labels[place] for place in plain] + [
            f"{self.labels[place]}={level}" for place, own in self._categories for level in own
        ]

    def encode(self, numbers: Tensor) -> Tensor:
        """From `numbers` to the units."""
        bits, reals, codes = (self._of_kind(numbers, kind) for kind in KINDS[:3])
        parts = [bits, (reals - self._shifts.to(reals)) / self.spreads.to(reals)]
        if self._categories:
            wrong = (
                (codes < 0) | (codes >= codes.new_tensor(self._groups.levels)) | (codes.frac() > 0)
            )
            if wrong.any():
                label = self.labels[self._categories[int(wrong.nonzero()[0, -1])][0]]
                raise ValueError(f"column {label!r} needs its levels' places, counted from 0")
            gaps = codes.isnan()[..., self._groups.groups]
            parts.append(
                self._groups.one_hot(codes.nan_to_num().long())
                .to(codes)
                .masked_fill(gaps, math.nan)
            )
        return _joined(parts)

    def units_of(self, numbers: Tensor, like: Tensor) -> Tensor:
        """`encode`, into the type of `like`, and by a kernel where one fits."""
        self.check_shape((1, numbers.shape[-1]), "the value of x")
        plain = type(numbers) is Tensor and numbers.ndim == 2 and not numbers.requires_grad
        if plain and holds_floats(numbers) and like.dtype == torch.float32:
            from pgmzoo.kernels.encoding import encode_rows

            table = numbers.contiguous().numpy()
            if (units := encode_rows(table, *self._plan_for_places, True)) is not None:
                return torch.from_numpy(units).to(like)
        return self.encode(numbers).to(like)

    def decode(self, rows: Tensor) -> Tensor:
        """The way back, in float64. Of a group's means it takes the likeliest level."""
        places = [self._places(kind) for kind in KINDS[:3]]
        bits, reals, groups = rows.split([*map(len, places[:2]), sum(self._groups.levels)], -1)
        reals = reals.to(torch.float64, copy=True)
        parts = [bits.double(), reals.mul_(self.spreads.to(reals)).add_(self._shifts.to(reals))]
        parts += [self._groups.likeliest(groups).to(reals)] if self._categories else []
        numbers, order = _joined(parts), self._order_of_kinds
        return numbers if order is None else numbers[..., order]

    @cached_property
    def spreads(self) -> Tensor:
        return _or_else(self.scales, 1.0, len(self._places("gaussian")))

    @cached_property
    def _shifts(self) -> Tensor:
        return _or_else(self.shifts, 0.0, len(self._places("gaussian")))

    @cached_property
    def _groups(self) -> Categorical:
        return Categorical(tuple(map(len, self.levels or ())))

    @cached_property
    def _categories(self) -> list[tuple[int, Sequence[Any]]]:
        return list(zip(self._places("categorical"), self.levels or (), strict=False))

    @cached_property
    def _known(self) -> bool:
        return self.levels is not None or set(self.kinds) <= {"bernoulli", "gaussian"}

    @cached_property
    def _plan_for_places(self) -> tuple[Any, Any]:
        return self._plan_for(self._own_places)

    @cached_property
    def _own_places(self) -> Any:
        """Each categorical unit's place among its column's levels."""
        return np.array(
            [place for size in self._groups.levels for place in range(size)], np.float32
        )

    def _plan_for(self, levels: Any) -> tuple[Any, Any]:
        runs: list[list[int]] = []
        sizes, first = iter(self._groups.levels), 0
        for kind, name in enumerate(KINDS[:3]):
            for place in self._places(name):
                size = next(sizes) if name == "categorical" else 1
                last = runs[-1] if runs and name != "categorical" else [-1, 0, 0, 0]
                if (last[0], last[1] + last[3]) == (kind, place):
                    last[3] += 1
                else:
                    runs.append([kind, place, first, size])
                first += size
        bits = len(self._places("bernoulli"))
        own = np.concatenate([np.zeros(bits), self._shifts.numpy(), levels])
        factors = np.concatenate([np.ones(bits), 1 / self.spreads.numpy(), np.ones(len(levels))])
        return np.array(runs, np.int64), np.stack([own, factors])

    def _places(self, kind: str) -> list[int]:
        return self._by_kind[kind]

    @cached_property
    def _by_kind(self) -> dict[str, list[int]]:
        return {kind: [p for p, own in enumerate(self.kinds) if own == kind] for kind in KINDS}

    @cached_property
    def _order_of_kinds(self) -> Any:
        """Where each column stands among the three runs; None if that is its own place."""
        runs = [place for kind in KINDS[:3] for place in self._places(kind)]
        return None if runs == sorted(runs) else np.argsort(runs)

    def _of_kind(self, values: Tensor, kind: str) -> Tensor:
        places = self._places(kind)
        first = places[0] if places else 0
        together = not places or places[-1] - first + 1 == len(places)
        return values[..., first : first + len(places)] if together else values[..., places]


def _joined(parts: list[Tensor]) -> Tensor:
    return beside([part for part in parts if part.shape[-1]])


def holds_floats(rows: Tensor) -> bool:
    return (
        rows.is_cpu and rows.layout == torch.strided and rows.dtype in (torch.float, torch.double)
    )


def _or_else(values: Sequence[float] | None, usual: float, count: int) -> Tensor:
    return torch.tensor(values or [usual] * count, dtype=torch.float64, device="cpu")
