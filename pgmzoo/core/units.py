"""Units: exponential families p(s | field) = exp(s · field + log_base(s) − log_normalizer(field)).

Every function takes tensors of shape (..., units); the two logarithms sum over the units.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Generator, Tensor
from torch.nn.functional import one_hot, softplus

from pgmzoo.core.checks import check_choice


class Units(Protocol):
    """What samplers, AIS and trainers need to know of a kind of unit."""

    def count_states(self, size: int) -> float:
        """How many states a layer has: infinitely many if they cannot be listed."""

    def decode(self, codes: Tensor, size: int) -> Tensor:
        """The states with these numbers, the first unit counting fastest."""

    def log_normalizer(self, field: Tensor) -> Tensor: ...

    def log_base(self, state: Tensor) -> Tensor | float: ...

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
        # The default threshold of 20 would cost float64 seven of its digits.
        return softplus(field, threshold=40).sum(-1)

    def log_base(self, state: Tensor) -> float:
        return 0.0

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

    def mean(self, field: Tensor) -> Tensor:
        return field.tanh()

    def sample(self, field: Tensor, generator: Generator) -> Tensor:
        return 2 * Bernoulli().sample(2 * field, generator) - 1

    def field_for(self, mean: Tensor, count: float) -> Tensor:
        return Bernoulli().field_for((mean + 1) / 2, count) / 2


@dataclass(frozen=True)
class OneHot:
    """A group of units of which exactly one is on, by the softmax of their fields."""

    def count_states(self, size: int) -> float:
        return size

    def decode(self, codes: Tensor, size: int) -> Tensor:
        return one_hot(codes, size)

    def log_normalizer(self, field: Tensor) -> Tensor:
        return field.logsumexp(-1)

    def log_base(self, state: Tensor) -> float:
        return 0.0

    def mean(self, field: Tensor) -> Tensor:
        return field.softmax(-1)

    def sample(self, field: Tensor, generator: Generator) -> Tensor:
        waits = torch.empty_like(field).exponential_(generator=generator)
        return one_hot((field.softmax(-1) / waits).argmax(-1), field.shape[-1]).to(field)

    def field_for(self, mean: Tensor, count: float) -> Tensor:
        field = (mean + max(0.5 / (count + 1), 1e-6)).log()
        return field - field.mean(-1, keepdim=True)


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
        return torch.cat(states, dim=-1)

    def log_normalizer(self, field: Tensor) -> Tensor:
        return torch.stack([units.log_normalizer(f) for units, f in self._split(field)]).sum(0)

    def log_base(self, state: Tensor) -> Tensor | float:
        return sum(units.log_base(part) for units, part in self._split(state))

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


def one_hot_groups(units: Units, size: int) -> list[tuple[int, int]] | None:
    """Where each one-hot group begins and ends, if all other units are Bernoulli; else None."""
    if not isinstance(units, Mixed):
        return {Bernoulli: [], OneHot: [(0, size)]}.get(type(units))
    groups, first = [], 0
    for part, width in units.parts:
        if (inner := one_hot_groups(part, width)) is None:
            return None
        groups += [(first + begin, first + end) for begin, end in inner]
        first += width
    return groups


def toss(probabilities: Tensor, generator: Generator) -> Tensor:
    """Zeros and ones, as from `torch.bernoulli`, which is several times slower on a CPU."""
    noise = torch.empty_like(probabilities, memory_format=torch.contiguous_format)
    return noise.uniform_(generator=generator).lt_(probabilities)


UNITS: dict[str, Units] = {"bernoulli": Bernoulli(), "spin": Spin()}
LOW_VALUES: dict[Units, int] = {Bernoulli(): 0, Spin(): -1}  # Of units whose other value is 1.


def units_named(name: str, choices: Collection[str] = ("bernoulli",)) -> Units:
    check_choice("units", name, choices)
    return UNITS[name]
