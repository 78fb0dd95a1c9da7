"""log Z, the log-likelihood and the pseudo-likelihood of an energy."""

from dataclasses import replace

import torch
from torch import Generator, Tensor
from torch.nn.functional import logsigmoid

from pgmzoo.core.checks import check_choice, check_count
from pgmzoo.core.energy import Energy, State
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.rows import chunks
from pgmzoo.evaluation.ais import TOLERANCE
from pgmzoo.evaluation.annealers import anneal_enough
from pgmzoo.evaluation.partition import Annealer, default_budget
from pgmzoo.inference import exact
from pgmzoo.inference.graph_learning import pseudo_likelihood

_MOST_STATE = 2**29  # Chains × units.
_MOST_STEPS = 10**8


def log_partition(
    energy: Energy,
    anchors: State | None,
    generator: Generator,
    method: str = "auto",
    chains: int | None = None,
    steps: int | None = None,
    budget: int | None = None,
) -> Estimate:
    """log Z, exactly or by AIS, whose scouts also set out from `anchors`."""
    check_choice("method", method, ["auto", "exact", "ais"])
    if chains is not None:
        chains = check_count("chains", chains, 2, _MOST_STATE // energy.size(energy.units))
    if steps is not None:
        steps = check_count("steps", steps, 1, _MOST_STEPS)
    if budget is not None:
        budget = check_count("budget", budget)
    if exact.is_chosen(energy, method, 'method="ais"'):
        return Estimate.exact(float(exact.log_partition(energy)))
    usual = default_budget(energy)
    if not (chains or steps):
        return anneal_enough(energy, anchors, budget or usual, generator, TOLERANCE).estimate()
    if chains and steps:  # Only the survey and the trial runs are left to size.
        usual = min(usual, chains * steps)
    annealer = Annealer(energy, anchors, budget or usual, generator)
    annealer.run(chains, steps, TOLERANCE)
    return annealer.estimate()


def row_scores(energy: Energy, rows: Tensor) -> Estimate:
    """The unnormalised log-probability of visible rows whose hidden layers are not connected."""
    like, width = energy.biases["x"], energy.size(energy.units)
    parts = [energy.score({"x": part.to(like)}) for part in chunks(rows, width)]
    return Estimate.exact_mean(torch.cat(parts).double())


def pseudo_log_likelihood(energy: Energy, rows: Tensor) -> Estimate:
    """Σ_i log p(x_i | the other x), for the rows of an RBM or of a machine with nothing hidden."""
    energy, hidden = energy.double(), energy.size(["h1"])
    parts = (part.to(energy.biases["x"]) for part in chunks(rows, rows.shape[1] * hidden))
    totals = [(_flip_tests if hidden else pseudo_likelihood)(energy, part) for part in parts]
    return replace(Estimate.exact_mean(torch.cat(totals)), method="pseudo-likelihood")


def _flip_tests(energy: Energy, rows: Tensor) -> Tensor:
    weight, normalizer = energy.weights["x", "h1"], energy.units["h1"].log_normalizer
    field, change = energy.field("h1", {"x": rows}), 1 - 2 * rows
    flipped = normalizer(field.unsqueeze(1) + change.unsqueeze(2) * weight)
    gain = change * energy.biases["x"] + flipped - normalizer(field).unsqueeze(1)
    return logsigmoid(-gain).sum(1)
