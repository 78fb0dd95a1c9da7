"""Gibbs sweeps over the hidden units of a sigmoid belief net (Neal 1992), in float64.

Flipping unit j by d = ±1 changes log p(x, h) by

    d × (field_j + Σ_i child_i W_ji) − Σ_i log(off_i + on_i × exp(d W_ji)),

where on_i and off_i are child i's present probabilities. The last sum is explaining away: what a
child gains from j depends on what its other parents already give it. If the top two
layers are an RBM, the top one's prior is complementary: it cancels that sum for its own units.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from pgmzoo.kernels.compiler import Array, as_int, inner, parallel, use_threads
from pgmzoo.kernels.philox import fill_random

_REFRESH = 64  # Sweeps after which fields are summed anew.
_LARGEST_LOG = 700.0


class Net(NamedTuple):
    """All layers' units in one vector, the visible ones first, and all weights in another."""

    edges: Array  # (layers + 1,): where each layer begins
    rows: Array  # (units,): where each unit's weights to its children begin
    biases: Array
    weights: Array
    factors: Array  # (2, weights): exp(W) and exp(−W)
    run: int  # How many factors may be multiplied before a logarithm is due.
    undirected: int  # The first unit of an RBM on top; without one, the number of units.


def make_net(weights: list[Array], biases: list[Array], complementary: bool) -> Net:
    """`weights[l]` is (units of layer l + 1, units of layer l)."""
    sizes = [len(bias) for bias in biases]
    children = np.repeat([0, *sizes[:-1]], sizes)
    flat = np.concatenate([weight.ravel() for weight in weights], dtype=np.float64)
    run = max(1, int(_LARGEST_LOG / max(np.abs(flat).max(), 0.1)))
    factors = np.exp(np.clip([flat, -flat], -_LARGEST_LOG, _LARGEST_LOG))
    edges, rows = np.cumsum([0, *sizes]), children.cumsum() - children
    undirected = int(edges[-3 if complementary else -1])
    return Net(
        edges, rows, np.concatenate(biases, dtype=np.float64), flat, factors, run, undirected
    )


@inner
def _add_row(net: Net, unit: int, sign: float, fields: Array) -> None:
    weights = net.weights[net.rows[unit] :]
    for child in range(len(fields)):
        fields[child] += sign * weights[child]


@inner
def _log_joint(net: Net, state: Array, fields: Array) -> float:
    """log p of a state; `fields` is filled on the way."""
    for unit in range(len(state)):
        fields[unit] = net.biases[unit]
    for layer in range(1, len(net.edges) - 1):
        for unit in range(net.edges[layer], net.edges[layer + 1]):
            if state[unit]:
                _add_row(net, unit, 1.0, fields[net.edges[layer - 1] : net.edges[layer]])
    total = 0.0
    for unit in range(len(state)):
        field = fields[unit]
        total += state[unit] * field
        if unit < net.undirected:
            total -= max(field, 0.0) + np.log1p(np.exp(-abs(field)))
    return total


@inner
def _explained(net: Net, factors: Array, on: Array, off: Array) -> float:
    total = 0.0
    for first in range(0, len(on), net.run):
        product = 1.0
        for offset in range(min(net.run, len(on) - first)):
            child = np.uint64(first + offset)
            product *= off[child] + on[child] * factors[child]
        total += np.log(product)
    return total


@inner
def _sweep_layer(
    net: Net,
    layer: int,
    state: Array,
    fields: Array,
    pulls: Array,
    start: Array,
    beta: float,
    noise: Array,
) -> float:
    """Redraw a layer's units in turn; returns the change in log p − start · h."""
    below = fields[net.edges[layer - 1] : net.edges[layer]]
    directed = len(below) if net.edges[layer - 1] < net.undirected else 0
    on, off = np.empty(directed), np.empty(directed)
    for child in range(directed):
        odds = np.exp(min(max(below[child], -_LARGEST_LOG), _LARGEST_LOG))
        on[child], off[child] = odds / (1 + odds), 1 / (1 + odds)
    change = 0.0
    for unit in range(net.edges[layer], net.edges[layer + 1]):
        hidden, sign = unit - net.edges[1], 1.0 - 2.0 * state[unit]
        factors = net.factors[state[unit], net.rows[unit] :]
        gain = sign * (fields[unit] + pulls[unit] - start[hidden]) - _explained(
            net, factors, on, off
        )
        uniform = (noise[hidden] >> np.uint64(11)) * 2.0**-53
        if uniform * (1 + np.exp(-sign * start[hidden] - beta * gain)) < 1:
            state[unit] = 1 - state[unit]
            change += gain
            _add_row(net, unit, sign, below)
            for child in range(directed):
                scale = 1 / (off[child] + on[child] * factors[child])
                on[child], off[child] = on[child] * factors[child] * scale, off[child] * scale
    return change


@inner
def _run_chain(
    net: Net, state: Array, start: Array, betas: Array, key: int, chain: int, clock: int
) -> float:
    fields, pulls = np.empty(len(state)), np.empty(len(state))
    pairs = np.empty((2, (len(start) + 1) // 2), np.uint64)
    score = log_weight = 0.0
    for step in range(len(betas) - 1):
        if step % _REFRESH == 0:
            score = _log_joint(net, state, fields)
            for hidden in range(len(start)):
                score -= start[hidden] * state[net.edges[1] + hidden]
        log_weight += (betas[step + 1] - betas[step]) * score
        fill_random(pairs, key, as_int(0), chain, clock + step)
        for layer in range(1, len(net.edges) - 1):
            if layer > 1 or step == 0:  # The visible layer's pull never changes.
                children = state[net.edges[layer - 1] : net.edges[layer]]
                for unit in range(net.edges[layer], net.edges[layer + 1]):
                    weights, pull = net.weights[net.rows[unit] :], 0.0
                    for child in range(len(children)):
                        pull += children[child] * weights[child]
                    pulls[unit] = pull
            beta, noise = betas[step + 1], pairs.ravel()
            score += _sweep_layer(net, layer, state, fields, pulls, start, beta, noise)
    return log_weight


@parallel
def _run(
    net: Any, states: Array, starts: Array, betas: Array, key: int, clock: int, totals: Array
) -> None:
    for index in prange(len(states)):
        chain = as_int(index)
        start = starts[chain % len(starts)]
        totals[chain] = _run_chain(Net(*net), states[chain], start, betas, key, chain, clock)


def run_posterior_sweeps(
    net: Net, states: Array, starts: Array, betas: Array, key: int, clock: int
) -> Array:
    """Move uint8 `states` (chains, units) along exp((1 − β) start · h) p(x, h)^β, in place.

    Chain n uses row n modulo their number of `starts` (rows, hidden units). Returns the chains' AIS
    log-weights.
    """
    totals = np.empty(len(states))
    use_threads()
    _run(tuple(net), states, starts, betas, key, clock, totals)
    return totals
