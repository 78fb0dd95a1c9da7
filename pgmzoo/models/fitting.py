"""From `fit`'s options and the data to a learner, a plan and a score, for any energy model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Generator

from pgmzoo.core.checks import check_choice, check_count, check_number
from pgmzoo.core.energy import Energy, State
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.randomness import draw_key, make_generator
from pgmzoo.core.rows import has_grey
from pgmzoo.evaluation import likelihood
from pgmzoo.evaluation.partition import default_budget
from pgmzoo.inference import contrastive, exact
from pgmzoo.inference.batches import Batches, Sample
from pgmzoo.inference.compiled_learning import fastest
from pgmzoo.inference.gibbs import draw_rest, make_chains
from pgmzoo.inference.tempering import ParallelTempering
from pgmzoo.inference.training import SCHEDULES, History, Plan, Schedule, train
from pgmzoo.models import defaults

_CENTRE_RATE = 0.01
_BLOCK_WORK = 1.5e10  # Sweeps × units², for blocks of a few hundredths of a second.
_MOST_SCORED = 5000  # Validation rows.
ANCHORS = 128


@dataclass(frozen=True)
class FitOptions:
    """The options of `RBM.fit`, which documents them."""

    method: str
    k: int | None
    epochs: float | None
    batch_size: int | None
    chains: int | None
    learning_rate: float | None
    schedule: str | Schedule
    centered: bool
    weight_decay: float | None
    sparsity_target: float | None
    sparsity_cost: float
    early_stopping: bool
    time_limit: float | None
    progress: bool | None

    def __post_init__(self) -> None:
        check_choice("method", self.method, ["exact", "cd", "pcd", "pt"])
        if not callable(self.schedule):
            check_choice("schedule", self.schedule, SCHEDULES)
        for name, most in [("k", 10**6), ("batch_size", math.inf), ("chains", 10**6)]:
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), most=most)
        for name in ["epochs", "learning_rate", "time_limit", "weight_decay", "sparsity_cost"]:
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), zero=name.endswith(("decay", "cost")))
        if self.sparsity_target is not None:
            check_number("sparsity_target", self.sparsity_target, below=1)


def fit_energy(
    energy: Energy,
    data: Sample,
    valid: Sample | None,
    options: FitOptions,
    generator: Generator,
    history: History,
    began: float,
) -> None:
    """Train the energy's parameters in place. Without `valid`, checks score the training rows."""
    like = energy.biases["x"]
    batches = Batches(data, options.batch_size or defaults.BATCH, like, generator)
    batch_size = batches.size
    chains = (
        batch_size
        if options.method == "cd"
        else options.chains or options.batch_size or defaults.BATCH
    )
    k = options.k or defaults.sweeps(energy, options.method)
    sweeps = max(chains * (k + 1) + batch_size, 100)  # About what an update costs.
    drawn = {"x": data.draw(1000, generator).to(like)}
    rate = options.learning_rate or defaults.rate(drawn["x"])
    stopping = options.early_stopping and valid is not None
    decay = defaults.decay(options.weight_decay, drawn["x"], data.size, stopping)

    begun = {"x": data.draw(chains, generator).to(like)}
    learner = contrastive.ContrastiveLearner(
        energy,
        _model_phases(energy, options.method, k, begun, generator),
        {a: value.mean(0) * options.centered for a, value in (drawn | energy.means(drawn)).items()},
        _CENTRE_RATE * options.centered,
        options.sparsity_target or 0.0,
        options.sparsity_cost if options.sparsity_target else 0.0,
    )
    if options.epochs is not None:
        updates: float = math.ceil(options.epochs * batches.per_epoch)
    else:
        updates = math.inf if options.time_limit else defaults.updates(energy, batches.per_epoch)
    plan = Plan(
        rate=rate,
        schedule=options.schedule if callable(options.schedule) else SCHEDULES[options.schedule],
        decay=decay,
        updates=updates,
        deadline=began + (options.time_limit or math.inf),
        block=max(1, min(64, int(_BLOCK_WORK / (sweeps * (energy.size(energy.units) + 150) ** 2)))),
        check_gap=150_000 // sweeps,
        early_stopping=stopping,
        progress=options.progress,
    )
    settings: dict[str, Any] = {
        "method": options.method,
        "k": int(k),
        "batch_size": int(batch_size),
        "chains": int(chains),
        "learning_rate": float(rate),
        "weight_decay": float(decay(0, 0.0)),
        "scored_on": "training" if valid is None else "validation",
    }
    score = _scorer(energy, valid or data, drawn, sweeps, generator)
    train(fastest(learner), batches, score, plan, history, settings)


def find_anchors(energy: Energy, data: Sample, generator: Generator) -> State:
    """Where the model's chains go from the data, which marks the modes that the data lies in."""
    begun = {"x": data.draw(ANCHORS, generator).to(energy.biases["x"])}
    return make_chains(energy, begun, generator).sweep(50).state


def _model_phases(
    energy: Energy, method: str, k: int, begun: State, generator: Generator
) -> contrastive.ModelPhases:
    if method == "exact":
        return contrastive.exact_phases
    if method == "cd":
        return contrastive.ContrastiveDivergence(k, generator)
    if method == "pcd":
        return contrastive.PersistentChains(k, draw_rest(energy, begun, generator), generator)
    betas = torch.linspace(0, 1, contrastive.RUNGS).to(begun["x"]).sqrt()
    return contrastive.TemperedChains(k, ParallelTempering(begun, betas, generator))


def _scorer(
    energy: Energy, valid: Sample, anchors: State, sweeps_per_update: int, generator: Generator
) -> Callable[[int], Estimate]:
    """The log-likelihood of `valid`, for about a tenth of the work of the updates before it."""
    own = make_generator(draw_key(generator), generator.device)
    if len(valid.rows) > _MOST_SCORED or has_grey(valid.rows):
        valid = Sample.of(valid.draw(min(_MOST_SCORED, max(len(valid.rows), 1000)), own))

    def score(updates: int) -> Estimate:
        budget = max(updates * sweeps_per_update // 10, 4000)
        method = "exact" if exact.work(energy) <= min(2000 * budget, exact.CHEAP) else "ais"
        budget = min(budget, default_budget(energy) // 4)
        log_z = likelihood.log_partition(energy, anchors, own, method, budget=budget)
        return likelihood.normalised(
            likelihood.row_scores(energy, valid.rows), log_z, valid.weights
        )

    return score
