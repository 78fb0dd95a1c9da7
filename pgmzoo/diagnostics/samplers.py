"""Runs of the models' Markov chains, recorded for `convergence.judge`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Generator, Tensor

from pgmzoo.core.checks import check_count
from pgmzoo.core.energy import State, only
from pgmzoo.core.pinned import has_gaps
from pgmzoo.core.randomness import seeded
from pgmzoo.core.rows import Data, as_tensor
from pgmzoo.diagnostics.convergence import FEWEST_CHAINS, FEWEST_DRAWS, judge
from pgmzoo.diagnostics.observables import Sampled, check_sampled, observe
from pgmzoo.diagnostics.report import Report
from pgmzoo.evaluation import marginal
from pgmzoo.inference.gibbs import draw_rest
from pgmzoo.inference.row_chains import RowChains, warmed_up
from pgmzoo.inference.tempering import ParallelTempering
from pgmzoo.models.undirected import EnergyModel

_MOST_RECORDED = 2**27  # Chains × draws × rows × units.
_MOST_SWEEPS = 10**6  # Between two draws.
_RUNGS, _LEAST_SWAP_RATE = 16, 0.1


def gibbs(
    model: Sampled,
    start: Data = None,
    *,
    chains: int | None = None,
    draws: int = 500,
    steps: int = 1,
    seed: int | None = None,
) -> Report:
    """Do the chains of `model.gibbs` mix?

    Args:
        start: A visible row for each chain. By default they begin at noise, and half of a fitted
            machine's near its training data.
        chains: How many, if there is no `start`: 8.
        draws: For each chain, after half as many to warm up.
        steps: Sweeps between two draws.
    """
    check_sampled(model)
    if start is not None and chains is not None:
        raise ValueError("give either start or chains, not both")
    given = None if start is None else model._read(start, "start", missing=False)
    chains = len(given) if given is not None else 8 if chains is None else chains
    _check_size(model, chains, draws, steps)
    generator = model._generator(seed)
    rows = _scattered(model, chains, generator) if given is None else given

    def visit(state: State) -> Iterator[State]:
        for draw in range(draws):
            state = model._gibbs(state, steps * (1 if draw else draws // 2), False, generator)
            yield state

    visited = visit({"x": rows.to(model._like)})
    return _report("Gibbs sampling", model, visited, model.layers)


def tempering(
    model: EnergyModel,
    betas: Data = None,
    *,
    chains: int = 8,
    draws: int = 500,
    steps: int = 1,
    seed: int | None = None,
) -> Report:
    """Does parallel tempering mix on this ladder? The dataset gains each pair's `swap_rate`.

    Args:
        betas: Inverse temperatures that rise to 1: by default 16, evenly from 0.
        chains: The number of ladders. The other options are those of `gibbs`.
    """
    if not isinstance(model, EnergyModel) or model._counts_words:
        raise ValueError("tempering is for an RBM, DBM or BoltzmannMachine, without word counts")
    ladder = _ladder(betas)
    _check_size(model, chains, draws, steps)
    check_count(
        "chains × betas × units", chains * len(ladder) * sum(model.sizes), 1, _MOST_RECORDED
    )
    energy, generator = model.energy(), model._generator(seed)
    begun = model._gibbs({"x": _scattered(model, chains, generator)}, 1, False, generator)
    ladders = ParallelTempering(only(begun, energy.kept), ladder.to(begun["x"]), generator)
    ladders.run(energy, energy.zero_fields, steps * (draws // 2))
    coldest = (ladders.run(energy, energy.zero_fields, steps) for _ in range(draws))
    visited = (state | draw_rest(energy, state, generator) for state in coldest)
    report = _report("Parallel tempering", model, visited, model.layers)
    return _with_swaps(report, ladder, ladders.swap_rates.cpu())


def posterior(
    model: Sampled,
    x: Data,
    *,
    chains: int = 4,
    draws: int = 500,
    steps: int = 1,
    seed: int | None = None,
) -> Report:
    """Do the chains of `model.posterior(x, "gibbs")` mix? The options are those of `gibbs`."""
    check_sampled(model)
    rows, generator = model._read(x).to(model._like), model._generator(seed)
    _check_size(model, chains, draws, steps, len(rows))
    hidden, gaps = list(model.layers)[1:], has_gaps(rows)
    if not sum(model.sizes[1:]):
        raise ValueError("this model has no hidden units, and so no posterior")
    running = warmed_up(row_chains(model, rows, chains, generator), steps * (draws // 2))

    def advance() -> State:
        parts = running.sweep(steps).hidden.to(rows, copy=True).split(model.sizes[1:], -1)
        visible = running.completed(drawn=True) if gaps else rows.expand(chains, -1, -1)
        return {"x": visible, **dict(zip(hidden, parts, strict=True))}

    return _report("Posterior Gibbs sampling", model, (advance() for _ in range(draws)), hidden)


def row_chains(model: Sampled, rows: Tensor, count: int, generator: Generator) -> RowChains:
    """The chains with which the model's own posteriors and likelihoods begin."""
    if isinstance(model, EnergyModel):
        return marginal.chains_for(model.energy(), model._resting(), generator, rows, count)
    with seeded(generator):
        return model._chains(generator, rows, count)


def _check_size(model: Sampled, chains: int, draws: int, steps: int, rows: int = 1) -> None:
    size = check_count("chains", chains, FEWEST_CHAINS) * check_count("draws", draws, FEWEST_DRAWS)
    check_count("chains × draws × rows × units", size * rows * sum(model.sizes), 1, _MOST_RECORDED)
    check_count("steps", steps, most=_MOST_SWEEPS)


def _scattered(model: Sampled, count: int, generator: Generator) -> Tensor:
    """Starts that differ, as chains which begin in one mode agree whether or not they mix."""
    if model._counts_words:
        raise ValueError("word counts need start: documents, whose lengths the chains keep")
    model._check_finite()
    units = model.energy().units["x"] if isinstance(model, EnergyModel) else model.columns.units
    rows = units.sample(model._like.new_zeros(count, model.sizes[0]), generator)
    if isinstance(model, EnergyModel) and (anchors := model._anchors()):
        near = anchors["x"][: count // 2]
        rows[: len(near)] = near
    return rows


def _ladder(betas: Data) -> Tensor:
    ladder = torch.linspace(0, 1, _RUNGS) if betas is None else as_tensor(betas, "betas").cpu()
    rises = ladder.ndim == 1 and len(ladder) > 1 and (ladder.diff() > 0).all()
    if not (rises and ladder[0] >= 0 and ladder[-1] == 1):
        raise ValueError("betas must be at least two numbers that rise from 0 or more to 1")
    return ladder


def _with_swaps(report: Report, betas: Tensor, rates: Tensor) -> Report:
    dataset = report.dataset.assign(swap_rate=("pair", rates.numpy())).assign_coords(
        lower_beta=("pair", betas[:-1].numpy()), upper_beta=("pair", betas[1:].numpy())
    )
    worst = int(rates.argmin())
    barrier = (
        f"only {rates[worst]:.1%} of the swaps between β = {betas[worst]:.3g} and "
        f"{betas[worst + 1]:.3g} succeed; add rungs there"
    )
    return replace(
        report,
        sampler=f"{report.sampler}, swap rates {rates.min():.2f} to {rates.max():.2f}",
        problems=report.problems + [barrier] * bool(rates[worst] < _LEAST_SWAP_RATE),
        dataset=dataset,
    )


def _report(
    sampler: str, model: Sampled, visited: Iterable[State], layers: Iterable[str]
) -> Report:
    """From each draw's state of every layer, of shape (chains, units) or (chains, rows, units)."""
    import xarray

    states = list(visited)
    trace = {layer: torch.stack([state[layer] for state in states], 1) for layer in model.layers}
    energies, means = _observed(model, trace)
    lead = ("chain", "draw", "row")[: energies.ndim]
    arrays: dict[str, Any] = {"energy": (lead, energies.numpy())}
    watched = {layer: f"{layer}_mean" for layer in layers if model.layers[layer]}
    for layer, smooth in watched.items():
        arrays[layer] = (*lead, f"{layer}_unit"), trace[layer].cpu().numpy()
        arrays[smooth] = (*lead, f"{layer}_unit"), means[layer].numpy()
    dataset = xarray.Dataset(arrays)
    dataset = dataset.assign_coords({name: range(size) for name, size in dataset.sizes.items()})
    return judge(sampler, dataset, {"energy": "energy"} | watched)


def _observed(model: Sampled, trace: State) -> tuple[Tensor, State]:
    """A chain at a time, which bounds the memory taken in double precision."""
    energies = torch.empty(trace["x"].shape[:-1], dtype=torch.float64)
    means = {layer: torch.empty(values.shape) for layer, values in trace.items()}
    for chain in range(len(energies)):
        found = observe(model, {a: values[chain].flatten(0, -2) for a, values in trace.items()})
        energies[chain] = found[0].view_as(energies[chain])
        for layer, mean in found[1].items():
            means[layer][chain] = mean.reshape(means[layer][chain].shape)
    return energies, means
