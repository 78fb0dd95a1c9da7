"""Population annealing (Hukushima, Iba 2003), for landscapes with too many modes to map.

It is AIS from uniform noise in which, after each short stage, chains are redrawn by their weights:
those that fell into poor valleys give way to copies of the others. The product of the stages' mean
weights is still unbiased for Z. The error is read from several populations that never meet.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from pgmzoo.core import team
from pgmzoo.core.energy import Energy, State, only, select
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.randomness import resample
from pgmzoo.evaluation.ais import LogMean, Schedule, log_mean
from pgmzoo.inference.gibbs import draw_independent, make_chains

POPULATIONS = 12
_STAGES = 64
STUDENT = 2.2  # The 97.5% point of t, with one degree of freedom fewer than populations.
_MOST_STATE = 2**23  # Chains × units.


@dataclass(frozen=True)
class Populations:
    state: State  # Where the chains ended, one population after another.
    log_zs: NDArray[np.float64]
    size: int
    steps: int
    next_schedule: Schedule

    @property
    def forward(self) -> LogMean:
        return log_mean(self.log_zs)

    def pool(self) -> tuple[State, NDArray[np.float64]]:
        return self.state, self.log_zs.repeat(self.size)

    def estimate(self) -> Estimate:
        value, error = self.forward
        # Were the populations' estimates log-normal, this would be log Z.
        ceiling = max(value, self.log_zs.mean() + self.log_zs.var(ddof=1) / 2)
        interval = value - STUDENT * min(error, 2) - 1e-3, ceiling + STUDENT * error + 1e-3
        chains = POPULATIONS * self.size
        details = {"populations": POPULATIONS, "chains": chains, "steps": self.steps}
        return Estimate(value, interval, "estimate", "ais", None, details)


def population_size(energy: Energy, budget: int) -> int:
    chains = min(math.sqrt(budget / 4), _MOST_STATE / energy.size(energy.units))
    return int(chains / POPULATIONS)


def anneal_populations(
    energy: Energy, budget: int, schedule: Schedule, generator: Generator
) -> Populations:
    flat = energy.zero_fields
    size = max(population_size(energy, budget), 2)
    each = max(1, budget // (POPULATIONS * size * _STAGES))
    state = draw_independent(energy, only(flat, energy.kept), POPULATIONS * size, generator)
    log_zs, variances = sum(energy.units[a].log_normalizer(flat[a].double()) for a in flat), []
    for betas in schedule.betas(each * _STAGES).unfold(0, each + 1, each):
        with team.sharing(POPULATIONS * size, generator) as own:
            chains = make_chains(energy, select(state, own), generator, flat)
            log_weights = team.joined(chains.anneal(betas)).view(POPULATIONS, size)
            state = {a: team.joined(part) for a, part in only(chains.state, state).items()}
        log_zs = log_zs + log_weights.logsumexp(1) - math.log(size)
        variances.append(float(log_weights.cpu().numpy().var(1).mean()))
        state = select(state, redrawn(log_weights, generator))
    better = schedule.improved(np.reshape(variances, (len(schedule.knots) - 1, -1)).sum(1))
    return Populations(state, torch.as_tensor(log_zs).cpu().numpy(), size, each * _STAGES, better)


def redrawn(log_weights: Tensor, generator: Generator) -> Tensor:
    size = log_weights.shape[1]
    shares = enumerate(log_weights.softmax(1))
    return torch.cat([number * size + resample(own, size, generator) for number, own in shares])
