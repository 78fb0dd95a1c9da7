"""log Σ_h exp(score(x, h)) for each row: log Z of the clamped energy, and so log p(x) + log Z.

`resting` are the hidden layers' usual means, from which mean field sets out.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, State, concatenate
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.rows import chunks
from pgmzoo.evaluation import posterior_ais
from pgmzoo.evaluation.likelihood import row_scores
from pgmzoo.inference import clamped
from pgmzoo.inference.mean_field import bound, mean_field
from pgmzoo.inference.row_chains import ClampedChains, warmed_up

_GRADIENT_CHAINS, _GRADIENT_SWEEPS = 4, 50


def resting_means(anchors: State | None) -> State:
    return {layer: states.mean(0) for layer, states in (anchors or {}).items() if layer != "x"}


def hidden_means(energy: Energy, rows: Tensor, resting: State) -> State:
    """The means of mean field."""
    parts = []
    for part in _parts(energy, rows):
        means = mean_field(energy.given(part, scored=False), resting).means
        parts.append({layer: means[layer].expand(len(part), -1) for layer in energy.without(["x"])})
    return concatenate(parts)


def explain(energy: Energy, rows: Tensor, resting: State, generator: Generator) -> State:
    """The rows, with hidden layers drawn from mean field."""
    fields = mean_field(energy.given(rows, scored=False), resting).fields
    drawn = {
        layer: energy.units[layer].sample(field.expand(len(rows), -1), generator)
        for layer, field in fields.items()
    }
    return {"x": rows} | drawn


def chains_for(
    energy: Energy, resting: State, generator: Generator, rows: Tensor, count: int
) -> ClampedChains:
    rows = rows.to(energy.biases["x"])
    means = mean_field(energy.given(rows, scored=False), resting).means
    means = {layer: mean.expand(len(rows), -1) for layer, mean in means.items()}
    return ClampedChains(energy, rows, means, count, generator)


def exact(energy: Energy, rows: Tensor) -> Estimate:
    if clamped.factorises(energy, rows):
        return row_scores(energy.double(), rows)
    return Estimate.exact_mean(clamped.log_partitions(energy, rows))


def lower_bound(energy: Energy, rows: Tensor, resting: State, precise: bool = True) -> Estimate:
    """The mean-field bound, which has no sampling error; in float64 if it is `precise`."""
    parts, doubled = [], energy.double() if precise else None
    for part in _parts(energy, rows):
        posterior = energy.given(part, scored=not precise)
        fields = mean_field(posterior, resting).fields
        scored = posterior if doubled is None else doubled.given(part.double())
        parts.append(bound(scored, fields).double())
    return replace(Estimate.exact_mean(torch.cat(parts)), kind="lower bound", method="elbo")


def annealed(
    energy: Energy, rows: Tensor, resting: State, budget: int | None, generator: Generator
) -> Estimate:
    """AIS from mean field to the posterior; for many rows, the bound plus a subset's slack."""
    return posterior_ais.log_likelihood(
        partial(chains_for, energy, resting, generator),
        energy.size(energy.units),
        rows,
        partial(lower_bound, energy, rows, resting),
        None,
        None,
        budget or posterior_ais.default_budget(energy.connections // 16),
        generator,
    )


def quick(energy: Energy, rows: Tensor, resting: State) -> Estimate:
    """For checks during training: exact where that costs little, and otherwise the bound."""
    if clamped.factorises(energy, rows):
        return row_scores(energy, rows)
    if clamped.work(energy, rows) <= clamped.CHEAP // 16:
        return exact(energy, rows)
    return lower_bound(energy, rows, resting, precise=False)


def with_gradient(
    energy: Energy, rows: Tensor, resting: State, budget: int | None, generator: Generator
) -> Tensor:
    """Exact where that is cheap. Otherwise by AIS, with the gradient of posterior draws' score."""
    if clamped.is_chosen(energy, rows, "auto", ""):
        return clamped.log_partitions(energy, rows)
    fixed = energy.detached()
    value = annealed(fixed, rows, resting, budget, generator).per_row
    assert value is not None
    if not (torch.is_grad_enabled() and any(p.requires_grad for p in energy.parameters)):
        return value
    chains = chains_for(fixed, resting, generator, rows, _GRADIENT_CHAINS)
    hidden = energy.split(warmed_up(chains, _GRADIENT_SWEEPS).hidden, energy.without(["x"]))
    score = energy.score({"x": rows} | hidden).mean(0)
    return value + (score - score.detach())


def _parts(energy: Energy, rows: Tensor) -> Iterator[Tensor]:
    return (part.to(energy.biases["x"]) for part in chunks(rows, energy.size(energy.units)))
