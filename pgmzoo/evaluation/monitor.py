"""Validation scores during training, at a bounded cost."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, State
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.randomness import draw_key, make_generator
from pgmzoo.core.rows import chunks
from pgmzoo.evaluation import documents
from pgmzoo.evaluation.ais import TOLERANCE
from pgmzoo.evaluation.balancing import balance
from pgmzoo.evaluation.partition import Annealer, default_budget
from pgmzoo.inference import exact
from pgmzoo.inference.batches import Sample

_MOST_SCORED = 5000  # Rows.
_LEAST_SWEEPS = 4000


@torch.no_grad()
def mean_of_losses(losses: Callable[[Tensor], Tensor], valid: Sample) -> Estimate:
    """Minus the mean loss. The rows' spread keeps a small set from stopping a run on noise."""
    values = -torch.cat([losses(part) for part in chunks(valid.rows)]).double()
    found = Estimate.exact_mean(values).reweighted(valid.weights)
    margin = 2 * float(values.std(correction=0)) / math.sqrt(valid.size)
    return replace(found, interval=(found.value - margin, found.value + margin))


class Monitor:
    """Scores `valid`, for about a tenth of the work of the updates since it last did.

    `scores` gives rows their unnormalised log-probabilities, or a bound on them. `data` are some
    training states. It `decides` if early stopping rests on it. With `balancing`, a model that has
    separate modes is left balanced if that scores better.
    """

    changing = ("_generator", "_best")

    def __init__(
        self,
        energy: Energy,
        valid: Sample,
        scores: Callable[[Tensor], Estimate],
        data: State,
        sweeps_per_update: int,
        decides: bool,
        balancing: bool,
        generator: Generator,
    ) -> None:
        self._generator = make_generator(draw_key(generator), generator.device)
        self._energy, self._valid = energy, valid.scored(_MOST_SCORED, self._generator)
        self._data, self._sweeps, self._balancing = data, sweeps_per_update, balancing
        self._scores, self._decides = scores, decides
        self._best = -math.inf  # Of the scores before balancing.

    def __call__(self, updates: int) -> Estimate:
        budget = min(
            max(updates * self._sweeps // 10, _LEAST_SWEEPS), default_budget(self._energy) // 4
        )
        result, annealer = self._score(budget)
        self._best = max(self._best, result.value)
        if not self._balancing or (annealer is None and result.value == self._best):
            return result
        before = [parameter.clone() for parameter in self._energy.parameters]
        if not balance(self._energy, annealer or self._anneal(budget), self._data, self._generator):
            return result
        balanced, _ = self._score(budget)
        if balanced.interval[0] > result.interval[0]:
            return balanced
        for parameter, old in zip(self._energy.parameters, before, strict=True):
            parameter.copy_(old)
        return result

    def _score(self, budget: int) -> tuple[Estimate, Annealer | None]:
        energy, annealer = self._energy, None
        if energy.counts_words:
            totals = self._valid.rows.sum(1).to(energy.biases["x"])
            log_z = documents.log_partition(energy, totals, "auto", budget, self._generator)
        elif exact.work(energy) <= min(2000 * budget, exact.CHEAP):
            log_z = Estimate.exact(float(exact.log_partition(energy)))
        else:
            annealer = self._anneal(budget)
            log_z = annealer.estimate()
        return self._scores(self._valid.rows).less(log_z).reweighted(self._valid.weights), annealer

    def _anneal(self, budget: int) -> Annealer:
        # Each mode's own run is dear, and a short check that decides nothing does without.
        apart = self._decides or budget > 10 * _LEAST_SWEEPS
        annealer = Annealer(self._energy, self._data, budget, self._generator, apart)
        annealer.run(None, None, TOLERANCE)
        return annealer
