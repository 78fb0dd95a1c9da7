"""Units: exponential families p(s | field) = exp(s · field + log_base(s) − log_normalizer(field)).

Every function takes tensors of shape (..., units); the two logarithms sum over the units.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import softplus

from pgmzoo.core.products import kernels_take

_WORTH_COMPILING = 100_000  # Units in all rows.
MOST_WORDS = 10**6  # In one row of counts.
HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


class Units(Protocol):
    """What samplers, AIS and trainers need to know of a kind of unit."""

    def count_states(self, size: int) -> float:
        """How many states a layer has: infinitely many if they cannot be listed."""

    def decode(self, codes: Tensor, size: int) -> Tensor:
        """The states with these numbers, the first unit counting fastest."""

    def log_normalizer(self, field: Tensor) -> Tensor: ...

    def log_base(self, state: Tensor) -> Tensor | float: ...

    def terms(self, field: Tensor) -> tuple[Tensor, Tensor]:
        """A slope and a cost for each unit: log p(s) = log_base(s) + Σ (s × slope − cost).

        The sum over some of the columns alone is their marginal.
        """

    def mean(self, field: Tensor) -> Tensor: ...

    def sample(self, field: Tensor, generator: Generator) -> Tensor: ...

    def field_for(self, mean: Tensor, count: float) -> Tensor:
        """The field that gives this mean of `count` observations, smoothed to stay finite."""


@dataclass(frozen=True)
class Bernoulli:
    """Units that are 0 or 1, and 1 with probability sigmoid(field)."""

    def count_states(self, size: int) -> float:
        return 2**size if size <= 200 else math.inf

    def decode(self, codes: Tensor, size: int) -> Tensor:
        return codes.unsqueeze(-1) >> torch.arange(size, device=codes.device) & 1

    def log_normalizer(self, field: Tensor) -> Tensor:
        if field.numel() >= _WORTH_COMPILING and field.ndim == 2 and kernels_take(field):
            from pgmzoo.kernels.scores import score_rows

            off = np.zeros((1, field.shape[1]), np.float32)  # It is −log p(all units off).
            return torch.from_numpy(-score_rows(field.contiguous().numpy(), off, False)[0])
        # The default threshold of 20 would cost float64 seven of its digits.
        return softplus(field, threshold=40).sum(-1)

    def log_base(self, state: Tensor) -> float:
        return 0.0

    def terms(self, field: Tensor) -> tuple[Tensor, Tensor]:
        return field, softplus(field, threshold=40)

    def mean(self, field: Tensor) -> Tensor:
        return field.sigmoid()

    def sample(self, field: Tensor, generator: Generator) -> Tensor:
        return toss(field.sigmoid(), generator)

    def field_for(self, mean: Tensor, count: float) -> Tensor:
        margin = max(0.5 / (count + 1), 1e-6)
        return (margin + (1 - 2 * margin) * mean).logit()


@dataclass(frozen=True)
class Spin:
    """Units that are −1 or 1: twice a Bernoulli unit with twice the field, less 1."""

    def count_states(self, size: int) -> float:
        return Bernoulli().count_states(size)

    def decode(self, codes: Tensor, size: int) -> Tensor:
        return 2 * Bernoulli().decode(codes, size) - 1

    def log_normalizer(self, field: Tensor) -> Tensor:
        return torch.logaddexp(field, -field).sum(-1)

    def log_base(self, state: Tensor) -> float:
        return 0.0

    def terms(self, field: Tensor) -> tuple[Tensor, Tensor]:
        return field, torch.logaddexp(field, -field)

    def mean(self, field: Tensor) -> Tensor:
        return field.tanh()

    def sample(self, field: Tensor, generator: Generator) -> Tensor:
        return 2 * Bernoulli().sample(2 * field, generator) - 1

    def field_for(self, mean: Tensor, count: float) -> Tensor:
        return Bernoulli().field_for((mean + 1) / 2, count) / 2


@dataclass(frozen=True)
class Gaussian:
    """Real units of variance 1 around their field. A column's own scale is divided out first."""

    def count_states(self, size: int) -> float:
        return math.inf if size else 1

    def decode(self, codes: Tensor, size: int) -> Tensor:
        raise NotImplementedError

    def log_normalizer(self, field: Tensor) -> Tensor:
        return self.terms(field)[1].sum(-1)

    def log_base(self, state: Tensor) -> Tensor:
        return torch.linalg.vecdot(state, state) / -2

    def terms(self, field: Tensor) -> tuple[Tensor, Tensor]:
        return field, field.square() / 2 + HALF_LOG_TWO_PI

    def mean(self, field: Tensor) -> Tensor:
        return field

    def sample(self, field: Tensor, generator: Generator) -> Tensor:
        return field.new_empty(field.shape).normal_(generator=generator).add_(field)

    def field_for(self, mean: Tensor, count: float) -> Tensor:
        return mean


@dataclass(frozen=True)
class Categorical:
    """Groups of `levels` units. In each, exactly one is on, by the softmax of their fields."""

    levels: tuple[int, ...]

    @cached_property
    def groups(self) -> Tensor:
        """Each unit's group."""
        return torch.repeat_interleave(torch.tensor(self.levels, device="cpu"))

    @cached_property
    def firsts(self) -> Tensor:
        """Each group's first unit."""
        return torch.tensor((0, *self.levels[:-1]), device="cpu").cumsum(0)

    def count_states(self, size: int) -> float:
        return math.prod(self.levels) if sum(map(math.log2, self.levels)) <= 200 else math.inf

    def decode(self, codes: Tensor, size: int) -> Tensor:
        levels = codes.new_tensor(self.levels)
        return self.one_hot(codes.unsqueeze(-1) // (levels.cumprod(0) // levels) % levels).long()

    def log_normalizer(self, field: Tensor) -> Tensor:
        return self._log_sums(field).sum(-1)

    def log_base(self, state: Tensor) -> float:
        return 0.0

    def terms(self, field: Tensor) -> tuple[Tensor, Tensor]:
        return field - self._spread(self._log_sums(field)), torch.zeros_like(field)

    def mean(self, field: Tensor) -> Tensor:
        if not self._alike:
            return self.terms(field)[0].exp()
        axis = 0 if self.levels[0] < 16 else -1  # torch's softmax is slow along a short last one.
        grouped = field.unflatten(-1, (-1, self.levels[0])).movedim(-1, axis)
        return grouped.softmax(axis).movedim(axis, -1).flatten(-2)

    def sample(self, field: Tensor, generator: Generator) -> Tensor:
        noise = field.new_empty(field.shape).uniform_(generator=generator)
        return self.one_hot(self.likeliest(field - noise.log_().neg_().log_())).to(field)

    def field_for(self, mean: Tensor, count: float) -> Tensor:
        return (mean + max(0.5 / (count + 1), 1e-6)).log()

    def likeliest(self, scores: Tensor) -> Tensor:
        """The level with the highest score in each group, shape (..., groups)."""
        if self._alike:
            return scores.unflatten(-1, (-1, self.levels[0])).max(-1).indices
        places = torch.arange(len(self.groups), device=scores.device)
        losers = scores < self._spread(self._reduce(scores, "amax"))
        return self._reduce(places + len(places) * losers, "amin") - self._on(places.device)[1]

    def one_hot(self, levels: Tensor) -> Tensor:
        """Booleans, from each group's level."""
        units = self._spread(levels + self._on(levels.device)[1])
        return units == torch.arange(len(self.groups), device=levels.device)

    @cached_property
    def _alike(self) -> bool:
        return len(set(self.levels)) == 1

    @cached_property
    def _copies(self) -> dict[torch.device, tuple[Tensor, Tensor]]:
        return {}

    def _on(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """`groups` and `firsts`. A copy to a GPU would wait for it, so it is made only once."""
        if device not in self._copies:
            self._copies[device] = self.groups.to(device), self.firsts.to(device)
        return self._copies[device]

    def _log_sums(self, field: Tensor) -> Tensor:
        if self._alike:
            return field.unflatten(-1, (-1, self.levels[0])).logsumexp(-1)
        peaks = self._reduce(field.detach(), "amax")
        return peaks + self._reduce((field - self._spread(peaks)).exp(), "sum").log()

    def _reduce(self, values: Tensor, how: str) -> Tensor:
        blank = values.new_zeros(*values.shape[:-1], len(self.levels))
        groups = self._on(values.device)[0].expand_as(values)
        return blank.scatter_reduce(-1, groups, values, how, include_self=False)

    def _spread(self, values: Tensor) -> Tensor:
        return values.gather(-1, self._on(values.device)[0].expand(*values.shape[:-1], -1))


@dataclass(frozen=True, eq=False)
class Multinomial:
    """How often each word comes up in `totals` (..., 1) draws from the softmax of the fields."""

    totals: Tensor | int = 1

    def count_states(self, size: int) -> float:
        return math.inf

    def decode(self, codes: Tensor, size: int) -> Tensor:
        raise NotImplementedError

    def log_normalizer(self, field: Tensor) -> Tensor:
        return (self.totals * field.logsumexp(-1, keepdim=True)).squeeze(-1)

    def log_base(self, state: Tensor) -> Tensor:
        """The logarithm of the number of sequences that have these counts."""
        return (state.sum(-1) + 1).lgamma() - (state + 1).lgamma().sum(-1)

    def terms(self, field: Tensor) -> tuple[Tensor, Tensor]:
        return field.log_softmax(-1), torch.zeros_like(field)

    def mean(self, field: Tensor) -> Tensor:
        return self.totals * field.softmax(-1)

    def sample(self, field: Tensor, generator: Generator) -> Tensor:
        totals = torch.as_tensor(self.totals, device=field.device)
        edges, totals = torch.broadcast_tensors(field.softmax(-1).double().cumsum(-1), totals)
        # Row r gets the stretch from r to r + 1 of one line, so rows may differ in their totals.
        rows = torch.repeat_interleave(totals[..., 0].flatten().long())
        line = (edges / edges[..., -1:]).view(-1, field.shape[-1])
        line += torch.arange(len(line), device=line.device).unsqueeze(1)
        points = line.new_empty(len(rows)).uniform_(1e-9, 1, generator=generator) + rows
        words = torch.searchsorted(line.flatten(), points)
        return words.bincount(minlength=line.numel()).view(edges.shape).to(field)

    def field_for(self, mean: Tensor, count: float) -> Tensor:
        smoothed = mean + 0.5 / (count + 1)
        return (smoothed / smoothed.sum(-1, keepdim=True)).log()


def log_prob(units: Units, field: Tensor, values: Tensor) -> Tensor:
    """log p(values | field), with the columns that are NaN summed out."""
    (slope, cost), known = units.terms(field), ~values.isnan()
    values = values.where(known, 0)
    # Unlike a product and a sum, `einsum` does not spell out what the two sides broadcast to.
    dot = partial(torch.einsum, "...u,...u->...")
    return units.log_base(values) + dot(values, slope) - dot(known.to(cost), cost)


def toss(probabilities: Tensor, generator: Generator | None) -> Tensor:
    """Zeros and ones. `torch.bernoulli` is one kernel on a GPU, but is slow on a CPU."""
    if not probabilities.is_cpu:
        return torch.bernoulli(probabilities, generator=generator)
    noise = torch.empty_like(probabilities, memory_format=torch.contiguous_format)
    return noise.uniform_(generator=generator).lt_(probabilities)


UNITS: dict[str, Units] = {"bernoulli": Bernoulli(), "spin": Spin(), "gaussian": Gaussian()}
LOW_VALUES: dict[Units, int] = {Bernoulli(): 0, Spin(): -1}  # Of units whose other value is 1.
