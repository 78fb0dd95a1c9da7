"""Units: exponential families p(s | field) = exp(s · field + log_base(s) − log_normalizer(field)).

Every function takes tensors of shape (..., units); the two logarithms sum over the units.
"""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Generator, Tensor
from torch.nn.functional import softplus


class Units(Protocol):
    """What samplers, AIS and trainers need to know of a kind of unit."""

    @property
    def values(self) -> tuple[float, ...]:
        """The values of one unit; empty if they cannot be listed."""

    def log_normalizer(self, field: Tensor) -> Tensor: ...

    def log_base(self, state: Tensor) -> Tensor | float: ...

    def mean(self, field: Tensor) -> Tensor: ...

    def sample(self, field: Tensor, generator: Generator) -> Tensor: ...

    def field_for(self, mean: Tensor, count: float) -> Tensor:
        """The field that gives this mean of `count` observations, smoothed to stay finite."""


@dataclass(frozen=True)
class Bernoulli:
    """Units that are 0 or 1, and 1 with probability sigmoid(field)."""

    values = (0.0, 1.0)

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


def toss(probabilities: Tensor, generator: Generator) -> Tensor:
    """Zeros and ones, as from `torch.bernoulli`, which is several times slower on a CPU."""
    noise = torch.empty_like(probabilities, memory_format=torch.contiguous_format)
    return noise.uniform_(generator=generator).lt_(probabilities)


UNITS: dict[str, Units] = {"bernoulli": Bernoulli()}


def units_named(name: str) -> Units:
    if name not in UNITS:
        raise ValueError(f"unknown units {name!r}; choose from {', '.join(map(repr, UNITS))}")
    return UNITS[name]
