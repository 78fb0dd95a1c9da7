"""The result of every `posterior`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Generator, Tensor

from pgmzoo.core.checks import check_count
from pgmzoo.core.display import Display, Displayed, counted
from pgmzoo.core.energy import State, count_rows
from pgmzoo.core.layouts import is_discrete
from pgmzoo.core.units import Units

_USUAL_BYTES, _MOST_BYTES = 2**28, 2**32
_SHOWN_ROWS, _SHOWN_UNITS = 4, 10


@dataclass(frozen=True, repr=False)
class Posterior(Displayed):
    """The hidden layers given some rows.

    Attributes:
        method: How it was inferred.
        mean: For each hidden layer, E[unit | row], shape (rows, units): for bits, p(1 | row).
    """

    method: str
    mean: State
    _draw: Callable[[], State]

    @classmethod
    def factorial(
        cls, method: str, mean: State, shape: tuple[int, int], generator: Generator, units: Units
    ) -> "Posterior":
        """Independent units, which are drawn only if someone asks."""

        def draw(values: Tensor) -> Tensor:
            field, count = units.field_for(values, math.inf), math.prod(shape)
            drawn = [compact(units.sample(field, generator), units) for _ in range(count)]
            return torch.stack(drawn).unflatten(0, shape)

        return cls(method, mean, lambda: {layer: draw(values) for layer, values in mean.items()})

    @classmethod
    def from_draws(cls, method: str, draws: State, like: Tensor) -> "Posterior":
        """From draws of shape (chain, draw, row, unit)."""
        means = {
            layer: torch.stack([chain.sum(0) for chain in values]).sum(0) / values.shape[:2].numel()
            for layer, values in draws.items()
        }
        return cls(method, {layer: mean.to(like) for layer, mean in means.items()}, lambda: draws)

    @cached_property
    def draws(self) -> Any:
        """An `xarray.Dataset` for ArviZ, with a (chain, draw, row, unit) array for each layer.

        With several layers, the last dimensions are "h1_unit", "h2_unit" and so on.
        """
        import xarray

        arrays = {}
        for layer, values in self._draw().items():
            unit = "unit" if len(self.mean) == 1 else f"{layer}_unit"
            arrays[layer] = ("chain", "draw", "row", unit), values.cpu().numpy()
        dataset = xarray.Dataset(arrays)
        return dataset.assign_coords({name: range(size) for name, size in dataset.sizes.items()})

    def _display(self) -> Display:
        rows = count_rows(self.mean)
        layers = ", ".join(f"{a} ({counted(v.shape[1], 'unit')})" for a, v in self.mean.items())
        table = [
            (layer, str(row), _first_means(means[row]))
            for row in range(min(rows, _SHOWN_ROWS))
            for layer, means in self.mean.items()
        ]
        more = [("…", "…", "")] * (rows > _SHOWN_ROWS)
        title = f"Posterior of {layers} for {counted(rows, 'row')} (method: {self.method})"
        return Display([title], [("layer", "row", "means"), *table, *more])


def _first_means(means: Tensor) -> str:
    shown = " ".join(f"{mean:.2f}" for mean in means[:_SHOWN_UNITS].tolist())
    return shown + " …" * (len(means) > _SHOWN_UNITS)


def compact(draws: Tensor, units: Units) -> Tensor:
    return draws.char() if is_discrete(units) else draws


def draws_shape(chains: int, draws: int | None, units: int) -> tuple[int, int]:
    """Chains and draws per chain: by default 500, or fewer for very many `units` in all rows."""
    chains = check_count("chains", chains, most=_MOST_BYTES // max(units, 1))
    if draws is None:
        draws = max(4, min(500, _USUAL_BYTES // max(chains * units, 1)))
    return chains, check_count("draws", draws, most=_MOST_BYTES // max(chains * units, 1))
