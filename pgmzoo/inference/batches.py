"""Weighted rows: holding some out for validation, and dealing the rest into batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from pgmzoo.core.randomness import make_generator, permutation, resample
from pgmzoo.core.rows import Data, as_tensor, has_grey
from pgmzoo.core.units import toss

_HELD_SHARE = 0.1
_MOST_HELD = 5000
_FEWEST_TO_SPLIT = 100


@dataclass(frozen=True)
class Sample:
    """Rows, which are never copied, with a weight each; a weight of 0 leaves a row out."""

    rows: Tensor
    weights: Tensor

    @classmethod
    def of(cls, rows: Tensor, weights: Data = None) -> "Sample":
        if weights is None:
            return cls(rows, rows.new_ones(len(rows)))
        given = as_tensor(weights, "weights").to(rows.device)
        if given.shape != (len(rows),):
            raise ValueError(f"weights must have shape ({len(rows)},), not {tuple(given.shape)}")
        if not given.isfinite().all() or given.min() < 0 or given.max() == 0:
            raise ValueError("weights must be finite and at least 0, and not all 0")
        return cls(rows, given)

    @property
    def counted(self) -> bool:
        """Whether the weights say how often each row was seen."""
        return not self.weights.frac().any()

    @property
    def size(self) -> float:
        """How many observations the rows are worth."""
        weights = self.weights.double()
        return float(weights.sum() if self.counted else weights.sum() ** 2 / weights.square().sum())

    def split(self) -> tuple["Sample", "Sample | None"]:
        """Training and validation parts; too few rows are all left for training.

        The same data always splits the same way, so a second fit never validates on rows that
        the first one learned.
        """
        if self.size < _FEWEST_TO_SPLIT:
            return self, None
        generator, weights = make_generator(0), self.weights.cpu().double()
        count = int(min(_HELD_SHARE * self.size, _MOST_HELD))
        if self.counted:  # Hold out observations, not every copy of a frequent row.
            order = permutation(len(weights), generator)
            held = order[resample(weights[order], count, generator)].bincount(minlength=len(order))
        else:
            candidates = weights.nonzero().flatten()
            held = torch.zeros_like(weights)
            chosen = candidates[permutation(len(candidates), generator)[:count]]
            held[chosen] = weights[chosen]
        held = held.to(self.weights)
        return Sample(self.rows, self.weights - held), Sample(self.rows[held > 0], held[held > 0])

    def draw(self, count: int, generator: Generator) -> Tensor:
        """Binary rows in proportion to their weights."""
        order = permutation(len(self.rows), generator)
        chosen = order[resample(self.weights.to(order.device)[order], count, generator)]
        return toss(self.rows[chosen.to(self.rows.device)].to(generator.device), generator)

    def mean(self) -> Tensor:
        return (self.weights / self.weights.sum()) @ self.rows

    def batches(self, size: int, generator: Generator) -> Iterator[tuple[Tensor, Tensor]]:
        """Endless batches of binary rows, with weights that sum to 1.

        Rows appear in proportion to their weights, so equal ones appear once per epoch. A batch
        that an epoch leaves short is filled from the next. Grey values are drawn anew each time.
        """
        present, grey = self.weights.nonzero().flatten(), has_grey(self.rows)
        whole = size >= len(present)
        weights = self.weights[present].to(generator.device)
        shares = weights / weights.sum() if whole else weights.new_full((size,), 1 / size)
        waiting = present[:0]
        while True:
            if len(waiting) < size:
                order = slice(None) if whole else resample(weights, len(present), generator).to(present)
                waiting = torch.cat([waiting, present[order]])
            rows, waiting = self.rows.index_select(0, waiting[:size]).to(generator.device), waiting[size:]
            yield toss(rows, generator) if grey else rows, shares
