"""The stages of a deep belief net's fit: one RBM after another, and then fine-tuning.

Rows carry their one-hot labels beside them, if the net has label units.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import pyro
import torch
from torch import Generator, Tensor

from pgmzoo.core.checks import check_choice, check_count, check_number
from pgmzoo.core.energy import Energy
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.randomness import draw_key, make_generator, seeded
from pgmzoo.core.sites import unlisted_params
from pgmzoo.evaluation.monitor import Monitor
from pgmzoo.inference import objectives, stacking
from pgmzoo.inference.adam import AdamLearner
from pgmzoo.inference.batches import Batches, Sample
from pgmzoo.inference.compiled_learning import fastest
from pgmzoo.inference.directed_learning import stretching, trained_parameters
from pgmzoo.inference.gibbs import make_chains
from pgmzoo.inference.training import train
from pgmzoo.inference.up_down import UpDownLearner, weighted_draw
from pgmzoo.models import defaults, energy_fitting
from pgmzoo.models.options import Options
from pgmzoo.models.rbm import RBM, rbm_under

if TYPE_CHECKING:
    from pgmzoo.models.dbn import DBN

_OBJECTIVES = {"up-down": objectives.WakeSleep, "rws": objectives.RWS, "vimco": objectives.VIMCO}
_TUNING_SHARE = 0.4  # Of a time limit.
_TUNING_RATE = 0.002
_TOP_CAUTION = 0.3  # The top RBM's rate in fine-tuning, against that in pretraining.
_MOST_SCORED, _SCORING_PARTICLES = 1000, 20


@dataclass(frozen=True)
class Method:
    """`DBN.fit` documents these."""

    name: str
    k: int | None
    chains: int | None
    particles: int | None
    start: str
    tuning_rate: float | None
    discrimination: float

    def __post_init__(self) -> None:
        check_choice("method", self.name, [*_OBJECTIVES, *energy_fitting.METHODS])
        check_choice("start", self.start, ["transpose", "random"])
        if self.particles is not None:
            if not self.tunes:
                raise ValueError(f"method {self.name!r} takes no particles")
            check_count("particles", self.particles, 1 if self.name == "up-down" else 2, 10_000)
        if self.tuning_rate is not None:
            check_number("tuning_rate", self.tuning_rate)
        if check_number("discrimination", self.discrimination, zero=True) and self.tunes:
            raise ValueError('discrimination is for the top RBM\'s training; use method="pcd"')
        self.for_rbm("")

    @property
    def tunes(self) -> bool:
        return self.name in _OBJECTIVES

    def for_rbm(self, stage: str) -> energy_fitting.Method:
        name = "pcd" if self.tunes else self.name
        return energy_fitting.Method(name, self.k, self.chains, stage=stage)


def fit_dbn(
    dbn: DBN,
    data: Sample,
    valid: Sample | None,
    method: Method,
    options: Options,
    generator: Generator,
) -> None:
    tunes = method.tunes and len(dbn.sizes) > 2
    if dbn.top._untrained():
        costs = [math.sqrt(a * b) for a, b in pairwise(dbn.sizes)]
        _pretrain(
            dbn, data, valid, method, options.stages(costs, 1 - _TUNING_SHARE * tunes), generator
        )
    elif not tunes:
        _train_top(dbn, data, valid, method, options, generator)
    if tunes:
        _fine_tune(dbn, data, valid, method, options.stage(1), generator)


def _pretrain(
    dbn: DBN,
    data: Sample,
    valid: Sample | None,
    method: Method,
    stages: Iterator[Options],
    generator: Generator,
) -> None:
    below: RBM | None = None
    for level, (hidden, stage) in enumerate(zip(dbn.sizes[1:], stages, strict=True)):
        last = level == len(dbn.weights)
        if not last and dbn.biases[level].any():  # It came trained, through `from_rbms`.
            below = None
            continue
        rbm = dbn.top if last else rbm_under(dbn, level)
        binary = below is not None and below.visible == "bernoulli"
        if below and binary and method.start == "transpose" and hidden >= below.n_visible:
            _turn_over(below, rbm)
        if last:
            _train_top(dbn, data, valid, method, stage, generator)
            return
        seen = [_seen_at(dbn, level, part) if part else None for part in (data, valid)]
        assert seen[0] is not None
        try:
            rbm._learn(
                seen[0], seen[1], method.for_rbm(f"h{level + 1}"), stage, generator, dbn.history
            )
        finally:
            dbn._tie(level, rbm)
        below = rbm


def _turn_over(below: RBM, above: RBM) -> None:
    energy, noise = above.energy(), above.weight.detach()[:, below.n_visible :] / 20
    energy.biases["h1"].fill_(2 * defaults.hidden_bias(above.n_hidden))
    stacking.transpose(below.energy(), energy)
    # At exactly zero the further units would all get one gradient, and stay alike for ever.
    energy.weights["x", "h1"][:, below.n_visible :] = noise


def _seen_at(dbn: DBN, level: int, rows: Sample, labelled: bool = False) -> Sample:
    """The rows as states of a layer, drawn by the guide; if `labelled`, with their labels."""
    if level == 0:
        return rows if labelled else replace(rows, rows=rows.rows[:, : dbn.sizes[0]])
    stack = [dbn._recognition_rbm(lower) for lower in range(level)]

    def lift(batch: Tensor, generator: Generator) -> Tensor:
        states = stacking.lift(stack, batch[:, : dbn.sizes[0]], generator)
        labels = batch[:, dbn.sizes[0] :].to(states)
        return torch.cat([states, labels], dim=1) if labelled and labels.numel() else states

    return replace(rows, lift=lift)


def _for_top(dbn: DBN, rows: Sample) -> Sample:
    """The top RBM's visible rows, with unknown labels drawn anew at each visit."""
    seen, top = _seen_at(dbn, len(dbn.weights), rows, labelled=True), dbn.top

    def lift(batch: Tensor, generator: Generator) -> Tensor:
        batch = (seen.lift(batch, generator) if seen.lift else batch).to(top.weight)
        return top.complete(batch[:, : top.n_below], batch[:, top.n_below :], generator)

    return replace(rows, lift=lift) if top.n_labels else seen


def _train_top(
    dbn: DBN,
    data: Sample,
    valid: Sample | None,
    method: Method,
    options: Options,
    generator: Generator,
) -> None:
    level = len(dbn.weights)
    held = valid and _seen_at(dbn, level, valid, labelled=True)
    chosen = method.for_rbm(f"h{level + 1}")
    if method.discrimination:
        chosen = replace(chosen, labels=(dbn.top.n_labels, method.discrimination))
    dbn.top._learn(_for_top(dbn, data), held, chosen, options, generator, dbn.history)


def _fine_tune(
    dbn: DBN,
    data: Sample,
    valid: Sample | None,
    method: Method,
    options: Options,
    generator: Generator,
) -> None:
    top, batch = dbn.top, options.batch_size or defaults.BATCH
    target, seen = (
        energy_fitting.Target(top.energy(), {}, top._validation_scores),
        _for_top(dbn, data),
    )
    batches = Batches(replace(data, stretch=None), batch, target.energy.biases["x"], generator)
    learner, drawn, sweeps, settings = energy_fitting.prepare(
        target, seen, method.for_rbm("fine-tuning"), batch, generator
    )
    kind = _OBJECTIVES[method.name]
    objective = kind(method.particles) if method.particles else kind()
    rows = _seen_at(dbn, 0, data).draw(1000, generator).to(top.weight)
    stopping = options.early_stopping and valid is not None
    plan = replace(options, learning_rate=method.tuning_rate).plan(
        batches,
        validated=valid is not None,
        rate=_TUNING_RATE,
        decay=defaults.decay(options.weight_decay, rows, 4 * data.size, stopping),
        updates=int(min(max(1000, 10 * batches.per_epoch), 5000)),
        block=8,
        check_gap=200,
    )
    arrivals: list[Tensor] = []
    wander = partial(_wander, dbn, target.energy, method.k or 5, generator)
    unlabelled = dbn._below_top(None, partial(wander, rows[:, :0]))

    def loss(batch: Tensor, _: Tensor) -> Tensor:
        x, labels = batch[:, : dbn.sizes[0]].contiguous(), batch[:, dbn.sizes[0] :].detach()
        programs = dbn._below_top(labels, partial(wander, labels)) if top.n_labels else unlabelled
        losses, awake = objective.explain(*programs, x)
        state = weighted_draw(awake, dbn.hidden_sites[-2], generator)
        arrivals.append(top.complete(state, labels, generator))
        return losses

    with seeded(generator) as lent, pyro.validation_enabled(False):
        parameters = trained_parameters(*dbn._below_top(), rows[:2])
        directed = AdamLearner(
            stretching(loss, dbn.scales),
            lambda: -dbn.log_prior() / data.size,
            parameters,
            list(dbn.weights),
            batches,
            lent,
        )
        top_rate = _TOP_CAUTION * (options.learning_rate or defaults.rate(drawn["x"]))
        both = UpDownLearner(directed, fastest(learner), arrivals, top_rate / plan.rate)
        seed = draw_key(generator)
        scored = (valid or data).scored(_MOST_SCORED, make_generator(seed, generator.device))
        scores = partial(_bound, dbn, seed)
        score = Monitor(
            target.energy, scored, scores, drawn, 2 * sweeps, stopping, stopping, generator
        )
        settings |= {"method": method.name, "particles": objective.num_particles}
        try:
            with unlisted_params():
                train(both, batches, score, replace(plan, defend=True), dbn.history, settings)
        finally:
            top._set_anchors(energy_fitting.find_anchors(target, _for_top(dbn, data), generator))


def _wander(
    dbn: DBN, energy: Energy, steps: int, generator: Generator, labels: Tensor, below: Tensor
) -> Tensor:
    begun = {"x": dbn.top.complete(below, labels, generator).flatten(0, -2)}
    moved = make_chains(energy, begun, generator).sweep(steps).layer("x")
    return moved[:, : below.shape[-1]].reshape(below.shape)


def _bound(dbn: DBN, seed: int, rows: Tensor) -> Estimate:
    """Of the rows alone, with the same particles at every check."""
    generator = make_generator(seed, dbn.top.weight.device)
    rows = dbn._stretched(rows[:, : dbn.sizes[0]])
    found = dbn._unnormalised(rows, "auto", _SCORING_PARTICLES, None, generator)
    return dbn._in_own_units(found, rows, standardised=True)
