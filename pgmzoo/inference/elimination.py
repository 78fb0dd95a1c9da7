"""Exact queries of a Bayesian network: variable elimination, with NumPy's tensor contraction."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgmzoo.core.tables import Evidence, ImpossibleEvidenceError, Network, Table
from pgmzoo.inference.orders import eliminate

LIMIT = 2**28  # Entries of the largest product.
_MOST_OPERANDS = 8  # More factors than this could underflow before they are rescaled.


class TooLargeError(ValueError):
    """Elimination would pass its limit."""


def marginal(network: Network, variable: int, evidence: Evidence) -> NDArray[np.float64]:
    """P(variable | evidence)."""
    factors = [table.given(evidence) for table in network.tables.values()]
    if variable in evidence:
        certain = np.eye(network.tables[variable].values.shape[-1])[evidence[variable]]
        factors.append(Table((variable,), certain))
    linked, others = _linked_to(variable, _absorbed(factors))
    if not all(values.all() for _, values in others):
        _contract(others, ())  # They cannot change the answer, but can rule the evidence out.
    result = _contract(linked, (variable,))
    return result / result.sum()


def _linked_to(variable: int, factors: list[Table]) -> tuple[list[Table], list[Table]]:
    """The factors that the evidence does not cut off from a variable, and the others."""
    holders = defaultdict(list)
    for place, (scope, _) in enumerate(factors):
        for v in scope:
            holders[v].append(place)
    linked, waiting = set(), [variable]
    while waiting:
        for place in holders.pop(waiting.pop(), ()):
            linked.add(place)
            waiting += factors[place].scope
    return [factors[n] for n in sorted(linked)], [
        f for n, f in enumerate(factors) if n not in linked
    ]


def _contract(factors: list[Table], kept: tuple[int, ...]) -> NDArray[np.float64]:
    """Sum out one variable after another, always the one with the smallest product."""
    sizes = {v: n for scope, values in factors for v, n in zip(scope, values.shape, strict=True)}
    waiting = dict(enumerate(factors))
    for place, (group, scope, size) in enumerate(_plan(factors, kept, sizes), start=len(factors)):
        waiting[place] = _multiply([waiting.pop(n) for n in group], scope, size)
    return _multiply(list(waiting.values()), kept, 0).values


def _multiply(group: list[Table], kept: tuple[int, ...], size: int) -> Table:
    while len(group) > _MOST_OPERANDS:
        some, group = group[:_MOST_OPERANDS], group[_MOST_OPERANDS:]
        group.append(_multiply(some, tuple({v for scope, _ in some for v in scope}), size))
    labels: dict[int, int] = {}
    operands: list[Any] = []
    for scope, values in group:
        operands += values, [labels.setdefault(v, len(labels)) for v in scope]
    # For a large product, finding an order and calling BLAS repays its cost.
    return _rescaled(kept, np.einsum(*operands, [labels[v] for v in kept], optimize=size > 2**15))


def _rescaled(scope: tuple[int, ...], values: NDArray[np.float64]) -> Table:
    """Only ratios matter, and much evidence would otherwise underflow."""
    peak = values.max()
    if peak == 0:
        raise ImpossibleEvidenceError
    return Table(scope, values / peak)


def _absorbed(factors: list[Table]) -> list[Table]:
    """Without constants. Many factors of one scope are multiplied as logarithms, which is safe."""
    groups: dict[tuple[int, ...], list[NDArray[np.float64]]] = {}
    for scope, values in factors:
        groups.setdefault(scope, []).append(values)
    merged = []
    for scope, group in groups.items():
        if not scope and all(group):
            continue
        if scope and len(group) <= _MOST_OPERANDS:
            merged += [Table(scope, values) for values in group]
            continue
        with np.errstate(divide="ignore"):
            total = np.log(group).sum(0)
        if total.max() == -np.inf:
            raise ImpossibleEvidenceError
        merged.append(Table(scope, np.exp(total - total.max())))
    return merged


def _plan(
    factors: list[Table], kept: tuple[int, ...], sizes: dict[int, int]
) -> list[tuple[set[int], tuple[int, ...], int]]:
    """For each step: the factors to multiply, the scope left, and the product's size.

    Each step's result takes the next free number. All is planned first, to refuse at once.
    """
    holders: dict[int, set[int]] = {v: set() for v in sizes}
    around: dict[int, set[int]] = {v: set() for v in sizes}  # Itself included.
    for place, (scope, _) in enumerate(factors):
        for v in scope:
            holders[v].add(place)
            around[v].update(scope)

    def cost(v: int) -> int:
        return math.prod(map(sizes.__getitem__, around[v]))

    steps: list[tuple[set[int], tuple[int, ...], int]] = []
    for variable, left in eliminate(around, cost, kept):
        size = math.prod(map(sizes.__getitem__, left), start=sizes[variable])
        if size > LIMIT:
            raise TooLargeError(
                f"too large for the exact method: it needs a product of 2^{math.log2(size):.0f} "
                f'entries, past the limit of 2^{math.log2(LIMIT):.0f}; use method="gibbs"'
            )
        group = holders.pop(variable)
        for v in left:
            holders[v] -= group
            holders[v].add(len(factors) + len(steps))
        steps.append((group, tuple(left), size))
    return steps
