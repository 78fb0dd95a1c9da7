"""One AIS run, forward and in reverse, for the part of Z that lies in some of an atlas's modes."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from pgmzoo.core import team
from pgmzoo.core.energy import Energy, State, count_rows, only, select
from pgmzoo.evaluation.ais import LogMean, Schedule, anneal, log_mean, spread
from pgmzoo.inference.gibbs import draw_independent, make_chains
from pgmzoo.inference.modes import Atlas, fitted_start

Region = frozenset[int]  # Some modes.


@dataclass(frozen=True)
class RegionRun:
    region: Region
    chains: int
    steps: int
    state: State  # Where the forward chains ended,
    places: NDArray[np.int64]  # in which modes,
    log_weights: NDArray[np.float64]  # and with what weights, whose mean estimates Z.
    reverse: LogMean
    variance: float  # Of the log-weights, which more rungs would lower.
    next_schedule: Schedule

    @property
    def sweeps(self) -> int:
        return self.chains * (2 * self.steps + self.steps // 16)

    @cached_property
    def forward(self) -> LogMean:
        return log_mean(self.log_weights_in(self.region))

    @property
    def landed(self) -> float:
        return float(_within(self.places, self.region).mean())

    def log_weights_in(self, region: Region) -> NDArray[np.float64]:
        """The log-weights for a region's part of Z: chains that ended elsewhere count as zero."""
        return np.where(_within(self.places, region), self.log_weights, -math.inf)


def run_region(
    energy: Energy,
    atlas: Atlas,
    region: Region,
    log_masses: NDArray[np.float64],
    chains: int,
    steps: int,
    schedule: Schedule,
    generator: Generator,
) -> RegionRun:
    """Anneal from independent units fitted to the region's scouts, and from the scouts back.

    Scouts are many wherever a mode is easy to fall into, so they are redrawn by `log_masses`, a
    guess at each mode's part of Z.
    """
    inside = _within(np.arange(atlas.modes), region)
    masses = torch.from_numpy(np.where(inside | ~inside.any(), log_masses, -math.inf)).softmax(0)
    scouts, betas = atlas.draw_scouts(masses, generator), schedule.betas(steps)
    start = fitted_start(energy, scouts, int(masses @ atlas.places.bincount().cpu().double()))
    log_start = sum(float(energy.units[a].log_normalizer(start[a].double())) for a in start)

    drawn = draw_independent(energy, only(start, energy.kept), chains, generator)
    up, state = _spread(energy, drawn, start, 0, betas, generator)
    places, log_weights = atlas.locate(state).cpu().numpy(), log_start + up.sum(0)
    if not inside.any():  # Only the wild is left, from which no chain can set out.
        found = np.where(_within(places, region), log_weights, -math.inf)
        return RegionRun(
            region,
            chains,
            steps,
            state,
            places,
            log_weights,
            log_mean(found),
            spread(log_weights),
            schedule,
        )

    chosen = torch.arange(chains) % count_rows(scouts)
    begun = select(only(scouts, energy.kept), chosen)
    down, _ = _spread(energy, begun, start, steps // 16, betas.flip(0), generator)
    # From a region, the mean reverse weight is Z_0 × P(a forward chain ends there) / Z_region.
    back = log_mean(down.sum(0))
    landing = max(_within(places, region).sum(), 0.5) / chains
    reverse = LogMean(
        log_start + math.log(landing) - back.value,
        math.hypot(back.error, math.sqrt((1 - landing) / landing / chains)),
    )
    variance = max(spread(up.sum(0)), spread(down.sum(0)))
    better = schedule.improved(up.var(1) + down.var(1)[::-1])
    return RegionRun(region, chains, steps, state, places, log_weights, reverse, variance, better)


def _within(places: NDArray[np.int64], region: Region) -> NDArray[np.bool_]:
    return np.isin(places, list(region), kind="sort")  # Much the quickest kind for a few modes.


def _spread(
    energy: Energy, begun: State, start: State, sweeps: int, betas: Tensor, generator: Generator
) -> tuple[NDArray[np.float64], State]:
    """Sweep and then `anneal` each process's share of the chains; all get their gains and ends."""
    with team.sharing(count_rows(begun), generator) as own:
        chains = make_chains(energy, select(begun, own), generator, start)
        gains = anneal(chains.sweep(sweeps) if sweeps else chains, betas)
        ended = {layer: team.joined(part) for layer, part in chains.state.items()}
        return np.hstack(team.gathered(gains)), ended
