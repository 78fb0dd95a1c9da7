"""The result of every `posterior`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Generator, Tensor

from pgmzoo.core.checks import check_count
from pgmzoo.core.energy import State, count_rows
from pgmzoo.core.units import toss

_USUAL_BYTES, _MOST_BYTES = 2**28, 2**32


@dataclass(frozen=True, repr=False)
class Posterior:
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
        cls, method: str, mean: State, shape: tuple[int, int], generator: Generator, low: int = 0
    ) -> "Posterior":
        """Independent units, off at `low`, which are drawn only if someone asks."""

        def draw() -> State:
            chains, draws = shape
            shares = {a: (values - low) / (1 - low) for a, values in mean.items()}
            tossed = {
                a: [toss(p, generator).char() * (1 - low) + low for _ in range(chains * draws)]
                for a, p in shares.items()
            }
            return {a: torch.stack(parts).unflatten(0, shape) for a, parts in tossed.items()}

        return cls(method, mean, draw)

    @classmethod
    def from_draws(cls, method: str, draws: State, like: Tensor) -> "Posterior":
        """From int8 draws, shape (chain, draw, row, unit)."""
        counts = {
            layer: torch.stack([chain.sum(0, dtype=torch.int32) for chain in values]).sum(0)
            for layer, values in draws.items()
        }
        total = next(iter(draws.values())).shape[:2].numel()
        return cls(method, {a: (n / total).to(like) for a, n in counts.items()}, lambda: draws)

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

    def __repr__(self) -> str:
        layers = ", ".join(f"{layer} ({mean.shape[1]} units)" for layer, mean in self.mean.items())
        return f"Posterior of {layers} for {count_rows(self.mean)} rows (method: {self.method})"


def draws_shape(chains: int, draws: int | None, units: int) -> tuple[int, int]:
    """Chains and draws per chain: by default 500, or fewer for very many `units` in all rows."""
    chains = check_count("chains", chains, most=_MOST_BYTES // max(units, 1))
    if draws is None:
        draws = max(4, min(500, _USUAL_BYTES // max(chains * units, 1)))
    return chains, check_count("draws", draws, most=_MOST_BYTES // max(chains * units, 1))
