"""Finding the regions of an energy between which Gibbs sampling does not move.

No single path of temperatures is sure to reach every such mode with its right weight, so AIS gives
each a start of its own. Scout chains set out from many places, their states are clustered into
cells, and cells that do not hold their scouts are joined.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, State, concatenate, count_rows, only, select
from pgmzoo.core.randomness import resample, uniform
from pgmzoo.inference.gibbs import draw_independent, draw_rest, make_chains

_SNAPSHOTS = 8
_SCOUTS_PER_CELL = 12
_LEAK = 0.04  # A mode loses at most this share of its scouts between two snapshots.


@dataclass(frozen=True)
class Mode:
    scouts: State  # States of the model's own chains inside it.
    start: State  # The fields of independent units with the same means.


@dataclass(frozen=True)
class Atlas:
    """A partition of all states: each belongs to the mode of the nearest centre."""

    modes: list[Mode]
    centres: Tensor
    mode_of_cell: Tensor

    def locate(self, state: State) -> Tensor:
        return self.mode_of_cell[_nearest(_points(state), self.centres)]


def survey(
    energy: Energy, anchors: State | None, scouts: int, sweeps: int, generator: Generator
) -> Atlas:
    """Map the modes with `scouts` chains of `sweeps` sweeps; some begin at `anchors`."""
    settled = _send_scouts(energy, anchors, scouts // 3, sweeps // 2, generator)
    chains = make_chains(energy, settled, generator)
    gap = max(1, sweeps // 2 // _SNAPSHOTS)
    visited = concatenate([chains.sweep(gap).state for _ in range(_SNAPSHOTS)])
    points = _points(visited).view(_SNAPSHOTS, chains.count, -1)
    # Averaging over time removes the noise within a mode and keeps what tells modes apart.
    centres = _cluster(points.mean(0), max(1, scouts // _SCOUTS_PER_CELL))
    # However few scouts found it, the likeliest state may outweigh all the rest.
    last = {layer: chains.layer(layer).double() for layer in energy.kept}
    best = _on_grid(energy.double().score(last)).argmax()
    centres = torch.cat([centres, points[:, best].mean(0, keepdim=True)])
    cells = _nearest(points, centres)
    occupied, cells = cells.unique(return_inverse=True)
    mode_of_cell = _join_cells(cells, len(occupied))
    places = mode_of_cell[cells].flatten()
    modes = [_describe(energy, select(visited, places == mode)) for mode in places.unique()]
    return Atlas(modes, centres[occupied], mode_of_cell)


def fitted_start(energy: Energy, state: State) -> State:
    """The fields of independent units with the means of `state`."""
    rows = count_rows(state)
    means = {layer: (_points({layer: value}).sum(0) / rows) for layer, value in state.items()}
    return {a: energy.units[a].field_for(mean, rows).to(state[a]) for a, mean in means.items()}


def _describe(energy: Energy, scouts: State) -> Mode:
    return Mode(only(scouts, energy.kept), fitted_start(energy, scouts))


def _send_scouts(
    energy: Energy, anchors: State | None, each: int, sweeps: int, generator: Generator
) -> State:
    """Three parties: annealed from noise, dropped at random, and started at the anchors."""
    flat = {layer: torch.zeros_like(bias) for layer, bias in energy.biases.items()}
    noise = draw_independent(energy, only(flat, energy.kept), each, generator)
    annealed = make_chains(energy, noise, generator, flat)
    annealed.anneal(torch.linspace(0, 1, sweeps + 1) ** 2)
    parties = [annealed.state]

    # Scouts of every density reach modes that are nearly all off or all on.
    densities = 12 * uniform(generator, each, 1) - 6
    fields = {layer: (densities + zero).to(zero) for layer, zero in flat.items()}
    dropped = draw_independent(energy, fields, each, generator)
    if anchors is None:
        first = next(iter(energy.units))
        anchors = draw_independent(energy, only(fields, [first]), each, generator)
    anchors = select(anchors, resample(torch.ones(count_rows(anchors)).to(densities), each, generator))
    anchors = anchors | draw_rest(energy, anchors, generator)
    begun = concatenate([only(dropped, energy.kept), only(anchors, energy.kept)])
    parties.append(make_chains(energy, begun, generator).sweep(sweeps).state)
    return only(concatenate(parties), energy.kept)


def _points(state: State) -> Tensor:
    return _on_grid(torch.cat(list(state.values()), dim=-1).double())


def _on_grid(points: Tensor) -> Tensor:
    """Sums of such numbers are exact, so they cannot depend on the number of threads."""
    return points.mul(1024).round_().div_(1024)


def _nearest(points: Tensor, centres: Tensor) -> Tensor:
    return (centres.square().sum(1) - 2 * (points @ centres.T)).argmin(-1)


def _cluster(points: Tensor, count: int) -> Tensor:
    """k-means from far-apart points, so that even a single scout's mode gets a cell."""
    lengths = points.square().sum(1)
    distances = lengths + lengths.unsqueeze(1) - 2 * (points @ points.T)
    chosen = [0]
    while len(chosen) < count and (gaps := distances[chosen].amin(0)).max() > 0:
        chosen.append(int(gaps.argmax()))
    centres = points[chosen]
    for _ in range(4):
        members = torch.nn.functional.one_hot(_nearest(points, centres).unique(return_inverse=True)[1]).to(points)
        centres = _on_grid(members.T @ points / members.sum(0).unsqueeze(1))
    return centres


def _join_cells(cells: Tensor, count: int) -> Tensor:
    """Each cell's mode, from the scouts' `cells` (snapshot, scout).

    The group that scouts leave most readily joins the one they go to, until all groups hold theirs.
    """
    steps = (cells[:-1] * count + cells[1:]).flatten().bincount(minlength=count**2)
    moves = steps.view(count, count).cpu().numpy().astype(float)
    groups = np.arange(count)
    while True:
        members = np.eye(groups.max() + 1)[groups]
        flows = members.T @ moves @ members
        visits = flows.sum(1)
        np.fill_diagonal(flows, 0)
        # One exit could be noise in assigning states to cells. A group never left nor stayed in
        # was only entered at the last snapshot.
        leaks = np.where(visits > 0, (flows.sum(1) - 1) / visits.clip(1), 1)
        source = leaks.argmax()
        if leaks[source] <= _LEAK:
            return torch.from_numpy(groups).to(cells.device)
        target = (flows if visits[source] else flows.T)[source].argmax()
        groups = np.unique(np.where(groups == source, target, groups), return_inverse=True)[1]
