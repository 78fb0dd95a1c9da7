"""Exact inference in an RBM whose two layers are Gaussian.

With x summed out, h has the precision P = I − Wᵀ diag(open) W, where `open` marks the visible units
that are not known. There is a normalizer only if P is positive definite: if W's norm is below 1.
"""

import math

import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, State
from pgmzoo.core.layouts import real_span
from pgmzoo.core.pinned import unpinned
from pgmzoo.core.units import Gaussian


def fits(energy: Energy) -> bool:
    return bool(energy.connections) and all(
        unpinned(u) == Gaussian() for u in energy.units.values()
    )


def entries(energy: Energy) -> float:
    return energy.connections * (1 + energy.size(["h1"]) / 64)


work = entries


def coupled(energy: Energy) -> Tensor | None:
    """The weights between Gaussian units, if there are any."""
    span = real_span(energy.units["x"], energy.size(["x"]))
    if span and energy.units["h1"] == Gaussian() and energy.connections:
        return energy.weights["x", "h1"][span]
    return None


def check_normalizer(energy: Energy) -> None:
    weight = coupled(energy)
    if weight is not None and (norm := float(torch.linalg.matrix_norm(weight.detach(), 2))) >= 1:
        raise ValueError(
            "this model has no normalizer: the weights between its two Gaussian layers have "
            f"a largest singular value of {norm:.3g}, which must be below 1"
        )


def log_partition(energy: Energy) -> Tensor:
    energy = energy.double()
    mean, root = _hidden(energy)
    spread = mean.shape[-1] * math.log(2 * math.pi) / 2 - root.diagonal(0, -1, -2).log().sum(-1)
    return energy.score({"h1": mean}) + spread


def means(energy: Energy) -> State:
    hidden = {"h1": _hidden(energy.double())[0]}
    return energy.double().means(hidden) | hidden


def sample(energy: Energy, count: int, generator: Generator) -> State:
    mean, root = _hidden(energy.double())
    noise = Gaussian().sample(mean.new_zeros(*mean.shape, count), generator)
    offsets = torch.linalg.solve_triangular(root.mT, noise, upper=True).movedim(-1, 0)
    hidden = {"h1": (mean + offsets).to(energy.biases["x"])}
    return {"x": energy.units["x"].sample(energy.field("x", hidden), generator)} | hidden


def _hidden(energy: Energy) -> tuple[Tensor, Tensor]:
    """The mean of h, and the Cholesky factor of its precision."""
    weight, known = energy.weights["x", "h1"], energy.pins(["x"])
    through = weight if known is None else weight * known.isnan().unsqueeze(-1)
    root = torch.linalg.cholesky(torch.eye(weight.shape[1]).to(weight) - weight.T @ through)
    pull = energy.field("h1", {"x": energy.units["x"].mean(energy.biases["x"])})
    return torch.cholesky_solve(pull.unsqueeze(-1), root).squeeze(-1), root
