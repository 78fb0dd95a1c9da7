"""A case, and the inputs of all cases: noisy mixtures of prototypes that nothing was tuned to."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

import pgmzoo as pz

BATCH, LEVELS = 100, 5
FASTER, DENSE, THIN = 2.0, 1.0, 1 / 1.1  # The ratios that are asked for.


class Size(NamedTuple):
    rows: int
    columns: int
    hidden: int
    chains: int
    epochs: float

    @property
    def updates(self) -> int:
        return int(self.rows * self.epochs / BATCH)

    @property
    def fit(self) -> dict[str, Any]:
        return {"epochs": self.epochs, "batch_size": BATCH, "valid": False, "seed": 0}


SIZES = {
    "small": Size(300, 40, 30, 10, 100),
    "usual": Size(2000, 400, 200, 100, 10),
    "ten times": Size(20_000, 400, 200, 1000, 10),
}


class Done(float):
    """Returned by a call that is charged per sweep or update: how many it made."""


@dataclass
class Case:
    operation: str
    ours: Callable[[], object]
    peers: dict[str, Callable[[], object]] = field(default_factory=dict)
    goal: float = FASTER


def per(
    amount: float, work: Callable[..., object], *given: Any, **named: Any
) -> Callable[[], Done]:
    return lambda: (work(*given, **named), Done(amount))[1]


@cache
def rows(kind: str, count: int, columns: int) -> Tensor:
    generator = torch.Generator().manual_seed(columns)
    filters = torch.randn(12, columns, generator=generator)
    causes = (torch.rand(count, 12, generator=generator) < 0.25).float()
    field = 1.2 * causes @ filters - 2 + 1.7 * torch.randn(count, columns, generator=generator)
    if kind == "mixed":
        thirds = [rows(part, count, columns // 4) for part in ("bernoulli", "gaussian")]
        return torch.cat([*thirds, rows("categorical", count, columns // 2)], dim=1)
    return {
        "bernoulli": lambda: (field > 0).float(),
        "spin": lambda: field.sign(),
        "gaussian": lambda: field,
        "categorical": lambda: field.view(count, -1, LEVELS).argmax(2).float(),
        "multinomial": lambda: torch.poisson(60 * (field / 2).softmax(1), generator),
    }[kind]()


def data(kind: str, size: Size) -> Tensor:
    return rows(kind, size.rows, size.columns)


def encoded(model: Any, kind: str, table: Tensor) -> Tensor:
    """The visible units, in float32 and unchecked."""
    return table if kind in ("bernoulli", "spin", "multinomial") else model.columns.encode(table)


def with_gaps(table: Tensor) -> Tensor:
    hidden = torch.rand(table.shape, generator=torch.Generator().manual_seed(0)) < 0.2
    return table.masked_fill(hidden, torch.nan)


def new(family: str, kind: str, size: Size) -> Any:
    width, visible = data(kind, size).shape[1], "auto" if kind == "mixed" else kind
    if family == "RBM":
        return pz.RBM(width, size.hidden, visible)
    if family == "BoltzmannMachine":
        return pz.BoltzmannMachine(width, units=kind)
    return getattr(pz, family)([width, size.hidden, size.hidden // 2], visible)


def trained(family: str, kind: str, size: Size) -> Any:
    """The two larger sizes share their models."""
    return _trained(family, kind, min(size, SIZES["usual"]))


@cache
def _trained(family: str, kind: str, size: Size) -> Any:
    return new(family, kind, size).fit(data(kind, size), **size.fit)
