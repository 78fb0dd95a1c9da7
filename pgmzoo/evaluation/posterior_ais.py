"""log p(x) of a deep model by AIS: it is the normalizer of the posterior, row by row."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from pgmzoo.core import team
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.randomness import permutation
from pgmzoo.evaluation.ais import TOLERANCE, LogMean, Schedule, anneal, log_mean, reconcile
from pgmzoo.inference.row_chains import RowChains, redraw

_CHAINS = 16
_TRIAL_STEPS = 32
_USUAL_STEPS = 300  # The rows annealed are as many as the budget allows at this length.
_MOST_STATE = 2**24  # Chains × rows × units, at a time.


Begin = Callable[[Tensor, int], RowChains]  # From rows and the number of chains for each.


def default_budget(connections: int) -> int:
    """Sweeps of one chain, in all."""
    return int(np.clip(2e11 / max(connections, 1), 2e5, 2e7))


def log_likelihood(
    begin: Begin,
    units: int,
    rows: Tensor,
    bound: Callable[[], Estimate],
    chains: int | None,
    steps: int | None,
    budget: int,
    generator: Generator,
) -> Estimate:
    """AIS on every row if the budget allows. Else a `bound` on all, and its slack on a subset."""
    affordable = max(20, budget // (2 * (chains or _CHAINS) * (steps or _USUAL_STEPS)))
    if len(rows) <= affordable:
        return _lengthen(begin, units, rows, chains, steps, budget, generator)
    subset = permutation(len(rows), generator)[:affordable].cpu()
    per_row = bound().per_row
    annealed = _lengthen(begin, units, rows[subset], chains, steps, budget, generator)
    assert per_row is not None
    assert annealed.per_row is not None
    slack = annealed.per_row - per_row[subset]
    per_row = per_row + slack.mean()
    per_row[subset] = annealed.per_row
    value = float(per_row.mean())
    sampling = 2 * float(slack.std()) * math.sqrt(1 / affordable - 1 / len(rows))
    below, above = (math.hypot(end - annealed.value, sampling) for end in annealed.interval)
    details = annealed.details | {"slack": float(slack.mean())}
    return replace(
        annealed,
        value=value,
        interval=(value - below, value + above),
        per_row=per_row,
        details=details,
    )


def _lengthen(
    begin: Begin,
    units: int,
    rows: Tensor,
    chains: int | None,
    steps: int | None,
    budget: int,
    generator: Generator,
) -> Estimate:
    # A few rows can afford many chains, which their errors need to be well estimated.
    chains = chains or max(_CHAINS, 256 // len(rows))
    length, schedule, spent = min(steps or _TRIAL_STEPS, _TRIAL_STEPS), Schedule(), 0
    at_a_time = max(1, _MOST_STATE // (chains * units))
    while True:
        betas = schedule.betas(length)
        with team.sharing(len(rows), generator) as own:
            begun = (begin(part, chains) for part in rows[own].split(at_a_time))
            runs = [_there_and_back(each, chains, betas, generator) for each in begun]
            runs = list(chain.from_iterable(team.gathered(runs)))
        forward, reverse, variances = (np.concatenate(part) for part in zip(*runs, strict=True))
        cost = 2 * chains * len(rows)
        spent += cost * length
        estimate = reconcile(_average(forward), _average(reverse))
        precise = estimate.details["agreed"] and np.ptp(estimate.interval) < TOLERANCE
        room = (budget - spent) // cost
        longer = steps or (room if room < 16 * length else 4 * length)
        if length == steps or (steps is None and (precise or longer < 1.5 * length)):
            break
        length, schedule = longer, schedule.improved(variances.sum(0))
    middles = (forward[:, 0] + reverse[:, 0]) / 2
    per_row = torch.from_numpy(middles + estimate.value - middles.mean()).to(generator.device)
    details = {"rows": len(rows), "chains": chains, "steps": length, "sweeps": spent}
    return replace(estimate, per_row=per_row, details=estimate.details | details)


def _there_and_back(
    chains: RowChains, count: int, betas: Tensor, generator: Generator
) -> tuple[NDArray[np.float64], ...]:
    """For each row: both directions' estimates and errors, and each segment's variance."""
    up = anneal(chains, betas)
    up = up.reshape(len(up), count, -1)
    # Redrawn by their weights, the chains are near enough to the posterior to return from it.
    redraw(chains, torch.from_numpy(up.sum(0)), generator)
    down = anneal(chains, betas.flip(0)).reshape(up.shape)
    forward, back = (np.array([log_mean(row) for row in gains.sum(0).T]) for gains in (up, down))
    return forward, back * [-1, 1], (up.var(1) + down.var(1)[::-1]).T


def _average(rows: NDArray[np.float64]) -> LogMean:
    return LogMean(float(rows[:, 0].mean()), float(np.linalg.norm(rows[:, 1])) / len(rows))
