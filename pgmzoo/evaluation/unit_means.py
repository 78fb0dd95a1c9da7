"""Each unit's mean under an energy, by every kind of inference."""

from dataclasses import replace

import torch
from torch import Generator

from pgmzoo.core.checks import check_choice
from pgmzoo.core.energy import Energy, State, join, select
from pgmzoo.core.estimate import Estimate
from pgmzoo.evaluation import sampling
from pgmzoo.inference import exact
from pgmzoo.inference.gibbs import draw_independent, make_chains
from pgmzoo.inference.mean_field import MeanField, bound, mean_field
from pgmzoo.inference.row_chains import warn_if_unmixed
from pgmzoo.inference.tempering import ParallelTempering

METHODS = ["auto", "exact", "tempered", "pt", "gibbs", "mean-field"]
_STARTS = 16  # Chains, ladders, or starts of mean field.
_RUNGS = 24


def unit_means(
    energy: Energy, anchors: State | None, method: str, draws: int, generator: Generator
) -> State:
    check_choice("method", method, METHODS)
    if exact.is_chosen(energy, method, 'method="tempered"'):
        return exact.means(energy)
    if method == "mean-field":
        return best_mean_field(energy, generator)[0].means
    if method in ("auto", "tempered"):
        drawn = sampling.sample(energy, draws, anchors, generator, "tempered")
        return {layer: values.mean(0) for layer, values in drawn.items()}
    flat = energy.zero_fields
    begun, steps = draw_independent(energy, flat, _STARTS, generator), max(draws // _STARTS, 1)
    if method == "gibbs":
        chains = make_chains(energy, begun, generator).sweep(5 * steps)
        states = (chains.sweep(10).state for _ in range(steps))
    else:
        ladders = ParallelTempering(begun, torch.linspace(0, 1, _RUNGS) ** 2, generator)
        ladders.run(energy, flat, 5 * steps)
        states = (ladders.run(energy, flat, 10) for _ in range(steps))
    visited = torch.stack([join(state, energy.units).char() for state in states], dim=1)
    warn_if_unmixed(visited.unsqueeze(2))
    return energy.split(visited.flatten(0, 1).float().mean(0), list(energy.units))


def best_mean_field(energy: Energy, generator: Generator) -> tuple[MeanField, Estimate]:
    """The best of several local optima, and its lower bound on log Z."""
    corners = draw_independent(energy, energy.zero_fields, _STARTS, generator)
    found = mean_field(energy, corners)
    value, best = bound(energy.double(), found.fields).max(0)
    estimate = replace(Estimate.exact(float(value)), kind="lower bound", method="mean-field")
    return MeanField(select(found.fields, best), select(found.means, best)), estimate
