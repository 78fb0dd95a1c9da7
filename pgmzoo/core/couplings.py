"""Users' edges and weight matrices, checked and put in order."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from pgmzoo.core.checks import check_count
from pgmzoo.core.rows import Data, as_matrix

MOST_UNITS, MOST_EDGES = 2**22, 2**25
_ASYMMETRY = 1e-5  # Against the largest weight; less than this is rounding.


class Couplings(NamedTuple):
    """A symmetric matrix as its entries above the diagonal."""

    units: int
    pairs: NDArray[np.int64]
    weights: NDArray[np.float64]


def all_pairs(units: int) -> NDArray[np.int64]:
    check_count("the number of edges", units * (units - 1) // 2, 0, MOST_EDGES)
    return np.stack(np.triu_indices(units, 1), axis=1)


def read_pairs(edges: Data, units: int) -> NDArray[np.int64]:
    """Index pairs, shape (edges, 2), each with its lower unit first."""
    if not hasattr(edges, "shape"):
        edges = list(edges)  # Sets and the edge views of graph libraries.
    pairs = np.asarray(edges.cpu() if isinstance(edges, Tensor) else edges)
    if pairs.size == 0:
        return np.zeros((0, 2), np.int64)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise ValueError(f"edges must be index pairs of shape (edges, 2), not {pairs.shape}")
    if pairs.dtype.kind not in "iuf" or (pairs.dtype.kind == "f" and (pairs % 1 != 0).any()):
        raise ValueError("edges must hold the units' indices, which are whole numbers")
    check_count("the number of edges", len(pairs), most=MOST_EDGES)
    if (outside := (pairs < 0) | (pairs >= units)).any():
        raise ValueError(
            f"edges names unit {pairs[outside][0]:.0f}, but the units run from 0 to {units - 1}"
        )
    first, second = pairs.astype(np.int64).T
    if (loops := first == second).any():
        raise ValueError(f"edges has a self-connection at unit {first[loops][0]}; use its bias")
    return np.stack([np.minimum(first, second), np.maximum(first, second)], axis=1)


def read_couplings(weight: Data, name: str = "weight") -> Couplings:
    """A dense or sparse symmetric matrix with a zero diagonal. Its zeros are no edges."""
    from scipy import sparse

    matrix = _sparse(weight, name)
    if not np.isfinite(matrix.data).all():
        raise ValueError(f"{name} has a missing or infinite value")
    if len(loops := matrix.diagonal().nonzero()[0]):
        raise ValueError(
            f"{name} has a self-connection at unit {loops[0]}; its diagonal must be zero, as a "
            "unit's own term belongs to its bias"
        )
    uneven = abs(matrix - matrix.T).tocoo()
    if uneven.nnz and uneven.data.max() > _ASYMMETRY * abs(matrix.data).max():
        i, j = (int(index[uneven.data.argmax()]) for index in uneven.coords)
        raise ValueError(
            f"{name} is not symmetric: [{i}, {j}] is {matrix[i, j]:g} and [{j}, {i}] is "
            f"{matrix[j, i]:g}; if it holds each edge once, add its transpose"
        )
    upper = sparse.triu((matrix + matrix.T) / 2, 1).tocoo()
    return Couplings(matrix.shape[0], np.stack(upper.coords, axis=1).astype(np.int64), upper.data)


def _sparse(weight: Data, name: str) -> Any:
    from scipy import sparse

    weight = as_matrix(weight, name, precise=True)
    if weight.ndim != 2 or weight.shape[0] != weight.shape[1]:
        raise ValueError(f"{name} must be a square matrix, not of shape {weight.shape}")
    check_count("the number of units", weight.shape[0], most=MOST_UNITS)
    return sparse.csr_array(weight, dtype=np.float64)
