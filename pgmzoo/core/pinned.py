"""Visible units of which some are known: what a row with missing entries leaves open."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Generator, Tensor

from pgmzoo.core.layouts import Mixed, is_discrete, one_hot_groups, real_span
from pgmzoo.core.units import Spin, Units, log_prob


def has_gaps(rows: Tensor) -> bool:
    """Whether any entry is NaN; a sum is the quickest way to tell. Rows on disk know it."""
    if not isinstance(rows, Tensor):
        return getattr(rows, "gaps", False)
    return math.isnan(rows.detach().sum())


def may_have_gaps(rows: Tensor) -> bool:
    """For steps of training: a GPU does the work for gaps sooner than it answers `has_gaps`."""
    return not rows.is_cpu or has_gaps(rows)


def split_by_gaps(rows: Tensor) -> list[Tensor]:
    """The places of the complete rows and of the others, where there are any."""
    if not has_gaps(rows):
        return [torch.arange(len(rows))]
    gaps = rows.isnan().any(1).cpu()
    return [chosen.nonzero().flatten() for chosen in (~gaps, gaps) if chosen.any()]


def fill_roughly(units: Units, rows: Tensor, generator: Generator) -> Tensor:
    """The rows, with missing entries drawn as if the columns were independent."""
    if not has_gaps(rows):
        return rows
    return Pinned(units, rows).sample(
        units.field_for(rows.nanmean(0).nan_to_num(0.5), 10), generator
    )


@dataclass(frozen=True, eq=False)
class Pinned:
    """The `free` units, held at `values` (rows, units) wherever those are not NaN."""

    free: Units
    values: Tensor

    @cached_property
    def open(self) -> Tensor:
        return self.values.isnan()

    @cached_property
    def log_counts(self) -> Tensor:
        """The logarithm of each row's number of completions."""
        radices, _, lasts = self._digits
        return radices[:, lasts].double().log().sum(1)

    def count_states(self, size: int) -> float:
        """Of the row that has the most."""
        reals = real_span(self.free, size)
        if (reals and self.open[:, reals].any()) or not (reals or is_discrete(self.free)):
            return math.inf
        most = float(self.log_counts.max())
        return round(math.exp(most)) if most < 30 else math.inf

    def decode(self, codes: Tensor, size: int) -> Tensor:
        """Shape (codes, rows, units), for codes of shape (codes, 1 or rows).

        A row with fewer completions than codes goes through its own again.
        """
        radices, levels, lasts = self._digits
        steps = radices.where(lasts, 1)
        on = (codes.unsqueeze(-1) // (steps.cumprod(1) // steps) % radices == levels).to(
            self.values
        )
        return torch.where(self.open, 2 * on - 1 if self.free == Spin() else on, self.values)

    def log_normalizer(self, field: Tensor) -> Tensor:
        return self.free.log_normalizer(field) + log_prob(self.free, field, self.values.to(field))

    def log_base(self, state: Tensor) -> Tensor | float:
        return self.free.log_base(state)

    def terms(self, field: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def mean(self, field: Tensor) -> Tensor:
        return torch.where(self.open, self.free.mean(field), self.values.to(field))

    def sample(self, field: Tensor, generator: Generator) -> Tensor:
        drawn = self.free.sample(torch.broadcast_tensors(field, self.values)[0], generator)
        return torch.where(self.open, drawn, self.values.to(field))

    def field_for(self, mean: Tensor, count: float) -> Tensor:
        return self.free.field_for(mean, count)

    @cached_property
    def _digits(self) -> tuple[Tensor, Tensor, Tensor]:
        """For each unit: its column's number of open values, its own, and whether it is last."""
        size, device = self.values.shape[1], self.values.device
        radices, levels, lasts = [2] * size, [1] * size, [True] * size
        for first, end in one_hot_groups(self.free, size):
            radices[first:end], levels[first:end] = (
                [end - first] * (end - first),
                range(end - first),
            )
            lasts[first : end - 1] = [False] * (end - first - 1)
        full, own, last = (torch.tensor(part, device=device) for part in (radices, levels, lasts))
        return full.where(self.open, 1), own, last


def unpinned(units: Units) -> Units:
    if isinstance(units, Mixed):
        return Mixed(tuple((unpinned(part), width) for part, width in units.parts))
    return units.free if isinstance(units, Pinned) else units
