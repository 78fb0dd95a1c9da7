"""Sampling a Bayesian network, with many chains side by side.

Where a table has zeros, changing one variable at a time cannot reach every possible state: with
C = A or B unobserved, (0, 0, 0) has no possible neighbour. So each sweep also proposes a whole new
state from the tables, which Metropolis accepts by how well it explains the evidence.
"""

import warnings

import numpy as np
from numpy.typing import NDArray

from pgmzoo.core.checks import MixingWarning
from pgmzoo.core.tables import Evidence, Network, Table

States = dict[int, NDArray[np.intp]]  # For each variable, its state in every chain.
_CANDIDATES = 50  # Weighted draws from which each chain's start is chosen.
_DRIFT = 4  # Standard errors by which the two halves of a run may differ.


def ancestral(network: Network, evidence: Evidence, count: int, rng: np.random.Generator) -> States:
    """Draw each variable given its parents, except those in the evidence."""
    states: States = {}
    for variable, (scope, values) in network.tables.items():
        if variable in evidence:
            states[variable] = np.full(count, evidence[variable])
        else:
            states[variable] = _choose(values[tuple(states[v] for v in scope[:-1])], count, rng)
    return states


def log_prob(tables: list[Table], states: States) -> NDArray[np.float64]:
    total = np.zeros(len(next(iter(states.values()))))
    with np.errstate(divide="ignore"):
        for scope, values in tables:
            total += np.log(values[tuple(states[v] for v in scope)])
    return total


def marginal(
    network: Network,
    variable: int,
    evidence: Evidence,
    chains: int,
    sweeps: int,
    rng: np.random.Generator,
    exact: NDArray[np.float64] | None,
) -> NDArray[np.float64]:
    """P(variable | evidence), from `sweeps` sweeps after a quarter as many to warm up.

    No chain can tell that it never met a rare cause, so where `exact` is known it is the check.
    """
    observed = [network.tables[v] for v in evidence]
    states, worth = _start(network, evidence, observed, chains, rng)
    around = blankets(network, evidence)
    halves = np.zeros((2, chains, network.tables[variable].values.shape[-1]))
    for sweep in range(-(sweeps // 4), sweeps):
        proposed = ancestral(network, evidence, chains, rng)
        accept = -rng.exponential(size=chains) < log_prob(observed, proposed) - log_prob(
            observed, states
        )
        states = {v: np.where(accept, proposed[v], states[v]) for v in states}
        for free, blanket in around.items():
            logits = sum(values[tuple(states[v] for v in others)] for others, values in blanket)
            odds = np.exp(logits - np.max(logits, axis=-1, keepdims=True))
            states[free] = _choose(odds, chains, rng)
            if free == variable and sweep >= 0:
                halves[2 * sweep // sweeps] += odds / odds.sum(-1, keepdims=True)
    halves /= halves.sum(-1, keepdims=True)
    change = halves[1] - halves[0]
    drifting = (np.abs(change.mean(0)) > 0.005 + _DRIFT * change.std(0) / np.sqrt(chains)).any()
    answer = halves.mean((0, 1))
    if exact is None:
        frozen = network.smallest == 0 or (halves.mean(0).var(0) > 10 * change.var(0) + 1e-3).any()
        unmixed = drifting or (frozen and worth < chains / 4)
    else:
        unmixed = (
            np.abs(answer - exact) > 0.01 + _DRIFT * halves.mean(0).std(0) / chains**0.5
        ).any()
    if unmixed:
        warnings.warn(
            "the chains have not mixed, as the evidence is unlikely and the tables are sharp; "
            'use method="exact", or more chains and steps',
            MixingWarning,
            stacklevel=3,
        )
    return answer


def _start(
    network: Network,
    evidence: Evidence,
    observed: list[Table],
    chains: int,
    rng: np.random.Generator,
) -> tuple[States, float]:
    """States drawn by likelihood weighting, and how many independent ones they are worth."""
    pool = ancestral(network, evidence, _CANDIDATES * chains, rng)
    log_weights = log_prob(observed, pool)
    if log_weights.max() == -np.inf:
        raise ValueError(
            f"none of {len(log_weights):,} draws fits the evidence: it is impossible, or too "
            'unlikely for sampling; use method="exact"'
        )
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    chosen = rng.choice(len(weights), chains, p=weights)
    return {variable: states[chosen] for variable, states in pool.items()}, 1 / (weights @ weights)


def blankets(network: Network, evidence: Evidence) -> dict[int, list[Table]]:
    """For each free variable, the log tables that hold it, with its axis last and not in scope."""
    found: dict[int, list[Table]] = {v: [] for v in network.tables if v not in evidence}
    for table in network.tables.values():
        scope, values = table.given(evidence)
        with np.errstate(divide="ignore"):
            logs = np.log(values)
        for axis, variable in enumerate(scope):
            others = scope[:axis] + scope[axis + 1 :]
            found[variable].append(Table(others, np.moveaxis(logs, axis, -1)))
    return found


def _choose(odds: NDArray[np.float64], count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    edges = odds.cumsum(-1)
    return (edges <= rng.random((count, 1)) * edges[..., -1:]).sum(-1)
