"""Missing entries: learning with them, and filling them in."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, only
from pgmzoo.core.pinned import fill_roughly, has_gaps
from pgmzoo.core.rows import chunks
from pgmzoo.core.streams import blank
from pgmzoo.inference.batches import Batches
from pgmzoo.inference.gibbs import draw_rest, make_chains
from pgmzoo.inference.row_chains import RowChains, redraw
from pgmzoo.inference.training import Learner

_FRESH_SWEEPS, _RESUMED_SWEEPS = 10, 3
_RUNGS, _LOOKS = 40, 12
SWEEPS = _RUNGS + 2 * _LOOKS  # Of each chain, for the means.
_AFFORDABLE, _AT_A_TIME = 2**21, 2**22  # Chains × rows × units.


def complete(
    energy: Energy,
    rows: Tensor,
    generator: Generator,
    downward: float = 1.0,
    earlier: Tensor | None = None,
) -> Tensor:
    """The rows, with missing entries drawn by a short chain, from `earlier` ones if any.

    `downward` is that of `ContrastiveDivergence`.
    """
    if not has_gaps(rows):
        return rows
    begun = rows if earlier is None else rows.where(~rows.isnan(), earlier)
    sweeps = _FRESH_SWEEPS if has_gaps(begun) else _RESUMED_SWEEPS
    state = {"x": fill_roughly(energy.units["x"], begun, generator)}
    if downward != 1:
        down = replace(energy.given(rows), coupling=rows.new_tensor([downward]))
        for _ in range(sweeps):
            state = draw_rest(down, draw_rest(energy, state, generator), generator)
        return state["x"]
    if energy.visible_side != ["x"]:
        state = only(state | draw_rest(energy, state, generator), energy.visible_side)
    return make_chains(energy.given(rows), state, generator).sweep(sweeps).layer("x")


class Completing:
    """Each row keeps a chain over its missing entries, and `learner` takes its state for data.

    The gradient of log p(known) is the mean gradient of such completed rows.
    """

    changing = ("_learner", "_chains")

    def __init__(
        self,
        learner: Learner,
        energy: Energy,
        batches: Batches,
        rows: Tensor,
        downward: float,
        generator: Generator,
    ) -> None:
        self._learner, self._energy, self._batches = learner, energy, batches
        gaps = torch.cat([part.isnan().sum(1).cpu() for part in chunks(rows)])
        self._firsts, self._generator = gaps.cumsum(0) - gaps, generator
        self._chains = blank(
            int(gaps.sum()) + 1, energy.biases["x"], on_disk=not torch.is_tensor(rows)
        )
        self.parameters, self._downward = learner.parameters, downward

    def learn(self, batches: Tensor, weights: Tensor, rate: float, decay: float) -> None:
        places, rows = self._batches.places.flatten().cpu(), batches.flatten(0, 1)
        gaps = rows.isnan().cpu()
        entries = self._firsts[places].unsqueeze(1) + gaps.cumsum(1) - 1
        earlier = self._chains[entries].to(rows)
        rows = complete(self._energy, rows, self._generator, self._downward, earlier)
        # Of a row that came twice, threads would write either copy, and seeds would not repeat.
        once = torch.from_numpy(np.unique(places.numpy(), return_index=True)[1])
        self._chains[entries[once][gaps[once]]] = rows.cpu()[once][gaps[once]]
        self._learner.learn(rows.view_as(batches), weights, rate, decay)


def count_chains(rows: int, units: int, draws: int | None) -> int:
    """For each row. A few rows can afford many."""
    return max(2 * (draws or 2), min(_AFFORDABLE // (rows * (units + 100)), 256))


def fill(
    begin: Callable[[Tensor, int], RowChains],
    units: int,
    rows: Tensor,
    draws: int | None,
    generator: Generator,
) -> Tensor:
    """Completions of rows that all have gaps, shape (draws, rows, units); or else their means.

    Each row's chains are annealed and redrawn by their weights, so that its explanations get their
    right shares.
    """
    count = count_chains(len(rows), units, draws)
    parts = []
    for part in chunks(rows, count * units, _AT_A_TIME):
        chains = begin(part, count)
        redraw(chains, chains.anneal(torch.linspace(0, 1, _RUNGS + 1)).view(count, -1), generator)
        if draws:
            parts.append(chains.sweep(_RUNGS).completed(True)[:draws])
        else:
            looks = (chains.sweep(2).completed(False).mean(0, True) for _ in range(_LOOKS))
            parts.append(sum(looks, torch.zeros(())) / _LOOKS)
    return torch.cat(parts, dim=1)
