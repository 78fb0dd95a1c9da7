"""Iterative projection of an RBM (Amari, Kurata, Nagaoka 1992; Zhao, Hou et al. 2013).

From the data's distribution q and the model p, in turn:

    q′(x, h) = q(x) p(h | x),        p ← the RBM with the moments of q′.

The second step is convex, and if it is exact KL(q ‖ p) cannot rise.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pgmzoo.core.energy import Energy
from pgmzoo.core.rows import chunks
from pgmzoo.inference import exact
from pgmzoo.inference.contrastive import ContrastiveLearner, Phase, statistics

MOST_EXACT = 2**18  # States × units, paid some tens of times in each projection.
SAMPLED_STEPS = 10  # Updates in a projection that is not exact.


def moments(energy: Energy, phase: Phase) -> Tensor:
    """The means of x, h and x hᵀ, in the order of the parameters."""
    found = statistics(energy, phase)
    return torch.cat([part.flatten() for part in (*found.biases.values(), *found.weights.values())])


def project(energy: Energy, wanted: Tensor, decay: float) -> None:
    """Maximise θ · wanted − log Z(θ) − ½ decay Σ weight², in place."""
    from scipy.optimize import minimize

    trial, first_weight = energy.double().copy(), energy.size(energy.units)

    def loss(point: Any) -> tuple[float, Any]:
        theta = torch.from_numpy(point).to(wanted)
        _unflatten(theta, trial)
        slope = sum(moments(trial, Phase(*b)) for b in exact.weighted_states(trial)) - wanted
        slope[first_weight:] += decay * theta[first_weight:]
        penalty = decay / 2 * theta[first_weight:].square().sum()
        return float(exact.log_partition(trial) - theta @ wanted + penalty), slope.cpu().numpy()

    begun = np.concatenate([p.cpu().numpy().ravel() for p in trial.parameters])
    limits = {"ftol": 0, "gtol": 1e-6, "maxcor": 30, "maxiter": 200}
    found = minimize(loss, begun, jac=True, method="L-BFGS-B", options=limits)
    _unflatten(torch.from_numpy(found.x), energy)


@dataclass
class ExactProjection:
    """One whole projection for each batch, which by default is all the rows."""

    changing = ()

    energy: Energy

    @property
    def parameters(self) -> list[Tensor]:
        return self.energy.parameters

    def learn(self, batches: Tensor, weights: Tensor, rate: float, decay: float) -> None:
        for rows in batches:
            energy, parts = self.energy.double(), list(chunks(rows, self.energy.size(["h1"])))
            wanted = []
            for part, shares in zip(parts, weights.split(len(parts[0])), strict=True):
                state = {"x": part.double()}
                wanted.append(moments(energy, Phase(state | energy.means(state), shares.double())))
            project(self.energy, torch.stack(wanted).sum(0) / weights.double().sum(), decay)


@dataclass
class SampledProjection(ContrastiveLearner):
    """Approaches each projection by a few updates, during which p(h | x) stays as it was."""

    changing = ("centres", "model_phases", "_updates", "_frozen")

    _updates: int = 0

    def __post_init__(self) -> None:
        self._frozen = self.energy

    def explain(self, rows: Tensor, weights: Tensor) -> Phase:
        if self._updates % SAMPLED_STEPS == 0:
            self._frozen = self.energy.copy()
        self._updates += 1
        return Phase({"x": rows} | self._frozen.means({"x": rows}), weights)


def _unflatten(theta: Tensor, energy: Energy) -> None:
    parts = theta.split([parameter.numel() for parameter in energy.parameters])
    for parameter, part in zip(energy.parameters, parts, strict=True):
        parameter.copy_(part.view_as(parameter))
