"""The Fisher metric, and distances between distributions."""

import numpy as np

from pgmzoo.core.checks import check_choice, check_count
from pgmzoo.core.rows import Data
from pgmzoo.geometry.coordinates import Floats, read_distribution, sum_subsets, sum_supersets
from pgmzoo.geometry.mixed import MOST_SETS, covariance, low_sets, restricted_sets

_SYSTEMS = ["theta", "eta", "p", "mixed", "fractional"]


def fisher(
    p: Data, coordinates: str = "theta", *, order: int | None = None, n_visible: int | None = None
) -> Floats:
    """The Fisher matrix of one observation, with a row for each index from 1 on.

    Args:
        coordinates: "theta", "eta", "p", "mixed" (with `order`) or "fractional" (with `n_visible`).
    """
    if coordinates == "theta":
        return _in_theta(_read(p, ""))
    p = _read(p, "the Fisher matrix")
    if coordinates == "p":
        return np.diag(1 / p[1:]) + 1 / p[0]
    if coordinates == "eta":
        return _in_eta(p)
    return _blocks(p, coordinates, order, n_visible, inverted=True)


def cramer_rao(
    p: Data,
    samples: int = 1,
    coordinates: str = "theta",
    *,
    order: int | None = None,
    n_visible: int | None = None,
) -> Floats:
    """The least covariance of unbiased estimates from `samples` rows: (samples × fisher)⁻¹."""
    samples = check_count("samples", samples)
    p = _read(p, "" if coordinates in ("p", "eta") else "θ")
    if coordinates == "p":
        return (np.diag(p[1:]) - np.outer(p[1:], p[1:])) / samples
    if coordinates in ("theta", "eta"):
        return (_in_eta if coordinates == "theta" else _in_theta)(p) / samples
    return _blocks(p, coordinates, order, n_visible, inverted=False) / samples


def fisher_rao(p: Data, q: Data) -> float:
    """The length of the shortest path from p to q under the Fisher metric: 2 arccos Σ √(p q)."""
    p, q = _pair(p, q)
    # By the chord between √p and √q, which keeps short distances precise.
    return float(4 * np.arcsin(np.linalg.norm(np.sqrt(p) - np.sqrt(q)) / 2))


def kl(p: Data, q: Data) -> float:
    """KL(p ‖ q) in nats: infinite if q is zero where p is not."""
    from scipy.special import rel_entr

    return max(float(rel_entr(*_pair(p, q)).sum()), 0.0)


def _in_theta(p: Floats) -> Floats:
    return covariance(sum_supersets(p), np.arange(1, len(p)))


def _in_eta(p: Floats) -> Floats:
    """(−1)^(|I| + |J|) Σ_{K ⊆ I ∩ J} 1 / p_K, which is the inverse of the matrix in θ."""
    sets = np.arange(1, len(p))
    signs = np.where(np.bitwise_count(sets) % 2, -1, 1)
    return np.outer(signs, signs) * sum_subsets(1 / p)[sets[:, None] & sets]


def _blocks(
    p: Floats, coordinates: str, order: int | None, n_visible: int | None, inverted: bool
) -> Floats:
    """The η part is orthogonal to the θ part, and each has its own system's covariance."""
    check_choice("coordinates", coordinates, _SYSTEMS)
    sets = low_sets(p, order) if coordinates == "mixed" else restricted_sets(p, n_visible)  # type: ignore[arg-type]
    matrix = np.zeros((len(p) - 1,) * 2)
    for chosen, whole in [(sets[1:], _in_theta(p)), (~sets[1:], _in_eta(p))]:
        block = np.ix_(chosen, chosen)
        matrix[block] = np.linalg.inv(whole[block]) if inverted else whole[block]
    return matrix


def _read(p: Data, positive_for: str) -> Floats:
    p = read_distribution(p, positive_for=positive_for)
    check_count("the number of states for a Fisher matrix", len(p), most=MOST_SETS)
    return p


def _pair(p: Data, q: Data) -> tuple[Floats, Floats]:
    p, q = read_distribution(p), read_distribution(q, "q")
    if len(p) != len(q):
        raise ValueError(f"p has {len(p):,} states and q has {len(q):,}")
    return p, q
