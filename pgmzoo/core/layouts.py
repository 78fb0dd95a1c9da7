"""Layers of several kinds of unit, and where each kind stands in a layer."""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Generator, Tensor

from pgmzoo.core.units import Bernoulli, Categorical, Gaussian, Multinomial, Units


@dataclass(frozen=True)
class Mixed:
    """Layers of several kinds side by side, each with its size."""

    parts: tuple[tuple[Units, int], ...]

    def count_states(self, size: int) -> float:
        counts = [units.count_states(width) for units, width in self.parts]
        return math.prod(counts) if sum(map(math.log2, counts)) <= 200 else math.inf

    def decode(self, codes: Tensor, size: int) -> Tensor:
        states = []
        for units, width in self.parts:
            count = int(units.count_states(width))
            states.append(units.decode(codes % count, width))
            codes = codes // count
        return beside(states)

    def log_normalizer(self, field: Tensor) -> Tensor:
        return torch.stack([units.log_normalizer(f) for units, f in self._split(field)]).sum(0)

    def log_base(self, state: Tensor) -> Tensor | float:
        return sum(units.log_base(part) for units, part in self._split(state))

    def terms(self, field: Tensor) -> tuple[Tensor, Tensor]:
        slopes, costs = zip(*(units.terms(f) for units, f in self._split(field)), strict=True)
        return torch.cat(slopes, dim=-1), torch.cat(costs, dim=-1)

    def mean(self, field: Tensor) -> Tensor:
        return torch.cat([units.mean(f) for units, f in self._split(field)], dim=-1)

    def sample(self, field: Tensor, generator: Generator) -> Tensor:
        return torch.cat([units.sample(f, generator) for units, f in self._split(field)], dim=-1)

    def field_for(self, mean: Tensor, count: float) -> Tensor:
        return torch.cat([units.field_for(m, count) for units, m in self._split(mean)], dim=-1)

    def _split(self, values: Tensor) -> list[tuple[Units, Tensor]]:
        kinds, sizes = zip(*self.parts, strict=True)
        return list(zip(kinds, values.split(list(sizes), dim=-1), strict=True))


def side_by_side(parts: list[tuple[Units, int]]) -> Units:
    """The units of one layer made of these."""
    if len(parts) == 1 or all(units == Bernoulli() for units, _ in parts):
        return parts[0][0]
    return Mixed(tuple(parts))


def beside(parts: list[Tensor]) -> Tensor:
    """Joined along their last dimension. One that is the same for all rows is repeated."""
    if len(parts) == 1:
        return parts[0]
    rows = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return torch.cat([part.expand(*rows, -1) for part in parts], dim=-1)


def spans(units: Units, size: int, first: int = 0) -> list[tuple[Units, slice]]:
    """Each plain kind of unit in a layer, and where it stands."""
    if not isinstance(units, Mixed):
        return [(units, slice(first, first + size))]
    starts = accumulate((width for _, width in units.parts), initial=first)
    parts = zip(units.parts, starts, strict=False)
    return [span for (part, width), start in parts for span in spans(part, width, start)]


def sized_like(units: Units, rows: Tensor) -> Units:
    """The same units. If they count words, they draw as many as each of `rows` has."""
    return Multinomial(rows.sum(-1, True)) if isinstance(units, Multinomial) else units


def real_span(units: Units, size: int) -> slice | None:
    """Where a layer's Gaussian units stand, if it has any."""
    return next((at for kind, at in spans(units, size) if kind == Gaussian() and size), None)


def is_discrete(units: Units) -> bool:
    """Whether each unit has two values."""
    return not any(isinstance(kind, Gaussian | Multinomial) for kind, _ in spans(units, 0))


def one_hot_groups(units: Units, size: int) -> list[tuple[int, int]]:
    """Where each group of categorical units begins and ends."""
    return [
        group
        for kind, at in spans(units, size)
        if isinstance(kind, Categorical)
        for group in pairwise(accumulate(kind.levels, initial=at.start))
    ]
