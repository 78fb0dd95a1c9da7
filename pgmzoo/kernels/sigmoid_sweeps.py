"""Gibbs sweeps over the hidden units of a sigmoid belief net (Neal 1992), in float64.

Flipping unit j by d = ±1 changes log p(x, h) by

    d × (field_j + Σ_i child_i W_ji) − Σ_i log(off_i + on_i × exp(d W_ji)),

where on_i and off_i are child i's present probabilities. The last sum is explaining away: what a
child gains from j depends on what its other parents already give it. If the top two
layers are an RBM, the top one's prior is complementary: it cancels that sum for its own units.

Visible children of other kinds have their own normalizers in its place, and missing ones none.
"""

from typing import Any, NamedTuple

import numpy as np

from pgmzoo.kernels.compiler import Array, as_int, inner
from pgmzoo.kernels.philox import fill_random
from pgmzoo.kernels.threads import parallel, spread, threads_for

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
    bits: int  # The visible units are this many bits,
    reals: int  # then Gaussian ones up to here,
    groups: Array  # and then softmax groups: (groups, 2), where each begins and ends.


class Row(NamedTuple):
    values: Array  # (visible units,): zero where missing
    counts: Array  # 1 where known and 0 where missing; for a group, its total at its first unit


def make_net(
    weights: list[Array], biases: list[Array], complementary: bool, visible: tuple[int, int, Array]
) -> Net:
    """`weights[l]` is (units of layer l + 1, units of layer l)."""
    sizes = [len(bias) for bias in biases]
    children = np.repeat([0, *sizes[:-1]], sizes)
    flat = np.concatenate([weight.ravel() for weight in weights], dtype=np.float64)
    run = max(1, int(_LARGEST_LOG / max(np.abs(flat).max(), 0.1)))
    factors = np.exp(np.clip([flat, -flat], -_LARGEST_LOG, _LARGEST_LOG))
    edges, rows = np.cumsum([0, *sizes]), children.cumsum() - children
    undirected = int(edges[-3 if complementary else -1])
    return Net(
        edges,
        rows,
        np.concatenate(biases, dtype=np.float64),
        flat,
        factors,
        run,
        undirected,
        *visible,
    )


@inner
def _add_row(net: Net, unit: int, sign: float, fields: Array) -> None:
    weights = net.weights[net.rows[unit] :]
    for child in range(len(fields)):
        fields[child] += sign * weights[child]


@inner
def _log_joint(net: Net, row: Row, state: Array, fields: Array) -> float:
    """log p of a state; `fields` is filled on the way."""
    for unit in range(len(state)):
        fields[unit] = net.biases[unit]
    for layer in range(1, len(net.edges) - 1):
        for unit in range(net.edges[layer], net.edges[layer + 1]):
            if state[unit]:
                _add_row(net, unit, 1.0, fields[net.edges[layer - 1] : net.edges[layer]])
    total = 0.0
    for unit in range(len(state)):
        field, visible = fields[unit], unit < net.edges[1]
        total += (row.values[unit] if visible else state[unit]) * field
        count = row.counts[unit] if visible else 1.0
        if net.bits <= unit < net.reals:
            total -= count * (field * field + np.log(2 * np.pi)) / 2
        elif unit < net.undirected and (unit < net.bits or not visible):
            total -= count * (max(field, 0.0) + np.log1p(np.exp(-abs(field))))
    shares = np.empty(net.edges[1])
    for group in range(len(net.groups)):
        first, end = net.groups[group, 0], net.groups[group, 1]
        total -= row.counts[first] * _softmax(fields[first:end], shares[first:end])
    return total


@inner
def _softmax(fields: Array, shares: Array) -> float:
    """Fill `shares`, and return the log-normalizer."""
    peak, total = fields.max(), 0.0
    for unit in range(len(fields)):
        shares[unit] = np.exp(max(fields[unit] - peak, -_LARGEST_LOG))
        total += shares[unit]
    for unit in range(len(fields)):
        shares[unit] /= total
    return peak + np.log(total)


@inner
def _explained_by_others(
    net: Net, row: Row, unit: int, sign: float, fields: Array, shares: Array, sums: Array
) -> float:
    """What a flip adds to the normalizers of visible units that are not bits; `sums` is filled."""
    weights, factors = net.weights[net.rows[unit] :], net.factors[int(sign < 0), net.rows[unit] :]
    total = 0.0
    for child in range(np.uint64(net.bits), np.uint64(net.reals)):
        total += row.counts[child] * weights[child] * (sign * fields[child] + weights[child] / 2)
    for group in range(len(net.groups)):
        together = 0.0
        for child in range(np.uint64(net.groups[group, 0]), np.uint64(net.groups[group, 1])):
            together += shares[child] * factors[child]
        sums[group] = together
        total += row.counts[net.groups[group, 0]] * np.log(together)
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
    row: Row,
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
    others, groups = layer == 1 and net.bits < directed, len(net.groups) * (layer == 1)
    directed = net.bits if others else directed
    on, off, shares, sums = (
        np.empty(directed),
        np.empty(directed),
        np.empty(len(below)),
        np.empty(groups),
    )
    for group in range(groups):
        first, end = net.groups[group, 0], net.groups[group, 1]
        _softmax(below[first:end], shares[first:end])
    for child in range(directed):
        odds = np.exp(min(max(below[child], -_LARGEST_LOG), _LARGEST_LOG))
        odds *= row.counts[child] if layer == 1 else 1.0  # A missing child never changes.
        on[child], off[child] = odds / (1 + odds), 1 / (1 + odds)
    change = 0.0
    for unit in range(net.edges[layer], net.edges[layer + 1]):
        hidden, sign = unit - net.edges[1], 1.0 - 2.0 * state[unit]
        factors = net.factors[state[unit], net.rows[unit] :]
        gain = sign * (fields[unit] + pulls[unit] - start[hidden]) - _explained(
            net, factors, on, off
        )
        if others:
            gain -= _explained_by_others(net, row, unit, sign, below, shares, sums)
        uniform = (noise[hidden] >> np.uint64(11)) * 2.0**-53
        if uniform * (1 + np.exp(-sign * start[hidden] - beta * gain)) < 1:
            state[unit] = 1 - state[unit]
            change += gain
            _add_row(net, unit, sign, below)
            for child in range(directed):
                scale = 1 / (off[child] + on[child] * factors[child])
                on[child], off[child] = on[child] * factors[child] * scale, off[child] * scale
            for group in range(groups):
                for child in range(
                    np.uint64(net.groups[group, 0]), np.uint64(net.groups[group, 1])
                ):
                    shares[child] *= factors[child] / sums[group]
    return change


@inner
def _run_chain(
    net: Net, row: Row, state: Array, start: Array, betas: Array, key: int, chain: int, clock: int
) -> float:
    fields, pulls = np.empty(len(state)), np.empty(len(state))
    pairs = np.empty((2, (len(start) + 1) // 2), np.uint64)
    score = log_weight = 0.0
    for step in range(len(betas) - 1):
        if step % _REFRESH == 0:
            score = _log_joint(net, row, state, fields)
            for hidden in range(len(start)):
                score -= start[hidden] * state[net.edges[1] + hidden]
        log_weight += (betas[step + 1] - betas[step]) * score
        fill_random(pairs, key, as_int(0), chain, clock + step)
        for layer in range(1, len(net.edges) - 1):
            if layer > 1 or step == 0:  # The visible layer's pull never changes.
                children = state[net.edges[layer - 1] : net.edges[layer]]
                for unit in range(net.edges[layer], net.edges[layer + 1]):
                    weights, pull = net.weights[net.rows[unit] :], 0.0
                    for child in range(len(children) if layer > 1 else 0):
                        pull += children[child] * weights[child]
                    for child in range(0 if layer > 1 else len(children)):
                        pull += row.values[child] * weights[child]
                    pulls[unit] = pull
            beta, noise = betas[step + 1], pairs.ravel()
            score += _sweep_layer(net, row, layer, state, fields, pulls, start, beta, noise)
    return log_weight


@inner
def _run_chains(
    chains: range,
    net: Net,
    rows: Array,
    states: Array,
    starts: Array,
    betas: Array,
    key: int,
    clock: int,
    totals: Array,
) -> None:
    for chain in chains:
        start = starts[chain % len(starts)]
        own = rows[chain % len(rows)]
        totals[chain] = _run_chain(
            net, Row(own[0], own[1]), states[chain], start, betas, key, chain, clock
        )


@parallel
def _run(count: int, arguments: tuple[Any, ...], threads: int) -> None:
    spread(_run_chains, range(count), threads, arguments)


def run_posterior_sweeps(
    net: Net, rows: Array, states: Array, starts: Array, betas: Array, key: int, clock: int
) -> Array:
    """Move uint8 `states` (chains, units) along exp((1 − β) start · h) p(x, h)^β, in place.

    Chain n uses row n modulo their number of `starts` (rows, hidden units), and of `rows`, each
    a `Row`'s two arrays. The states' visible part is not read. Returns the AIS log-weights.
    """
    totals = np.empty(len(states))
    arguments = net, rows, states, starts, betas, key, clock, totals
    _run(len(states), arguments, threads_for(2**10 * states.size * len(betas)))
    return totals
