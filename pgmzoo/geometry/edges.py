"""Choosing a machine's edges by the confidence of each pair's log odds ratio θ:

    ρ = θ² / Σ_ab (1 / p_ab),

which is θ² times its Fisher information. It measures marginal dependence, so it also ranks highly
pairs that are joined only through other variables.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgmzoo.core.checks import check_count, check_number
from pgmzoo.core.couplings import all_pairs
from pgmzoo.core.randomness import draw_key, make_generator, permutation
from pgmzoo.core.rows import Data, as_tensor, chunks
from pgmzoo.geometry.coordinates import Floats, read_bits

Pairs = NDArray[np.int64]
SHARES = (0.0, 0.05, 0.1, 0.2, 0.4, 0.7, 1.0)


def edge_confidence(data: Data) -> Floats:
    """ρ for every pair of columns of 0/1 or ±1 rows, shape (columns, columns).

    A table with an empty cell has no finite θ. It counts as the most confident table on the line
    between it and independence, so a copied column ranks first and a constant one gets 0.
    """
    rows = read_bits(data)
    pairs, confidence = _rank(rows)
    matrix = np.zeros((rows.shape[1],) * 2)
    matrix[tuple(pairs.T)] = confidence
    return matrix + matrix.T


def select_edges(data: Data, *, share: float | None = None, alpha: float | None = None) -> Pairs:
    """Pairs of columns, shape (edges, 2), the most confident first.

    Args:
        share: Keep this share of all pairs.
        alpha: Keep those whose rows × ρ passes a χ² test of independence at this level: 0.05 if
            there is no `share`.
    """
    from scipy.special import chdtri

    if share is not None and alpha is not None:
        raise ValueError("give either share or alpha, not both")
    rows = read_bits(data)
    pairs, confidence = _rank(rows)
    if share is not None:
        return pairs[: round(_checked_share(share) * len(pairs))]
    alpha = 0.05 if alpha is None else check_number("alpha", alpha, below=1)
    return pairs[len(rows) * confidence > chdtri(1, alpha)]


def cross_validate_edges(
    data: Data,
    fit: Callable[[Pairs, Any], Any],
    shares: Sequence[float] = SHARES,
    folds: int = 5,
    seed: int | None = None,
) -> dict[float, float]:
    """Each share's held-out log-likelihood, with the edges selected anew in every fold.

    `fit(edges, rows)` returns a model with these edges, fitted to these rows.
    """
    count, rows, generator = len(read_bits(data)), as_tensor(data, "data"), make_generator(seed)
    scores = dict.fromkeys(map(_checked_share, shares), 0.0)
    check_count("the number of shares", len(scores))
    fold_of = permutation(count, generator) % check_count("folds", folds, 2, count)
    for fold in range(folds):
        train, held, key = rows[fold_of != fold], rows[fold_of == fold], draw_key(generator)
        ranked = select_edges(train, share=1)
        for share in scores:
            model = fit(ranked[: round(share * len(ranked))], train)
            scores[share] += model.log_likelihood(held, seed=key).value * len(held) / count
    return scores


def _checked_share(share: float) -> float:
    if check_number("share", share, zero=True) > 1:
        raise ValueError(f"share must be from 0 to 1, not {share!r}")
    return float(share)


def _rank(rows: Any) -> tuple[Pairs, Floats]:
    pairs, count = all_pairs(rows.shape[1]), len(rows)
    # Counts within a part are exact in float32.
    both = sum((part.T @ part).double() for part in chunks(rows, 0, 2**23)).numpy()  # type: ignore[union-attr]
    a, b, ab = both.diagonal()[pairs[:, 0]], both.diagonal()[pairs[:, 1]], both[tuple(pairs.T)]
    tables = np.stack([ab, a - ab, b - ab, count - a - b + ab]) / count
    apart = (
        np.stack([a * b, a * (count - b), (count - a) * b, (count - a) * (count - b)]) / count**2
    )
    whole, confidence = tables.all(0), np.zeros(len(pairs))
    confidence[whole] = _rho(tables[:, whole])
    gaps = ~whole & apart.all(0)
    near, far = apart[:, gaps], tables[:, gaps]
    for way in np.linspace(0.5, 0.98, 25):
        confidence[gaps] = np.maximum(confidence[gaps], _rho(near + way * (far - near)))
    order = np.argsort(-confidence, kind="stable")
    return pairs[order], confidence[order]


def _rho(tables: Floats) -> Floats:
    return np.log(tables[0] * tables[3] / (tables[1] * tables[2])) ** 2 / (1 / tables).sum(0)
