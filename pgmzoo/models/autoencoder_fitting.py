"""The stages of an autoencoder's fit: one RBM after another, and then backpropagation."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from torch import Generator, Tensor

from pgmzoo.core.units import toss
from pgmzoo.evaluation.monitor import mean_of_losses
from pgmzoo.inference import stacking
from pgmzoo.inference.adam import AdamLearner
from pgmzoo.inference.batches import Batches, Sample
from pgmzoo.inference.training import train
from pgmzoo.models import energy_fitting
from pgmzoo.models.options import Options
from pgmzoo.models.rbm import RBM

if TYPE_CHECKING:
    from pgmzoo.models.autoencoder import DeepAutoencoder

NORM = 30.0  # The Euclidean length of a document at the input.
_PRETRAINING_SHARE = 0.15  # Of a time limit.
_BATCH = 200


def pretrain(net: DeepAutoencoder, data: Sample, options: Options, generator: Generator) -> None:
    """Train each RBM by CD-1 on the one below. Both halves of the net get copies of them all.

    A document's RBM is a Replicated Softmax. It sees the word frequencies times the document's
    length, which corrects for a softmax's being one unit's worth of input against many outputs.
    """
    options = replace(
        options,
        learning_rate=None,
        schedule="hold",
        weight_decay=2e-4,
        batch_size=100,
    )
    usual = min(max(1000, 20 * data.count / 100), 10_000) * min(100, data.count) / data.count
    options = options if options.time_limit else replace(options, epochs=options.epochs or usual)
    stages = options.stages([math.sqrt(a * b) for a, b in pairwise(net.sizes)], _PRETRAINING_SHARE)
    rbms: list[RBM] = []
    for level, (below, above) in enumerate(pairwise(net.sizes)):
        visible, top = "bernoulli" if level else net.visible, level == len(net.sizes) - 2
        rbm = RBM(below, above, visible, "gaussian" if top else "bernoulli").to(net.word_weights)
        method = energy_fitting.Method("cd", 1, None, stage=f"h{level + 1}", checked=False)
        seen = replace(data, lift=partial(_lift, net, rbms.copy(), rbm), units=rbm.columns.units)
        rbm._learn(seen, None, method, next(stages), generator, net.history)
        rbms.append(rbm)

    energies = [rbm.energy() for rbm in rbms]
    ups = [(energy.weights["x", "h1"], energy.biases["h1"]) for energy in energies]
    downs = [(energy.weights["x", "h1"].T, energy.biases["x"]) for energy in energies]
    if net.visible == "gaussian":
        scale = rbms[0].scale.to(net.word_weights)
        ups[0], downs[0] = (
            (ups[0][0] / scale[:, None], ups[0][1]),
            (downs[0][0] * scale, downs[0][1] * scale),
        )
    net.encoder.assign(ups)
    net.decoder.assign(downs[::-1])


def _lift(
    net: DeepAutoencoder, below: list[RBM], rbm: RBM, rows: Tensor, generator: Generator
) -> Tensor:
    rows = [*below, rbm][0]._stretched(net._inputs(net._targets(rows.to(net.word_weights))))
    return stacking.lift([lower.energy() for lower in below], rows, generator)


def fine_tune(
    net: DeepAutoencoder,
    data: Sample,
    valid: Sample | None,
    new: bool,
    dropout: float,
    options: Options,
    generator: Generator,
) -> None:
    # Grey values are the very targets here, and are not drawn.
    data, like = replace(data, binary=False), net.word_weights
    batches = Batches(data, options.batch_size or _BATCH, like, generator)
    scored = replace(valid or data, binary=False).scored(2000, generator)
    if new:
        _centre(net, net._targets(data.draw(2000, generator).to(like)), data.size)

    def losses(rows: Tensor, dropout: float = 0.0) -> Tensor:
        seen = targets = net._targets(rows.to(like))
        if dropout:
            seen = targets * toss(torch.full_like(targets, 1 - dropout), generator) / (1 - dropout)
        return net._losses(net.decoder(net.encoder(net._inputs(seen))), targets)

    plan = options.plan(
        batches,
        validated=valid is not None,
        rate=min(0.02, 0.15 / math.sqrt(max(net.sizes[1:]))),
        decay=lambda update, done: options.weight_decay or 0.0,
        updates=int(min(max(2000, 60 * batches.per_epoch), 30_000)),
        block=8,
        check_gap=100,
    )
    decayed = [*net.encoder.weights, *net.decoder.weights]
    learner = AdamLearner(
        lambda rows, _: losses(rows, dropout), lambda: 0.0, list(net.parameters()), decayed, batches
    )
    settings = {"stage": "fine-tuning", "dropout": dropout}
    train(learner, batches, lambda _: mean_of_losses(losses, scored), plan, net.history, settings)


@torch.no_grad()
def _centre(net: DeepAutoencoder, targets: Tensor, size: float) -> None:
    """From a random start, the decoder also begins at the columns' means."""
    inputs = net._inputs(targets)
    if not net.history.fits:
        net.encoder.centres[: net.n_visible] = inputs.mean(0)
        net.decoder.biases[-1].copy_(net.columns.units.field_for(targets.mean(0), size))
    net.decoder(net.encoder(inputs, centring=True), centring=True)
