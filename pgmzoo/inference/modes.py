"""Finding the regions of an energy between which Gibbs sampling does not move.

No single path of temperatures is sure to reach every such mode with its right weight, so AIS may
give one a start of its own. Scout chains set out from many places, their states are clustered into
cells, and cells that do not hold their scouts are joined.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, State, concatenate, count_rows, select
from pgmzoo.core.randomness import resample
from pgmzoo.inference.gibbs import make_chains
from pgmzoo.inference.scouts import send_scouts

WILD = -1  # The place of states unlike any that the scouts saw.
_SNAPSHOTS = 8
_SCOUTS_PER_CELL = 12
_LEAK = 0.04  # A mode loses at most this share of its scouts between two snapshots.


@dataclass(frozen=True)
class Atlas:
    """A partition of all states: each is in the mode of the nearest centre, or else `WILD`."""

    centres: Tensor
    reaches: Tensor  # The squared distance from each centre at which the wild begins.
    mode_of_cell: Tensor
    scouts: State  # States that the model's own chains visited.
    places: Tensor  # Their modes.

    @property
    def modes(self) -> int:
        return int(self.mode_of_cell.max()) + 1

    def locate(self, state: State) -> Tensor:
        distances, cells = _distances(_points(state), self.centres).min(-1)
        return self.mode_of_cell[cells].where(distances <= self.reaches[cells], WILD)

    def draw_scouts(self, masses: Tensor, generator: Generator) -> State:
        """Scouts' states, with each mode's share of them as in `masses`."""
        weights = (masses.to(self.places.device) / self.places.bincount())[self.places]
        return select(self.scouts, resample(weights, len(weights), generator))


def survey(
    energy: Energy, anchors: State | None, scouts: int, sweeps: int, generator: Generator
) -> Atlas:
    """Map the modes with `scouts` chains of `sweeps` sweeps; some begin at `anchors`."""
    settled = send_scouts(energy, anchors, scouts // 4, sweeps // 2, generator)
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
    distances, cells = _distances(points, centres).min(-1)
    occupied, cells = cells.unique(return_inverse=True)
    farthest = distances.new_zeros(len(occupied))
    farthest.scatter_reduce_(0, cells.flatten(), distances.flatten(), "amax")
    mode_of_cell = _join_cells(cells, len(occupied))
    places = mode_of_cell[cells].flatten()
    return Atlas(centres[occupied], 2 * farthest + 4, mode_of_cell, visited, places)


def fitted_start(energy: Energy, state: State, count: int) -> State:
    """The fields of independent units with the means of `state`, worth `count` rows."""
    rows = count_rows(state)
    means = {layer: (_points({layer: value}).sum(0) / rows) for layer, value in state.items()}
    return {a: energy.units[a].field_for(mean, count).to(state[a]) for a, mean in means.items()}


def _points(state: State) -> Tensor:
    return _on_grid(torch.cat(list(state.values()), dim=-1).double())


def _on_grid(points: Tensor) -> Tensor:
    """Sums of such numbers are exact, so they cannot depend on the number of threads."""
    return points.mul(1024).round_().div_(1024)


def _distances(points: Tensor, centres: Tensor) -> Tensor:
    lengths = points.square().sum(-1, keepdim=True)
    return lengths + centres.square().sum(1) - 2 * (points @ centres.T)


def _cluster(points: Tensor, count: int) -> Tensor:
    """k-means from far-apart points, so that even a single scout's mode gets a cell."""
    distances, chosen = _distances(points, points), [0]
    while len(chosen) < count and (gaps := distances[chosen].amin(0)).max() > 0:
        chosen.append(int(gaps.argmax()))
    centres = points[chosen]
    for _ in range(4):
        cells = _distances(points, centres).argmin(1).unique(return_inverse=True)[1]
        members = torch.nn.functional.one_hot(cells).to(points)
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
        # One exit could be noise in assigning states to cells, and so could a few visits.
        leaks = np.where(visits >= _SNAPSHOTS // 2, (flows.sum(1) - 1) / visits.clip(1), 1)
        source = leaks.argmax()
        if leaks[source] <= _LEAK:
            return torch.from_numpy(groups).to(cells.device)
        target = (flows if flows[source].any() else flows.T)[source].argmax()
        groups = np.unique(np.where(groups == source, target, groups), return_inverse=True)[1]
