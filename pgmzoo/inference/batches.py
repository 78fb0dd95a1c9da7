"""Weighted rows: holding some out for validation, and dealing the rest into batches."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Generator, Tensor

from pgmzoo.core import team
from pgmzoo.core.pinned import fill_roughly, has_gaps
from pgmzoo.core.randomness import draw_key, make_generator, permutation, resample
from pgmzoo.core.rows import Data, chunks, has_grey, read_weights
from pgmzoo.core.units import Bernoulli, Units, toss

_HELD_SHARE = 0.1
_MOST_HELD = 5000
FEWEST_TO_SPLIT = 100


@dataclass(frozen=True)
class Sample:
    """Rows, which are never copied, with a weight each; a weight of 0 leaves a row out.

    If they are `binary`, grey values are probabilities. `stretch` divides real columns by their
    present scales. `lift` then turns drawn rows into those that a learner sees, such as the states
    of a layer above them.
    """

    rows: Tensor
    weights: Tensor
    binary: bool = True
    units: Units = field(default_factory=Bernoulli)
    stretch: Callable[[Tensor], Tensor] | None = None
    lift: Callable[[Tensor, Generator], Tensor] | None = None

    @classmethod
    def of(cls, rows: Tensor, weights: Data = None, *rest: Any) -> "Sample":
        return cls(rows, read_weights(weights, len(rows)).to(rows.device), *rest)

    @cached_property
    def grey(self) -> bool:
        return self.binary and has_grey(self.rows)

    @cached_property
    def incomplete(self) -> bool:
        """Whether a learner meets missing entries."""
        return self.lift is None and has_gaps(self.rows)

    @property
    def count(self) -> int:
        return int(self.weights.count_nonzero())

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
        if self.size < FEWEST_TO_SPLIT:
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
        valid = replace(self, rows=self.rows[held > 0], weights=held[held > 0])
        return replace(self, weights=self.weights - held), valid

    def draw(self, count: int, generator: Generator) -> Tensor:
        """What a learner sees of some rows, with rough guesses for missing entries."""
        rows = self.realise(self._choose(count, generator), generator)
        return fill_roughly(self.units, rows, generator)

    def realise(self, rows: Tensor, generator: Generator) -> Tensor:
        """What a learner sees of these rows on one visit."""
        rows = self._tossed(rows, generator)
        rows = rows if self.stretch is None else self.stretch(rows)
        return rows if self.lift is None else self.lift(rows, generator)

    def scored(self, most: int, generator: Generator) -> "Sample":
        """At most `most` rows that stand for these in a validation score, which stretches them."""
        if len(self.rows) <= most and not self.grey and self.lift is None:
            return self
        rows = self._choose(min(most, max(len(self.rows), 1000)), generator)
        return Sample.of((self.realise if self.lift else self._tossed)(rows, generator))

    def mean(self, generator: Generator) -> Tensor:
        """Of each column's known entries."""
        if self.lift is not None:
            return torch.cat([self.draw(1000, generator) for _ in range(5)]).mean(0)
        if isinstance(self.rows, Tensor) and not self.incomplete:
            return (self.weights / self.weights.sum()) @ self.rows
        sums, first = torch.zeros(2, self.rows.shape[1], device=self.rows.device), 0
        for part in chunks(self.rows):
            shares, first = self.weights[first : first + len(part)], first + len(part)
            sums += shares @ torch.stack([part.nan_to_num(), (~part.isnan()).to(part)])
        return (sums[0] / sums[1]).nan_to_num(0.5)

    def _choose(self, count: int, generator: Generator) -> Tensor:
        order = permutation(len(self.rows), generator)
        chosen = order[resample(self.weights.to(order.device)[order], count, generator)]
        return self.rows.index_select(0, chosen.to(self.rows.device)).to(generator.device)

    def _tossed(self, rows: Tensor, generator: Generator) -> Tensor:
        if not self.grey:
            return rows
        bits = toss(rows, generator)
        return rows.where(rows.isnan(), bits) if has_gaps(rows) else bits


class Batches:
    """Endless batches of binary rows.

    Rows appear in proportion to their weights, so equal ones appear once per epoch. A batch that an
    epoch leaves short is filled from the next. Grey values are drawn anew each time. Of each batch,
    every process takes a share.
    """

    changing = ("generator", "_dealer", "_waiting")

    def __init__(self, sample: Sample, size: int, like: Tensor, generator: Generator) -> None:
        self._sample, self._like, self.generator = sample, like, generator
        self._dealer = generator  # It orders the rows, alike for all processes.
        if team.size() > 1:
            self._dealer = make_generator(draw_key(generator), generator.device)
        self._present = sample.weights.nonzero().flatten()
        self._frequencies = sample.weights[self._present].to(like.device)
        self._even = bool((self._frequencies == self._frequencies[0]).all())
        self._waiting = self._present[:0]
        self.size = min(size, len(self._present))
        self.per_epoch = len(self._present) / self.size
        # A batch that holds every row can carry the weights themselves.
        shared = self.per_epoch > 1 and self.size >= team.size()
        self._own = team.share(self.size) if shared else slice(None)
        weights = self._frequencies if self.per_epoch == 1 else torch.ones(self.size)[self._own]
        self.weights = (weights / weights.sum()).to(like)

    def take(self, count: int) -> Tensor:
        """The next batches, shape (count, size, columns)."""
        wanted, present = count * self.size, self._present
        if (epochs := -((len(self._waiting) - wanted) // len(present))) > 0:
            order = torch.cat([self._deal() for _ in range(epochs)])
            self._waiting = torch.cat([self._waiting, present[order.to(present.device)]])
        chosen, self._waiting = self._waiting[:wanted], self._waiting[wanted:]
        self.places = chosen.view(count, self.size)[
            :, self._own
        ]  # Which rows of the data these are.
        rows = self._sample.rows.index_select(0, self.places.flatten()).to(self._like)
        return self._sample.realise(rows, self.generator).reshape(*self.places.shape, -1)

    def _deal(self) -> Tensor:
        """An epoch's order."""
        if self.per_epoch == 1:
            return torch.arange(len(self._present), device=self._present.device)
        if self._even:
            return permutation(len(self._present), self._dealer)
        return resample(self._frequencies, len(self._present), self._dealer)
