"""Weights that are a list of edges, in place of a full matrix."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from pgmzoo.core.products import product

Result = TypeVar("Result")
_DENSE = 1 / 32  # The share of pairs from which a full matrix is quicker than a list.
_SMALL = 2**14  # Entries of a matrix that is always quicker.
_AT_A_TIME = 2**22  # Rows × edges.


@dataclass(frozen=True, eq=False)
class Graph:
    """Edge e joins unit `first[e]` of one layer to unit `second[e]` of another, or of the same.

    The two lists stay on the CPU, and no pair stands in them twice.
    """

    first: Tensor
    second: Tensor
    shape: tuple[int, int]
    _known: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.first)

    @property
    def dense(self) -> bool:
        entries = self.shape[0] * self.shape[1]
        return entries <= _SMALL or len(self) >= _DENSE * entries

    def remember(self, key: Hashable, find: Callable[[], Result]) -> Result:
        """Find once what depends on the edges alone."""
        if key not in self._known:
            self._known[key] = find()
        return self._known[key]

    def on(self, device: torch.device) -> Graph:
        """The same graph with its lists on a device, to which they are copied only once."""
        if device == self.first.device:
            return self
        return self.remember(
            device, lambda: Graph(self.first.to(device), self.second.to(device), self.shape)
        )

    @cached_property
    def places(self) -> Tensor:
        """Where each edge stands in the flattened matrix."""
        return self.first * self.shape[1] + self.second

    @cached_property
    def adjacency(self) -> Any:
        """Within one layer: a symmetric CSR matrix that holds each edge's number, from 1."""
        from scipy.sparse import csr_array

        numbers = torch.arange(1, len(self) + 1, dtype=torch.int32).numpy()
        half = csr_array((numbers, (self.first.numpy(), self.second.numpy())), self.shape)
        return (half + half.T).tocsr()

    @cached_property
    def colours(self) -> list[Tensor]:
        """Within one layer: its units in groups that have no edges inside."""
        from pgmzoo.kernels.colouring import colour_greedily

        lists = self.adjacency.indptr.astype(int), self.adjacency.indices.astype(int)
        colours = torch.from_numpy(colour_greedily(*lists))
        return list(colours.argsort(stable=True).split(colours.bincount().tolist()))

    def products(self, left: Tensor, right: Tensor) -> Tensor:
        """Each edge's entry of `left.T @ right`."""
        if self.dense:
            return product(left.T, right).flatten().index_select(0, self.on(left.device).places)
        near = self.on(left.device)
        ends = _in_parts(len(left), near.first, near.second)
        left, right = left.T.contiguous(), right.T.contiguous()
        return torch.cat([(left[first] * right[second]).sum(1) for first, second in ends])


@dataclass(frozen=True)
class Edges:
    """The matrix that has `weights` on a graph's edges, and is zero elsewhere."""

    graph: Graph
    weights: Tensor
    transposed: bool = False

    @property
    def T(self) -> Edges:
        return replace(self, transposed=not self.transposed)

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.graph.shape
        return (columns, rows) if self.transposed else (rows, columns)

    def to_dense(self) -> Tensor:
        rows, columns = self.graph.shape
        places = self.graph.on(self.weights.device).places
        matrix = self.weights.new_zeros(rows * columns).index_copy_(0, places, self.weights)
        return matrix.view(rows, columns).T if self.transposed else matrix.view(rows, columns)

    def drives_by_colour(self, values: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Within one layer: each colour's units, and their input from `values` as they then are."""
        colours = self.graph.remember(
            ("colours", values.device), lambda: [c.to(values.device) for c in self.graph.colours]
        )
        if self.graph.dense:
            half = self.to_dense()
            whole = half + half.T
            return ((units, values @ whole[units].T) for units in colours)
        return ((c, (times(values, self) + times(values, self.T))[..., c]) for c in colours)

    def __rmatmul__(self, left: Tensor) -> Tensor:
        if self.graph.dense:
            return product(left, self.to_dense())
        columns = left.reshape(-1, self.shape[0]).T.contiguous()
        total = columns.new_zeros(self.shape[1], columns.shape[1])
        near = self.graph.on(left.device)
        ends = [near.first, near.second][:: -1 if self.transposed else 1]
        for weights, source, target in _in_parts(total.shape[1], self.weights, *ends):
            total.index_add_(0, target, weights.unsqueeze(1) * columns[source])
        return total.T.reshape(*left.shape[:-1], self.shape[1])


Matrix = Tensor | Edges


def times(left: Tensor, matrix: Matrix, plus: Tensor | None = None) -> Tensor:
    """`left @ matrix + plus`."""
    if isinstance(matrix, Tensor):
        return product(left, matrix, plus)
    return matrix.__rmatmul__(left) if plus is None else plus + matrix.__rmatmul__(left)


def _in_parts(rows: int, *lists: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Few enough edges at a time to bound the memory."""
    size = max(1, _AT_A_TIME // max(rows, 1))
    return zip(*(each.split(size) for each in lists), strict=True)
