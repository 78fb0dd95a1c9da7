"""From `fit`'s options and the data to a learner, a plan and a score, for any energy model."""

from dataclasses import dataclass

import torch
from torch import Generator

from pgmzoo.core.checks import check_choice, check_count, check_number
from pgmzoo.core.energy import Energy, State
from pgmzoo.evaluation.monitor import Monitor
from pgmzoo.inference import contrastive
from pgmzoo.inference.batches import Batches, Sample
from pgmzoo.inference.compiled_learning import fastest
from pgmzoo.inference.gibbs import draw_rest, make_chains
from pgmzoo.inference.tempering import ParallelTempering
from pgmzoo.inference.training import History, train
from pgmzoo.models import defaults
from pgmzoo.models.options import Options

_CENTRE_RATE = 0.01
_BLOCK_WORK = 1.5e10  # Sweeps × units², for blocks of a few hundredths of a second.
ANCHORS = 128


@dataclass(frozen=True)
class Method:
    """The options that only energy models take; `RBM.fit` documents them."""

    name: str
    k: int | None
    chains: int | None
    centered: bool
    sparsity_target: float | None
    sparsity_cost: float

    def __post_init__(self) -> None:
        check_choice("method", self.name, ["exact", "cd", "pcd", "pt"])
        for name in ["k", "chains"]:
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), most=10**6)
        check_number("sparsity_cost", self.sparsity_cost, zero=True)
        if self.sparsity_target is not None:
            check_number("sparsity_target", self.sparsity_target, below=1)


def fit_energy(
    energy: Energy,
    data: Sample,
    valid: Sample | None,
    method: Method,
    options: Options,
    generator: Generator,
    history: History,
) -> None:
    """Train the energy's parameters in place. Without `valid`, checks score the training rows."""
    like = energy.biases["x"]
    batches = Batches(data, options.batch_size or defaults.BATCH, like, generator)
    chains = method.chains or options.batch_size or defaults.BATCH
    chains = batches.size if method.name == "cd" else chains
    k = method.k or defaults.sweeps(energy, method.name)
    sweeps = max(chains * (k + 1) + batches.size, 100)  # About what an update costs.
    drawn = {"x": data.draw(1000, generator).to(like)}
    begun = {"x": data.draw(chains, generator).to(like)}
    learner = contrastive.ContrastiveLearner(
        energy,
        _model_phases(energy, method.name, k, begun, generator),
        {a: value.mean(0) * method.centered for a, value in (drawn | energy.means(drawn)).items()},
        _CENTRE_RATE * method.centered,
        method.sparsity_target or 0.0,
        method.sparsity_cost if method.sparsity_target else 0.0,
    )
    stopping = options.early_stopping and valid is not None
    plan = options.plan(
        batches,
        validated=valid is not None,
        rate=defaults.rate(drawn["x"]),
        decay=defaults.decay(options.weight_decay, drawn["x"], data.size, stopping),
        updates=defaults.updates(energy, batches.per_epoch),
        block=max(1, min(64, int(_BLOCK_WORK / (sweeps * (energy.size(energy.units) + 150) ** 2)))),
        check_gap=150_000 // sweeps,
    )
    balancing = stopping and method.name != "exact"
    score = Monitor(energy, valid or data, drawn, sweeps, balancing, generator)
    settings = {"method": method.name, "k": int(k), "chains": int(chains)}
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
