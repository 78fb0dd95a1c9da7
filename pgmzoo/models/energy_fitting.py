"""From `fit`'s options and the data to a learner, a plan and a score, for any energy model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from pgmzoo.core import team
from pgmzoo.core.checks import check_count, check_number
from pgmzoo.core.energy import Energy, State, only
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.scales import Scales
from pgmzoo.evaluation import marginal
from pgmzoo.evaluation.monitor import Monitor
from pgmzoo.inference import clamped, contrastive, exact, graph_learning, lengths, projection
from pgmzoo.inference.adaptive import AdaptiveLearner
from pgmzoo.inference.batches import Batches, Sample
from pgmzoo.inference.compiled_learning import fastest
from pgmzoo.inference.completion import Completing
from pgmzoo.inference.gibbs import draw_rest, make_chains
from pgmzoo.inference.history import History
from pgmzoo.inference.hybrid import HybridLearner
from pgmzoo.inference.tempering import ParallelTempering
from pgmzoo.inference.training import train
from pgmzoo.models import defaults
from pgmzoo.models.options import Options

METHODS = ["exact", "cd", "pcd", "pt"]
ANCHORS = 128
_CENTRE_RATE = 0.01
_BLOCK_WORK = 1.5e10  # Sweeps × units², for blocks of a few hundredths of a second.


@dataclass(frozen=True)
class Method:
    """The options that only energy models take; `RBM.fit` documents them."""

    name: str
    k: int | None
    chains: int | None
    centered: bool = True
    sparsity_target: float | None = None
    sparsity_cost: float = 1.0
    stage: str | None = None  # Which part of a deep model's fit this is.
    downward: float = 1.0  # See `ContrastiveDivergence`. Unless it is 1, there is no likelihood.
    caution: float = 1.0  # A factor on the default rate.
    checked: bool = True  # Whether the likelihood is of any interest.
    labels: tuple[int, float] | None = None  # The classes and the weight of a `HybridLearner`.

    def __post_init__(self) -> None:
        for name in ["k", "chains"]:
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), most=10**6)
        check_number("sparsity_cost", self.sparsity_cost, zero=True)
        if self.sparsity_target is not None:
            check_number("sparsity_target", self.sparsity_target, below=1)

    def check_fits(self, energy: Energy, batch: int | None = None) -> None:
        if self.name == "ip" and not energy.discrete:
            raise ValueError('method="ip" is for units with two values')
        if self.name != "exact":
            return
        limit = contrastive.EXACT_LIMIT * (8 if energy.graphs else 1)
        exact.check_within(energy, limit, 'method="pcd"')
        if not clamped.factorises(energy):
            rows = energy.biases["x"].expand(batch or defaults.BATCH, -1)
            clamped.check_within(energy, rows, clamped.MOST_AT_ONCE, 'method="pcd"')


class Target(NamedTuple):
    """An energy to train, its hidden layers' usual means, and how checks score rows under it."""

    energy: Energy
    resting: State
    scores: Callable[[Tensor], Estimate]
    scales: Scales | None = None


class Learning(NamedTuple):
    """A learner, and what its plan and its checks need to know."""

    learner: contrastive.ContrastiveLearner
    drawn: State  # Some training states.
    sweeps: int  # About what an update costs.
    settings: dict[str, object]


def prepare(
    target: Target, data: Sample, method: Method, batch: int, generator: Generator
) -> Learning:
    energy, like = target.energy, target.energy.biases["x"]
    by_row = method.name == "cd" or energy.counts_words
    chains = min(batch, data.count) if by_row else method.chains or batch
    own = -(-chains // team.size())
    k = method.k or defaults.sweeps(energy, method.name)
    rows = data.draw(1000, generator).to(like)
    means = {"x": rows} | marginal.hidden_means(energy, rows, target.resting)
    learner = _learner_kind(energy, method, generator)(
        energy,
        _model_phases(energy, method, k, _begin(target, data, own, generator), generator),
        {layer: value.mean(0) * method.centered for layer, value in means.items()},
        _CENTRE_RATE * method.centered,
        method.sparsity_target or 0.0,
        method.sparsity_cost if method.sparsity_target else 0.0,
    )
    settings = {"method": method.name, "k": int(k), "chains": int(chains)}
    return Learning(
        learner,
        contrastive.visible_side(energy, means, generator),
        max(chains * (k + 1) + min(batch, data.count), 100),
        settings | ({"stage": method.stage} if method.stage else {}),
    )


def fit_energy(
    target: Target,
    data: Sample,
    valid: Sample | None,
    method: Method,
    options: Options,
    generator: Generator,
    history: History,
) -> None:
    """Train the energy's parameters in place. Without `valid`, checks score the training rows."""
    energy, batch = target.energy, options.batch_size or defaults.BATCH
    projects = method.name == "ip" and exact.work(energy) <= projection.MOST_EXACT
    size = options.batch_size or (data.count if projects else batch)
    batches = Batches(data, size, energy.biases["x"], generator)
    learner, drawn, sweeps, settings = prepare(target, data, method, batch, generator)
    checked = method.checked and method.downward == 1
    stopping = options.early_stopping and valid is not None and checked
    plan = options.plan(
        batches,
        validated=valid is not None,
        rate=method.caution * defaults.energy_rate(energy, drawn, method.name),
        decay=defaults.decay(options.weight_decay, drawn["x"], data.size, stopping),
        updates=defaults.projections(energy, size)
        if projects
        else defaults.updates(energy, batches.per_epoch),
        block=max(1, min(64, int(_BLOCK_WORK / (sweeps * (energy.size(energy.units) + 150) ** 2)))),
        check_gap=150_000 // sweeps,
    )
    plan = replace(plan, defend=bool(method.stage) and bool(target.resting))
    chosen = fastest(learner, target.scales)
    if isinstance(chosen, AdaptiveLearner):  # A block's rows are stretched before it begins.
        plan = replace(plan, block=min(plan.block, 4))
    if method.labels:
        chosen = HybridLearner(chosen, energy, *method.labels)
    if projects:
        chosen, plan = projection.ExactProjection(energy), replace(plan, block=1, check_gap=5)
    if data.incomplete:
        chosen = Completing(chosen, energy, batches, data.rows, method.downward, generator)
        plan = replace(plan, block=min(plan.block, 16))
    balancing = stopping and energy.discrete and method.name in ("cd", "pcd", "pt")
    score = Monitor(
        energy, valid or data, target.scores, drawn, sweeps, stopping, balancing, generator
    )
    train(chosen, batches, score if checked else None, plan, history, settings)


def find_anchors(target: Target, data: Sample, generator: Generator) -> State:
    """Where the model's chains go from the data, which marks the modes that the data lies in."""
    begun = _begin(target, data, ANCHORS, generator)
    return make_chains(target.energy, begun, generator).sweep(50).state


def _begin(target: Target, data: Sample, count: int, generator: Generator) -> State:
    energy = target.energy
    rows = data.draw(count, generator).to(energy.biases["x"])
    if energy.visible_side == ["x"]:
        return {"x": rows}
    return only(marginal.explain(energy, rows, target.resting, generator), energy.visible_side)


def _learner_kind(
    energy: Energy, method: Method, generator: Generator
) -> Callable[..., contrastive.ContrastiveLearner]:
    sampled_hidden = any(layer != "x" for layer in energy.tangled)
    if method.name == "ip":
        return projection.SampledProjection
    if method.name == "pseudo-likelihood":
        return partial(graph_learning.DirectLearner, objective=graph_learning.pseudo_likelihood)
    if method.name == "exact" and (sampled_hidden or energy.counts_words or exact.shortcut(energy)):
        return partial(graph_learning.DirectLearner, objective=graph_learning.likelihood)
    if sampled_hidden:
        return partial(graph_learning.TwoPhaseLearner, generator=generator)
    return contrastive.ContrastiveLearner


def _model_phases(
    energy: Energy, method: Method, k: int, begun: State, generator: Generator
) -> contrastive.ModelPhases:
    if method.name in ("exact", "pseudo-likelihood"):
        return contrastive.exact_phases
    if method.name == "cd":
        return contrastive.ContrastiveDivergence(k, generator, method.downward)
    if energy.counts_words:
        return lengths.PersistentLengths(k, generator)
    if method.name in ("pcd", "ip"):
        state = begun if energy.tangled else draw_rest(energy, begun, generator)
        return contrastive.PersistentChains(k, state, generator)
    betas = torch.linspace(0, 1, contrastive.RUNGS).to(begun["x"]).sqrt()
    return contrastive.TemperedChains(k, ParallelTempering(begun, betas, generator))
