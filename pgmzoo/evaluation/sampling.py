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
from pgmzoo.core.energy import Energy, State, concatenate, join, only, select
from pgmzoo.core.randomness import resample
from pgmzoo.evaluation.annealers import anneal_enough
from pgmzoo.evaluation.partition import default_budget
from pgmzoo.inference import exact
from pgmzoo.inference.gibbs import draw_independent, make_chains
from pgmzoo.inference.scouts import send_scouts

_AT_A_TIME = 4096
_MOST_TO_WEIGH = 10_000  # Units. Past this, AIS weights differ wildly even where Gibbs mixes well.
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
    if energy.size(energy.units) > _MOST_TO_WEIGH and (
        sweeps := _sweeps_to_forget(energy, anchors, budget, generator)
    ):
        begun = draw_independent(energy, only(energy.zero_fields, energy.kept), count, generator)
        return make_chains(energy, begun, generator).sweep(sweeps).state

    # The weights need be no more precise than `count` draws can show.
    tolerance = min(max(6 / math.sqrt(count), 0.04), 0.75)
    annealer = anneal_enough(energy, anchors, budget, generator, tolerance, draws=2 * count)
    ended, log_weights = annealer.pool()
    pool = only(ended, energy.kept)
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


def _sweeps_to_forget(
    energy: Energy, anchors: State | None, budget: int, generator: Generator
) -> int | None:
    """Many times the sweeps in which chains from every kind of start lose all trace of it."""
    for gap in (4, 10, 25, 64, 160):
        if gap > max(4, budget / 512):
            break
        settled = send_scouts(energy, anchors, 4, 8 * gap, generator)
        chains = make_chains(energy, settled, generator)
        states = torch.stack([join(chains.sweep(gap).state, settled) > 0 for _ in range(8)])
        frozen = states.float().mean(0).var(0) > 0.2  # Units on which the chains differ for good.
        last = only(chains.state, settled)
        if not frozen.any() and _memory(last, chains.sweep(gap).state) < 0.02:
            return 16 * gap
    return None


def _memory(begun: State, ended: State) -> float:
    """The correlation between chains' first and last states."""
    first = torch.cat(list(begun.values()), 1)
    last = torch.cat([ended[layer] for layer in begun], 1)
    first, last = first - first.mean(0), last - last.mean(0)
    return float((first * last).sum() / (first.norm() * last.norm()).clamp(min=1e-9))


def _warn(reason: str) -> None:
    message = f"the chains have not mixed: {reason}; a larger budget gives them longer"
    warnings.warn(message, MixingWarning, stacklevel=4)
