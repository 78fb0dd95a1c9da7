"""Gibbs chains on the posteriors of many rows at once, in a directed model or in an energy."""

import warnings
from typing import Protocol, Self

import numpy as np
import torch
from torch import Generator, Tensor

from pgmzoo.core.checks import MixingWarning
from pgmzoo.core.energy import Energy, State, join, only, select
from pgmzoo.inference.gibbs import draw_independent, make_chains

# A start counts its means as this many observations, to reach states that they overlook.
SOFTENING = 25

_AT_A_TIME = 2**18  # Units.


class RowChains(Protocol):
    """Chains on a path from independent units (β = 0) to each row's posterior (β = 1)."""

    @property
    def hidden(self) -> Tensor:
        """All hidden units side by side, shape (chains, rows, units)."""

    def completed(self, drawn: bool) -> Tensor:
        """The rows, with draws or else means given each chain for the missing entries."""

    def sweep(self, steps: int) -> Self: ...

    def visit(self, steps: int) -> Tensor:
        """`hidden` after each of so many sweeps."""

    def anneal(self, betas: Tensor) -> Tensor:
        """Move through `betas` and return the log-weights, shape (chains × rows,)."""

    def keep(self, chosen: Tensor) -> None:
        """Replace each row's chains by the `chosen` ones, shape (chains, rows)."""


class ClampedChains:
    """`count` chains for each row of `x` in an energy, whose start is near `means`."""

    def __init__(
        self, energy: Energy, x: Tensor, means: State, count: int, generator: Generator
    ) -> None:
        self._shape, self._generator = (count, len(x)), generator
        posterior = self._posterior = energy.given(x.repeat(count, 1))
        self._start = {
            layer: units.field_for(means[layer], SOFTENING).repeat(count, 1)
            for layer, units in posterior.units.items()
        }
        self._log_start = sum(
            units.log_normalizer(self._start[a].double()) for a, units in posterior.units.items()
        )
        kept = posterior.visible_side if "x" in posterior.units else posterior.kept
        fields = only(self._start, kept or posterior.units)
        self._begin(draw_independent(posterior, fields, count * len(x), generator))

    @property
    def hidden(self) -> Tensor:
        return join(self._chains.state, self._posterior.without(["x"])).unflatten(0, self._shape)

    def completed(self, drawn: bool) -> Tensor:
        posterior, state = self._posterior, self._chains.state
        rows = state["x"] if drawn else posterior.units["x"].mean(posterior.field("x", state))
        return rows.unflatten(0, self._shape)

    def sweep(self, steps: int) -> Self:
        self._chains.sweep(steps)
        return self

    def visit(self, steps: int) -> Tensor:
        return self._chains.visit(steps, self._posterior.without(["x"])).unflatten(1, self._shape)

    def anneal(self, betas: Tensor) -> Tensor:
        return self._chains.anneal(betas) + (betas[-1].item() - betas[0].item()) * self._log_start

    def keep(self, chosen: Tensor) -> None:
        rows = self._shape[1]
        kept = only(self._chains.state, self._chains.kept)
        self._begin(select(kept, (chosen * rows + torch.arange(rows)).flatten()))

    def _begin(self, state: State) -> None:
        self._chains = make_chains(self._posterior, state, self._generator, self._start)


def warmed_up(chains: RowChains, sweeps: int) -> RowChains:
    chains.anneal(torch.linspace(0, 1, sweeps + 1))
    return chains.sweep(sweeps)


def redraw(chains: RowChains, log_weights: Tensor, generator: Generator) -> None:
    """Replace each row's chains by draws by their weights, shape (chains, rows)."""
    shares = log_weights.T.softmax(1).to(generator.device)
    chains.keep(torch.multinomial(shares, len(log_weights), True, generator=generator).T.cpu())


def posterior_draws(chains: RowChains, count: int, kind: torch.dtype = torch.int8) -> Tensor:
    """Shape (chains, count, rows, hidden units), from chains that stand at their start."""
    width, *shape = warmed_up(chains, max(count // 2, 20)).hidden.shape
    draws = torch.empty(width, count, *shape, dtype=kind)
    step = max(1, _AT_A_TIME // draws[:, 0].numel())
    for first in range(0, count, step):
        draws[:, first : first + step] = chains.visit(min(step, count - first)).transpose(0, 1)
    return draws


def warn_if_unmixed(draws: Tensor) -> None:
    """Chains that are frozen at different values have no R-hat, so compare their means."""
    counts = [(chain > 0).sum(0, np.int32) for chain in draws.cpu().numpy()]
    stuck = np.ptp(counts, axis=0).max(1) > 0.9 * draws.shape[1]
    if draws.shape[1] >= 20 and stuck.any():
        warnings.warn(
            f"the chains have not mixed for {int(stuck.sum())} of {len(stuck)} rows: each keeps to "
            "its own explanation, so the means are rough; more chains or draws would help",
            MixingWarning,
            stacklevel=4,
        )
