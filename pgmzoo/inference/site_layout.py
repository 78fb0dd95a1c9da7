"""An energy with listed edges as the single-site kernel sees it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pgmzoo.core.graphs import Edges, Graph
from pgmzoo.core.pairwise import Pairwise

_DENSE = 1 / 16  # The share of all pairs from which whole rows are quicker than lists.


class Layout(NamedTuple):
    """The units in the order of their colours, which keeps neighbours out of each other's word."""

    order: Tensor
    graph: Graph  # The same edges, between the units' places in that order.
    crowded: Any


def layout(graph: Graph) -> Layout:
    return graph.remember("layout", partial(_lay_out, graph))


def wiring(model: Pairwise) -> Any:
    from pgmzoo.kernels.site_sweeps import list_wiring, matrix_wiring

    _, graph, crowded = layout(model.graph)
    if 2 * len(graph) >= _DENSE * graph.shape[0] * max(graph.shape[0], 256):
        half = Edges(graph, model.weights).to_dense()
        return matrix_wiring((half + half.T).numpy())
    lists = graph.adjacency
    return list_wiring(lists.indptr, lists.indices, model.weights.numpy()[lists.data - 1], crowded)


def _lay_out(graph: Graph) -> Layout:
    from pgmzoo.kernels.bits import pack_bits
    from pgmzoo.kernels.lanes import WIDTH

    order = torch.cat(graph.colours)
    places = order.argsort()
    first, second = places[graph.first], places[graph.second]
    crowded = np.zeros((1, len(order)), np.float32)
    crowded[0, first.minimum(second)[first // WIDTH == second // WIDTH].numpy()] = 1
    return Layout(order, Graph(first, second, graph.shape), pack_bits(crowded)[0])
