"""Exact inference on a thin graph of bits, by summing out one unit at a time.

When unit v's turn comes, all that involves it is a table over v and its remaining neighbours, and

    log Σ_v exp(table) = table(v = 0) + softplus(table(v = 1) − table(v = 0)).

The difference is v's field given those neighbours, so units can be drawn in the opposite order.
Marginals are the gradient of log Z.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import softplus

from pgmzoo.core.energy import Energy, State
from pgmzoo.core.graphs import Graph
from pgmzoo.core.pairwise import Pairwise, as_bits, is_pairwise, whole_graph
from pgmzoo.core.units import Bernoulli
from pgmzoo.inference.orders import Around, eliminate

MOST_ENTRIES = 2**28  # Of all tables together.
_PIN = 1e5
_OVERHEAD = 2**13  # What a unit costs apart from its table, in entries.
_MOST_FOR_FILL = 2000  # Units; beyond this, counting each one's missing links takes too long.


class Step(NamedTuple):
    unit: int
    scope: list[int]  # Its remaining neighbours, the last to go first.


class Plan(NamedTuple):
    entries: float
    steps: list[Step]


def entries(energy: Energy) -> float:
    """The size of all tables for one row: infinite if it is past the limit."""
    return _plan(whole_graph(energy)).entries if is_pairwise(energy) else math.inf


def work(energy: Energy) -> float:
    return entries(energy) + _OVERHEAD * energy.size(energy.units)


def log_partition(energy: Energy) -> Tensor:
    """log Z, for each row if the biases have rows."""
    model = _pinned_bits(energy)
    return model.offset + sum(constant for _, _, constant in _sum_out(model))


@torch.enable_grad()
def means(energy: Energy) -> State:
    rows = () if (known := energy.pins(energy.units)) is None else known.shape[:-1]
    biases = {
        layer: (bias.detach().double() + bias.new_zeros(*rows, 1)).requires_grad_()
        for layer, bias in energy.biases.items()
    }
    log_z = log_partition(replace(energy.detached(), biases=biases)).sum()
    found = torch.autograd.grad(log_z, list(biases.values()), materialize_grads=True)
    return dict(zip(biases, found, strict=True))


def sample(energy: Energy, count: int, generator: Generator) -> State:
    """Independent draws of shape (count, ..., units), where the biases have shape (..., units)."""
    model = _pinned_bits(energy)
    shape, device = model.bias.shape[:-1], model.bias.device
    rows = torch.arange(shape.numel(), device=device)
    bits = model.bias.new_zeros(model.bias.shape[-1], count, len(rows))
    for (unit, scope), field, _ in reversed(list(_sum_out(model))):
        places = 2.0 ** torch.arange(len(scope), device=device).flip(0).double()
        codes = torch.tensordot(places, bits[scope], dims=1).long()
        bits[unit] = Bernoulli().sample(field.reshape(len(rows), -1)[rows, codes], generator)
    values = model.values(bits.permute(1, 2, 0).to(energy.parameters[0]))
    return energy.split(values.reshape(count, *shape, -1), list(energy.units))


def _pinned_bits(energy: Energy) -> Pairwise:
    """A known unit gets a bias that nothing can outweigh, and the offset takes it back."""
    model = as_bits(energy.double())
    if (known := energy.pins(energy.units)) is None:
        return model
    pull = known.double().sub(0.5).sign().nan_to_num() * _PIN
    return model._replace(bias=model.bias + pull, offset=model.offset - pull.relu().sum(-1))


def _sum_out(model: Pairwise) -> Iterator[tuple[Step, Tensor, Tensor | float]]:
    """For each unit: its field given its scope, and any part of log Z that is now complete."""
    rows, adjacency = model.bias.shape[:-1], model.graph.adjacency
    biases, weights = model.bias.unbind(-1), model.weights.unbind()
    waiting: dict[int, list[tuple[list[int], Tensor]]] = {}
    bit = torch.arange(2).to(model.bias)
    for unit, scope in _plan(model.graph).steps:

        def spread(table: Tensor, own: list[int], scope: list[int] = scope) -> Tensor:
            lead = table.shape[: table.ndim - len(own)]
            return table.reshape((*lead, *(2 if v in own else 1 for v in scope)))

        span = slice(*adjacency.indptr[unit : unit + 2])
        edges = zip(adjacency.indices[span].tolist(), adjacency.data[span].tolist(), strict=True)
        fields = [spread(bit * weights[edge - 1], [v]) for v, edge in edges if v in scope]
        fields.append(spread(biases[unit], []))
        rest = []
        for own, table in waiting.pop(unit, []):
            off, on = (spread(half, own) for half in table.unbind(-1))
            fields.append(on - off)
            rest.append(off)
        field = _total(fields).expand((*rows, *[2] * len(scope)))
        message = _total([softplus(field, threshold=40), *rest])
        if scope:
            waiting.setdefault(scope[-1], []).append((scope[:-1], message))
        yield Step(unit, scope), field, 0.0 if scope else message


def _total(tables: list[Tensor]) -> Tensor:
    """The small ones first, so that few sums have the full size."""
    first, *others = sorted(tables, key=Tensor.numel)
    return sum(others, first)


def _plan(graph: Graph) -> Plan:
    return graph.remember("elimination", partial(_best_plan, graph))


def _best_plan(graph: Graph) -> Plan:
    """The cheapest of three orders. A sweep across the graph suits lattices, greed the rest."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    units, best = graph.shape[0], Plan(math.inf, [])
    # A graph of width w has fewer than w edges for each unit.
    if units * _OVERHEAD > MOST_ENTRIES or len(graph) > units * math.log2(MOST_ENTRIES):
        return best
    ranks = np.argsort(reverse_cuthill_mckee(graph.adjacency, symmetric_mode=True)).tolist()
    costs: list[Callable[[Around, int], float]] = [
        lambda _, v: ranks[v],
        lambda around, v: len(around[v]),
        lambda around, v: sum(len(around[v] - around[other]) for other in around[v]),
    ]
    for cost in costs[: 3 if units <= _MOST_FOR_FILL else 2]:
        best = _plan_by(graph, cost, min(best.entries, MOST_ENTRIES)) or best
    return best


def _plan_by(graph: Graph, cost: Callable[[Around, int], float], most: float) -> Plan | None:
    lists = np.split(graph.adjacency.indices, graph.adjacency.indptr[1:-1])
    around = {unit: {unit, *others.tolist()} for unit, others in enumerate(lists)}
    scopes, total = {}, 0
    for unit, scope in eliminate(around, partial(cost, around)):
        scopes[unit], total = scope, total + 2 ** len(scope)
        if total > most:
            return None
    turn = {unit: -place for place, unit in enumerate(scopes)}
    return Plan(total, [Step(v, sorted(s, key=turn.__getitem__)) for v, s in scopes.items()])
