"""Draws from an energy: exact where it can be enumerated, and otherwise by annealing.

Gibbs chains stay in the mode where they begin, so their share of each mode is an accident. Here the
chains are cooled from independent units, redrawn by their AIS weights, and only then left to Gibbs.
"""

import math
import warnings

import numpy as np
import torch
from torch import Generator

from pgmzoo.core.checks import MixingWarning, check_choice
from pgmzoo.core.energy import Energy, State, concatenate, only, select
from pgmzoo.core.randomness import resample
from pgmzoo.evaluation.partition import Annealer, default_budget
from pgmzoo.inference import exact
from pgmzoo.inference.gibbs import make_chains

_AT_A_TIME = 4096
_WIDEST = 1.5  # Nats of doubt about log Z past which the modes' weights mean little.


def sample(
    energy: Energy,
    count: int,
    anchors: State | None,
    generator: Generator,
    method: str = "auto",
    budget: int | None = None,
) -> State:
    """`count` rows of every layer."""
    check_choice("method", method, ["auto", "exact", "tempered"])
    if exact.is_chosen(energy, method, 'method="tempered"'):
        return exact.sample(energy, count, generator)

    budget = budget or default_budget(energy)
    annealer = Annealer(energy, anchors, budget, generator)
    # The weights need be no more precise than `count` draws can show.
    annealer.run(None, None, min(max(6 / math.sqrt(count), 0.04), 0.75), draws=2 * count)
    runs = annealer.runs
    pool = only(concatenate([run.state for run in runs]), energy.kept)
    log_weights = np.concatenate([r.log_weights_in(r.region) - math.log(r.chains) for r in runs])
    log_weights = log_weights.clip(-1e30)  # In case no chain at all ended in its region.
    weights = torch.from_numpy(np.exp(log_weights - log_weights.max())).to(generator.device)

    sweeps = int(np.clip(budget / 4 / count, 20, 1000))
    draws: list[State] = []
    for chosen in resample(weights, count, generator).split(_AT_A_TIME):
        begun = select(pool, chosen)
        ended = make_chains(energy, begun, generator).sweep(sweeps).state
        if not draws:  # The order is random, so the first part speaks for all.
            memory = _memory(begun, ended)
        draws.append(ended)

    # Draws that descend from one annealed chain are alike as far as they remember it.
    ancestors = float(weights.sum() ** 2 / weights.square().sum())
    worth = 1 / (1 / count + memory**2 / ancestors)
    low, high = annealer.estimate().interval
    if high - low > _WIDEST:
        _warn(f"annealing leaves {high - low:.1f} nats of doubt about the weights of the modes")
    elif worth < min(count, 400) / 4:
        _warn(f"these {count} draws are worth about {worth:.0f} independent ones")
    return concatenate(draws)


def _memory(begun: State, ended: State) -> float:
    """The correlation between chains' first and last states."""
    first = torch.cat(list(begun.values()), 1)
    last = torch.cat([ended[layer] for layer in begun], 1)
    first, last = first - first.mean(0), last - last.mean(0)
    return float((first * last).sum() / (first.norm() * last.norm()).clamp(min=1e-9))


def _warn(reason: str) -> None:
    message = f"the chains have not mixed: {reason}; a larger budget gives them longer"
    warnings.warn(message, MixingWarning, stacklevel=4)
