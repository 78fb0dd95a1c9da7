"""From `fit`'s options and the data to a learner, a plan and a score, for a sigmoid belief net."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pyro
from torch import Generator

from pgmzoo.core.checks import check_choice, check_count
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.randomness import draw_key, make_generator, seeded
from pgmzoo.core.sites import unlisted_params
from pgmzoo.inference import directed_exact, directed_learning, objectives
from pgmzoo.inference.adam import AdamLearner, RowLoss
from pgmzoo.inference.batches import Batches, Sample
from pgmzoo.inference.training import train
from pgmzoo.models import defaults
from pgmzoo.models.directed import Effort
from pgmzoo.models.options import Options

if TYPE_CHECKING:
    from pgmzoo.models.sbn import SBN

_PARTICLES = {"exact": 1, "gibbs": 1, "wake-sleep": 1, "nvil": 1, "rws": 5, "vimco": 5}
_SWEEPS = 3
_MOST_SCORED = 1000  # Validation rows.


@dataclass(frozen=True)
class Method:
    name: str
    particles: int | None
    k: int | None

    def __post_init__(self) -> None:
        check_choice("method", self.name, _PARTICLES)
        if self.particles is not None:
            if self.name in ("exact", "gibbs"):
                raise ValueError(f"method {self.name!r} takes no particles")
            check_count("particles", self.particles, min(_PARTICLES[self.name], 2), 10_000)
        if self.k is not None:
            if self.name != "gibbs":
                raise ValueError(f"k counts Gibbs sweeps; for {self.name!r}, set particles")
            check_count("k", self.k, most=10**6)


def fit_sbn(
    sbn: SBN,
    data: Sample,
    valid: Sample | None,
    method: Method,
    options: Options,
    generator: Generator,
) -> None:
    net, particles = sbn.net(), method.particles or _PARTICLES[method.name]
    batches = Batches(
        replace(data, stretch=None), options.batch_size or defaults.BATCH, net.biases[0], generator
    )
    drawn = data.draw(1000, generator).to(net.biases[0])
    cost = batches.size * particles * net.connections + 3e7  # Python's own work is the second term.
    stopping = options.early_stopping and valid is not None
    plan = options.plan(
        batches,
        validated=valid is not None,
        rate=min(0.02, 0.35 / math.sqrt(max(net.sizes.values()))),
        decay=defaults.decay(options.weight_decay, drawn, 4 * data.size, stopping),
        updates=int(min(max(3000, 40 * batches.per_epoch), 20_000)),
        block=max(1, min(8, int(2e9 / cost))),
        check_gap=100,
    )
    settings = {"method": method.name, "particles": int(particles)}
    with seeded(generator) as lent, pyro.validation_enabled(False):
        loss, owner = _loss(sbn, method, particles, len(data.rows), generator)
        learner = AdamLearner(
            directed_learning.stretching(loss, sbn.scales),
            lambda: -sbn.log_prior() / data.size,
            directed_learning.trained_parameters(sbn.layers_down, sbn.layers_up, drawn[:2]),
            list(sbn.weights),
            batches,
            [owner, *lent],
        )
        if sbn.recognition.widths is None:  # A user's own guide may keep running statistics.
            learner.parameters += [b for b in sbn.recognition.buffers() if b.is_floating_point()]
        score = _scorer(sbn, valid or data, batches.size * particles, stopping, generator)
        with unlisted_params():
            train(learner, batches, score, plan, sbn.history, settings)


def _loss(
    sbn: SBN, method: Method, particles: int, rows: int, generator: Generator
) -> tuple[RowLoss, object]:
    """The loss, and what holds its state."""
    (model, guide), live = sbn._programs, sbn.net(live=True)
    if method.name == "exact":
        return directed_learning.exact_loss(live, guide, sbn.hidden_sites, generator), None
    if method.name == "gibbs":
        sweeps = method.k or _SWEEPS
        chains = directed_learning.GibbsLoss(
            live, model, guide, sbn.hidden_sites, rows, sweeps, generator
        )
        return chains, chains
    objective: objectives.Objective
    if method.name == "nvil":
        objective = objectives.NVIL(particles, layered=sbn.recognition.layered, normalize=True)
    else:
        kinds = {
            "wake-sleep": objectives.WakeSleep,
            "rws": objectives.RWS,
            "vimco": objectives.VIMCO,
        }
        objective = kinds[method.name](particles)
    return (lambda batch, _: objective.explain(model, guide, batch)[0]), objective


def _scorer(
    sbn: SBN, valid: Sample, per_update: int, decides: bool, generator: Generator
) -> Callable[[int], Estimate]:
    """The exact likelihood of `valid`, or a bound with the same particles at every check."""
    seed = draw_key(generator)
    valid = valid.scored(
        _MOST_SCORED if decides else _MOST_SCORED // 4, make_generator(seed, generator.device)
    )
    exact = directed_exact.work(sbn.net()) <= directed_exact.CHEAP // 4
    particles = max(20, min(200, (50 if decides else 10) * per_update // len(valid.rows)))

    def score(_: int) -> Estimate:
        rows, programs = sbn._stretched(valid.rows), sbn._programs
        method = "exact" if exact else "importance"
        found = sbn._score(
            sbn.net(), programs, rows, method, Effort(particles), sbn._generator(seed)
        )
        return sbn._in_own_units(found, rows, standardised=True).reweighted(valid.weights)

    return score
