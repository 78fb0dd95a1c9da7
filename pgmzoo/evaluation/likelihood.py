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
from pgmzoo.evaluation.partition import Annealer, default_budget
from pgmzoo.inference import exact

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
    if budget is None:
        budget = default_budget(energy)
        if chains and steps:  # Only the survey and the trial runs are left to size.
            budget = min(budget, chains * steps)
    annealer = Annealer(energy, anchors, budget, generator)
    annealer.run(chains, steps, TOLERANCE)
    return annealer.estimate()


def row_scores(energy: Energy, rows: Tensor) -> Estimate:
    """The unnormalised log-probability of visible rows whose hidden layers are not connected."""
    like, width = energy.biases["x"], energy.size(energy.units)
    parts = [energy.score({"x": part.to(like)}) for part in chunks(rows, width)]
    return Estimate.exact_mean(torch.cat(parts).double())


def pseudo_log_likelihood(energy: Energy, rows: Tensor) -> Estimate:
    """Σ_i log p(x_i | the other x) for binary rows below one hidden layer."""
    energy = energy.double()
    ((hidden, weight),) = energy.neighbours("x")
    bias, normalizer = energy.biases["x"], energy.units[hidden].log_normalizer
    totals = []
    for part in chunks(rows, weight.numel()):
        part = part.to(bias)
        field, change = energy.field(hidden, {"x": part}), 1 - 2 * part
        flipped = normalizer(field.unsqueeze(1) + change.unsqueeze(2) * weight.T)
        gain = change * bias + flipped - normalizer(field).unsqueeze(1)
        totals.append(logsigmoid(-gain).sum(1))
    return replace(Estimate.exact_mean(torch.cat(totals)), method="pseudo-likelihood")
