"""log Z by AIS: one fitted start per mode, checked in reverse, lengthened until the two agree.

A chain counts only if it ends in the mode that it started for, so the modes' estimates add up to
an unbiased estimate of Z however the states were partitioned.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator

from pgmzoo.core.energy import Energy, State, count_rows, only, select
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.randomness import resample
from pgmzoo.evaluation.ais import LogMean, Schedule, anneal, log_mean, log_sum
from pgmzoo.inference.gibbs import draw_independent, make_chains
from pgmzoo.inference.modes import Atlas, survey

TOLERANCE = 0.08  # The width of interval, in nats, at which a run is long enough.
MOST_CHAINS = 4096  # Of one mode, unless the caller asks for more.
_NEGLIGIBLE = 1e-3  # The share of Z below which a mode keeps its trial run.
_GROWTH = 4
_ROUNDING = 1e-3  # Nats that float32 fields may cost.


def default_budget(energy: Energy) -> int:
    """Sweeps of one chain, in all: fewer where they cost more."""
    return int(np.clip(1.2e12 / max(energy.connections, 1), 2e6, 6e6))


@dataclass(frozen=True)
class ModeRun:
    """One mode's share of Z, from `chains` chains of `steps` rungs in each direction."""

    chains: int
    steps: int
    forward: LogMean
    reverse: LogMean
    state: State  # Where the forward chains ended.
    log_weights: NDArray[np.float64]  # Theirs, as parts of Z; −∞ if they ended in another mode.
    variance: float  # Of the log-weights, which more rungs would lower.
    next_schedule: Schedule

    @property
    def ceiling(self) -> float:
        return max(self.forward.value, self.reverse.value)


class Annealer:
    """The runs for all modes of an energy, and the sweeps left to improve them."""

    def __init__(
        self, energy: Energy, anchors: State | None, budget: int, generator: Generator
    ) -> None:
        self.energy, self.budget, self._generator = energy, budget, generator
        scouts = int(np.clip(math.sqrt(budget) / 3, 48, 384))
        sweeps = int(np.clip(budget / 8 / scouts, 16, 400))
        self.atlas: Atlas = survey(energy, anchors, scouts, sweeps, generator)
        self.spent = scouts * sweeps
        modes = range(len(self.atlas.modes))
        chains = 32 if budget > 100_000 else 16
        steps = int(np.clip(budget / 8 / (2 * chains * len(modes)), 16, 256))
        self.runs = [self._run_mode(mode, chains, steps, Schedule()) for mode in modes]

    def rerun(self, chains: int | None, steps: int | None, wanted: int = 0) -> None:
        """Run again every mode that matters, at the given size or with its part of `wanted` chains."""
        left = self.budget - self.spent
        for mode, (run, share) in enumerate(zip(self.runs, self._shares(), strict=True)):
            if share > _NEGLIGIBLE:
                affordable = left * share / (8 * (steps or run.steps))
                usual = int(np.clip(min(max(128, wanted * share), affordable), 16, MOST_CHAINS))
                size = chains or usual, steps or run.steps
                self.runs[mode] = self._run_mode(mode, *size, run.next_schedule)

    def refine(self, tolerance: float, fixed_chains: bool, fixed_steps: bool) -> None:
        """Keep enlarging the most doubtful mode's run, until it is precise or the budget ends."""
        while not self._settled(tolerance) and not (fixed_chains and fixed_steps):
            doubts = self._doubts()
            mode = int(doubts.argmax())
            run = self.runs[mode]
            cost = 2 * run.chains * run.steps
            room = (self.budget - self.spent) * doubts[mode] / doubts.sum() / cost
            # If there is no room for a further run after this one, this one takes what there is.
            growth = room if room < 3 * _GROWTH else _GROWTH
            if growth < 1.5:
                return
            widen = fixed_steps or (not fixed_chains and run.variance < 0.25 and _agree(run.forward, run.reverse))
            if widen and run.chains < MOST_CHAINS:
                size = min(int(run.chains * growth), MOST_CHAINS), run.steps
            elif not fixed_steps:
                size = run.chains, int(run.steps * growth)
            else:
                return
            self.runs[mode] = self._run_mode(mode, *size, run.next_schedule)

    def estimate(self) -> Estimate:
        """Forward runs tend to fall short and reverse runs to overshoot: the interval spans both."""
        forward = log_sum([run.forward for run in self.runs])
        reverse = log_sum([run.reverse for run in self.runs])
        low, high = sorted([forward.value, reverse.value])
        agreed = _agree(forward, reverse)
        error = math.hypot(forward.error, reverse.error) / 2  # That of the midpoint.
        margin = 2 * (error if agreed else max(forward.error, reverse.error)) + _ROUNDING
        main = max(self.runs, key=lambda run: run.ceiling)
        details = {
            "forward": forward.value,
            "reverse": reverse.value,
            "agreed": agreed,
            "modes": int((self._shares() > _NEGLIGIBLE).sum()),
            "chains": main.chains,
            "steps": main.steps,
            "sweeps": self.spent,
        }
        # A forward run cannot be much too high, so a reverse run far below it is the wrong one.
        value = (low + high) / 2 if agreed else max(forward.value, (low + high) / 2)
        return Estimate(value, (low - margin, high + margin), "estimate", "ais", None, details)

    def _run_mode(self, mode: int, chains: int, steps: int, schedule: Schedule) -> ModeRun:
        energy, generator, betas = self.energy, self._generator, schedule.betas(steps)
        start, scouts = self.atlas.modes[mode].start, self.atlas.modes[mode].scouts
        log_start = sum(float(energy.units[a].log_normalizer(start[a].double())) for a in start)

        drawn = draw_independent(energy, only(start, energy.kept), chains, generator)
        rising = make_chains(energy, drawn, generator, start)
        up = anneal(rising, betas)
        state = rising.state
        landed = (self.atlas.locate(state) == mode).cpu().numpy()
        log_weights = np.where(landed, log_start + up.sum(0), -math.inf)

        evenly = torch.ones(count_rows(scouts), device=generator.device)
        falling = make_chains(energy, select(scouts, resample(evenly, chains, generator)), generator, start)
        down = anneal(falling.sweep(steps // 16), betas.flip(0))
        # From within one mode, the mean reverse weight is Z_0 × P(landing) / Z_mode.
        back, landing = log_mean(down.sum(0)), max(landed.sum(), 0.5) / chains
        reverse = LogMean(
            log_start + math.log(landing) - back.value,
            math.hypot(back.error, math.sqrt((1 - landing) / landing / chains)),
        )

        self.spent += chains * (2 * steps + steps // 16)
        variance = max(up.sum(0).var(), down.sum(0).var())
        better = schedule.improved(up.var(1) + down.var(1)[::-1])
        parts = log_weights - math.log(chains)
        return ModeRun(chains, steps, log_mean(log_weights), reverse, state, parts, variance, better)

    def _shares(self) -> NDArray[np.float64]:
        ceilings = np.array([run.ceiling for run in self.runs])
        return np.exp(ceilings - np.logaddexp.reduce(ceilings))

    def _doubts(self) -> NDArray[np.float64]:
        """How far each mode's run may be moving log Z."""
        gaps = [1 - math.exp(-abs(run.forward.value - run.reverse.value)) for run in self.runs]
        errors = [math.hypot(run.forward.error, run.reverse.error) for run in self.runs]
        return self._shares() * (np.array(gaps) + errors) + 1e-12

    def _settled(self, tolerance: float) -> bool:
        estimate = self.estimate()
        width = estimate.interval[1] - estimate.interval[0]
        return width < (tolerance if estimate.details["agreed"] else tolerance / 10)


def _agree(forward: LogMean, reverse: LogMean) -> bool:
    allowed = 2.5 * math.hypot(forward.error, reverse.error) + _ROUNDING
    return abs(forward.value - reverse.value) <= allowed
