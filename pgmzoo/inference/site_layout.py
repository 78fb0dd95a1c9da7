"""A graph as the single-site kernel sees it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pgmzoo.core.graphs import Graph

_DENSE = 1 / 16  # The share of all pairs from which whole rows are quicker than lists.


class Layout(NamedTuple):
    """The units in the order of their colours, which keeps neighbours out of each other's word."""

    order: Tensor
    places: Tensor  # Where each unit stands in that order.
    numbers: Any  # For each weight of the wiring, its edge's number from 1, or 0 if it has none.
    lists: tuple[Any, ...]  # The rest of the wiring, unless that is a matrix.


def layout(graph: Graph) -> Layout:
    return graph.remember("layout", partial(_lay_out, graph))


def wiring(layout: Layout, weights: Any) -> Any:
    """From an array of the edges' weights."""
    from pgmzoo.kernels.compiler import aligned
    from pgmzoo.kernels.site_sweeps import list_wiring, matrix_wiring

    wired = aligned(*layout.numbers.shape)
    np.concatenate([[np.float32(0)], weights]).take(layout.numbers, out=wired, mode="wrap")
    return list_wiring(wired, *layout.lists) if layout.lists else matrix_wiring(wired)


def _lay_out(graph: Graph) -> Layout:
    from pgmzoo.kernels.bits import pack_bits, words_for
    from pgmzoo.kernels.lanes import WIDTH

    order, size = torch.cat(graph.colours), graph.shape[0]
    places = order.argsort()
    first, second = places[graph.first], places[graph.second]
    if 2 * len(graph) >= _DENSE * size * max(size, 256):
        numbers = torch.zeros(size, words_for(size) * WIDTH, dtype=torch.int32)
        numbers[first, second] = numbers[second, first] = torch.arange(1, len(graph) + 1).int()
        return Layout(order, places, numbers.numpy(), ())
    crowded, lists = np.zeros((1, size), np.float32), Graph(first, second, graph.shape).adjacency
    crowded[0, first.minimum(second)[first // WIDTH == second // WIDTH].numpy()] = 1
    return Layout(order, places, lists.data, (lists.indptr, lists.indices, pack_bits(crowded)[0]))
