"""log Z by AIS from fitted starts, checked in reverse, and lengthened until the two agree.

One common run serves all modes that it can reach. A mode that it misses, or that is simple enough
to measure better alone, is set apart and gets a run from a start of its own. A chain counts only
if it ends in its own run's region, so the runs add up to an unbiased estimate of Z.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from torch import Generator

from pgmzoo.core.energy import Energy, State, concatenate
from pgmzoo.core.estimate import Estimate
from pgmzoo.evaluation.ais import (
    LogMean,
    Schedule,
    agree,
    gap,
    is_precise,
    log_mean,
    log_sum,
    reconcile,
)
from pgmzoo.evaluation.regions import Region, RegionRun, run_region
from pgmzoo.inference.modes import WILD, survey

_USUAL_CHAINS, _MOST_CHAINS = 128, 4096
_MOST_STATE = 2**23  # Chains × units of one run.
_NEGLIGIBLE = 1e-3  # A share of Z that is not worth a longer run.
_GROWTH = 4


def default_budget(energy: Energy) -> int:
    """Sweeps of one chain, in all: fewer where they cost more."""
    if energy.graphs:  # Single sites: about 20 seconds' worth.
        cost = energy.size(energy.units) + energy.connections / 50
        return int(np.clip(1.8e10 / cost, 2e4, 6e7))
    sweeps = int(np.clip(9.5e11 / max(energy.connections, 1), 2e6, 6e6))
    return sweeps if energy.discrete else sweeps // 4


class Annealer:
    """The runs that make up an estimate of log Z, and the sweeps left to improve them.

    Unless modes may be set `apart`, there is only the common run.
    """

    def __init__(
        self,
        energy: Energy,
        anchors: State | None,
        budget: int,
        generator: Generator,
        apart: bool = True,
    ) -> None:
        self._energy, self._budget, self._generator = energy, budget, generator
        self._most_chains = int(np.clip(_MOST_STATE // energy.size(energy.units), 16, _MOST_CHAINS))
        scouts = min(int(np.clip(math.sqrt(budget) / 3, 48, 384)), max(self._most_chains // 8, 16))
        sweeps = int(np.clip(budget / 8 / scouts, 16, 400))
        self.atlas = survey(energy, anchors, scouts, sweeps, generator)
        self._spent = scouts * sweeps
        modes = range(self.atlas.modes)
        self._everywhere = frozenset([WILD, *modes])
        alone = [frozenset([mode]) for mode in modes] if apart and len(modes) > 1 else []
        self._own: dict[Region, RegionRun] = {}
        self._own = {region: self._trial(region, 1, budget / 12 / len(alone)) for region in alone}
        self._common = self._trial(self._everywhere, 4, budget / 16)
        self._apart: list[Region] = []

    @property
    def runs(self) -> list[RegionRun]:
        """The runs that count; their regions cover every mode once."""
        return [self._common, *(self._own[region] for region in self._apart)]

    @property
    def log_masses(self) -> NDArray[np.float64]:
        """Each mode's part of log Z, by its own run; zeros before there are any."""
        return np.array(
            [own.forward.value for own in self._own.values()] or [0.0] * self.atlas.modes
        )

    @property
    def forward(self) -> LogMean:
        return log_sum([run.forward for run in self.runs])

    def pool(self) -> tuple[State, NDArray[np.float64]]:
        """Where the forward chains ended, and the log-weights under which they follow the model."""
        weights = [run.log_weights_in(run.region) - math.log(run.chains) for run in self.runs]
        return concatenate([run.state for run in self.runs]), np.concatenate(weights)

    def grant(self, sweeps: int) -> None:
        self._budget += sweeps

    def run(self, chains: int | None, steps: int | None, tolerance: float, draws: int = 0) -> None:
        """Enlarge the runs, in whichever of `chains` and `steps` is not given.

        It ends when the interval is narrower than `tolerance`, or with the budget. `draws` is how
        many forward chains the caller would like in all.
        """
        left = self._budget - self._spent

        def least(run: RegionRun, share: float) -> tuple[int, int]:
            rungs = steps or run.steps
            affordable = min(left * share / (8 * rungs), self._most_chains)
            wanted = int(min(max(_USUAL_CHAINS, draws * share), affordable))
            return chains or (wanted if wanted > 1.5 * run.chains else run.chains), rungs

        self._rerun(self._common, *least(self._common, 1 / 8 if self._own else 1))
        while True:
            for run, share in zip(self.runs, self._shares(), strict=True):
                if share > _NEGLIGIBLE and least(run, share) != (run.chains, run.steps):
                    self._rerun(run, *least(run, share))
                    break
            else:
                precise = is_precise(self.estimate(), tolerance)
                if precise or not self._enlarge(chains is None, steps is None):
                    return

    def estimate(self) -> Estimate:
        forward, reverse = self.forward, log_sum([run.reverse for run in self.runs])
        if forward.value == -math.inf:
            forward = log_mean(self._common.log_weights)
        missed = self._missed(max(forward.value, reverse.value))
        estimate = reconcile(forward, reverse, missed)
        main = self.runs[self._shares().argmax()]
        details = {
            "starts": len(self.runs),
            "chains": main.chains,
            "steps": main.steps,
            "sweeps": self._spent,
        }
        return replace(estimate, details=estimate.details | details)

    def _trial(self, region: Region, width: int, sweeps: float) -> RegionRun:
        chains = width * (32 if self._budget > 200_000 else 8)
        return self._anneal(region, chains, int(np.clip(sweeps / 2 / chains, 16, 256)), Schedule())

    def _anneal(self, region: Region, chains: int, steps: int, schedule: Schedule) -> RegionRun:
        run = run_region(
            self._energy,
            self.atlas,
            region,
            self.log_masses.clip(-1e30),
            chains,
            steps,
            schedule,
            self._generator,
        )
        self._spent += run.sweeps
        return run

    def _rerun(self, run: RegionRun, chains: int, steps: int) -> None:
        if run is not self._common:
            self._own[run.region] = self._anneal(run.region, chains, steps, run.next_schedule)
            return
        # The choice rests on the last common run, so that it cannot bias the next one.
        self._apart = [region for region in self._own if self._better_alone(region)]
        rest = self._everywhere.difference(*self._apart)
        self._common = self._anneal(rest, chains, steps, run.next_schedule)

    def _enlarge(self, more_chains: bool, more_steps: bool) -> bool:
        """Repeat the most doubtful run at a larger size, if the budget allows one."""
        doubts = self._doubts()
        for index in np.argsort(-doubts)[: (doubts > doubts.max() / 3).sum()]:
            run = self.runs[index]
            room = (self._budget - self._spent) * doubts[index] / doubts.sum() / run.sweeps
            # If no further run would fit after this one, this one takes what there is.
            growth = room if room < 4 * _GROWTH else _GROWTH
            # Rungs narrow the spread of the weights, but do nothing for chains that end elsewhere.
            long_enough = run.variance < 1.25 - run.landed and agree(run.forward, run.reverse)
            widen = (
                long_enough or not more_steps or (run.chains < _USUAL_CHAINS and run.steps >= 256)
            )
            if growth >= 1.5 and more_chains and run.chains < self._most_chains and widen:
                self._rerun(run, min(int(run.chains * growth), self._most_chains), run.steps)
                return True
            if growth >= 1.5 and more_steps:
                self._rerun(run, run.chains, int(run.steps * growth))
                return True
        return False

    def _better_alone(self, region: Region) -> bool:
        own, common = self._own[region], self._common
        if region in self._apart:  # The common run no longer looks there, so finds only too little.
            return (
                _excess(log_mean(common.log_weights_in(region)), own.forward) <= own.forward.value
            )
        found = log_mean(common.log_weights_in(region))
        own_total = log_sum([run.forward for run in self._own.values()])
        total = max(log_mean(common.log_weights).value, own_total.value)
        if own.variance < max(1, common.variance / 2):
            fair = found.value - 2 * min(found.error, 0.3)
            return own.forward.value > max(fair, total + math.log(_NEGLIGIBLE))
        # A start fitted to a rugged region is too narrow for it, and then finds too little.
        return own.forward.value > np.logaddexp(found.value + min(found.error, 1), total - 2)

    def _missed(self, total: float) -> float:
        """The nats that log Z would gain from what runs found in regions that are not theirs."""
        excesses = [total]
        for region, own in self._own.items():
            both = log_mean(self._common.log_weights_in(region)), own.forward
            excesses.append(_excess(*both) if region in self._apart else _excess(*both[::-1]))
        return float(np.logaddexp.reduce(excesses) - total)

    def _shares(self) -> NDArray[np.float64]:
        ceilings = np.array([max(run.forward.value, run.reverse.value) for run in self.runs])
        return np.exp(ceilings - np.logaddexp.reduce(ceilings))

    def _doubts(self) -> NDArray[np.float64]:
        """How far each run may be moving log Z."""
        pairs = [(run.forward, run.reverse) for run in self.runs]
        sizes = [1 - math.exp(-gap(a, b)) + math.hypot(a.error, b.error) for a, b in pairs]
        doubts = self._shares() * sizes + 1e-12
        doubts[0] += self._missed(log_sum([b for _, b in pairs]).value)
        return doubts


def _excess(other: LogMean, counted: LogMean) -> float:
    """The logarithm of the mass by which another estimate clearly exceeds the one that counts."""
    if other.value == -math.inf:
        return -math.inf
    lead = other.value - counted.value - 2 * math.hypot(min(other.error, 1), min(counted.error, 1))
    return other.value + math.log1p(-math.exp(-lead)) if lead > 1e-9 else -math.inf
