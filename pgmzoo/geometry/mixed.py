"""Mixed coordinates, which are η for some sets and θ for the others, and the cuts they define.

Confident Information First keeps the η and sets the θ to zero. That gives the nearest distribution,
in KL(p ‖ ·), that has interactions only on the kept sets.
"""

import numpy as np
from numpy.typing import NDArray

from pgmzoo.core.checks import check_count
from pgmzoo.core.rows import Data
from pgmzoo.geometry.coordinates import (
    Floats,
    count_variables,
    eta_to_p,
    normalised,
    orders,
    p_to_eta,
    p_to_theta,
    read_distribution,
    read_vector,
    sum_subsets,
    sum_supersets,
)

Sets = NDArray[np.bool_]  # For each index, whether its set is chosen.
MOST_SETS = 2**12  # The side of a Fisher matrix.
_MOST_STEPS = 300
_SOLVED, _NEAR = 1e-13, 1e-8  # Errors of η at which to stop, and to accept.


def p_to_mixed(p: Data, order: int) -> Floats:
    """η for sets of up to `order` variables, and θ for larger ones."""
    p = read_distribution(p)
    return _mix(p, low_sets(p, order))


def mixed_to_p(mixed: Data, order: int) -> Floats:
    mixed = read_vector(mixed, "mixed")
    return _solve(mixed, low_sets(mixed, order))


def p_to_fractional(p: Data, n_visible: int) -> Floats:
    """η for single variables and for pairs of a visible and a later one, and θ for the rest."""
    p = read_distribution(p)
    return _mix(p, restricted_sets(p, n_visible))


def fractional_to_p(fractional: Data, n_visible: int) -> Floats:
    fractional = read_vector(fractional, "fractional")
    return _solve(fractional, restricted_sets(fractional, n_visible))


def cut(p: Data, order: int | None = None, *, keep: Data = None) -> Floats:
    """The distribution with p's η up to `order`, or on the sets `keep`, and no other θ.

    `keep` is a mask of shape (2ⁿ,), or lists sets by index or as tuples of variables. p may have
    zeros.

    Example:
        >>> import pgmzoo as pz
        >>> pz.geometry.cut([0.5, 0, 0, 0.5], 1).round(3).tolist()
        [0.25, 0.25, 0.25, 0.25]
    """
    if (order is None) == (keep is None):
        raise ValueError("give either order or keep")
    p = read_distribution(p)
    kept = _listed_sets(p, keep) if order is None else low_sets(p, order)
    return _solve(p_to_eta(p) * kept, kept)


def fractional_cut(p: Data, n_visible: int) -> Floats:
    """The RBM's joint distribution that has p's means and visible-hidden moments."""
    p = read_distribution(p)
    return cut(p, keep=restricted_sets(p, n_visible))


def low_sets(like: Floats, order: int) -> Sets:
    return orders(count_variables(like)) <= check_count("order", order, 0)


def restricted_sets(like: Floats, n_visible: int) -> Sets:
    n_visible = check_count("n_visible", n_visible, most=count_variables(like))
    hidden, visible = np.divmod(np.arange(len(like)), 2**n_visible)
    return (np.bitwise_count(visible) <= 1) & (np.bitwise_count(hidden) <= 1)


def covariance(eta: Floats, sets: NDArray[np.int64]) -> Floats:
    """Cov(X_I, X_J) = η_{I ∪ J} − η_I η_J: the Fisher matrix in θ, and ψ's Hessian."""
    return eta[sets[:, None] | sets] - np.outer(eta[sets], eta[sets])


def _listed_sets(like: Floats, keep: Data) -> Sets:
    listed = [sum(2**v for v in set(own)) if np.iterable(own) else own for own in keep]
    given, kept = np.asarray(listed), np.zeros(len(like), bool)
    if len(given) == len(like) and np.isin(given, [0, 1]).all():
        given = given.astype(bool)
    try:
        kept[given if given.size else []] = True
    except IndexError:
        raise ValueError(f"keep must be a mask of, or indices into, {len(like)} sets") from None
    kept[0] = True
    return kept


def _mix(p: Floats, kept: Sets) -> Floats:
    return p_to_eta(p) if kept.all() else np.where(kept, p_to_eta(p), p_to_theta(p))


def _solve(mixed: Floats, kept: Sets) -> Floats:
    """Find the kept sets' θ by Newton's method on ψ(θ) − θ · η, which is convex."""
    if kept.all():
        return eta_to_p(mixed)
    sets = np.flatnonzero(kept)[1:]
    check_count("the number of sets with an η", len(sets), 0, MOST_SETS)
    fixed, wanted = sum_subsets(np.where(kept, 0, mixed)), mixed[sets]

    def at(theta: Floats) -> tuple[Floats, float]:
        free = np.zeros(len(mixed))
        free[sets] = theta
        p, psi = normalised(fixed + sum_subsets(free))
        return p, psi - float(theta @ wanted)

    theta, damping = np.zeros(len(sets)), 1.0
    p, loss = at(theta)
    for _ in range(_MOST_STEPS):
        eta = sum_supersets(p)
        slope = eta[sets] - wanted
        if (error := np.abs(slope).max(initial=0)) < _SOLVED:
            break
        # Damping that shrinks with the slope keeps far steps short, and near ones Newton's.
        curvature = covariance(eta, sets) + (damping * error + 1e-15) * np.eye(len(sets))
        step = np.linalg.solve(curvature, slope)
        trial, trial_loss = at(theta - step)
        if trial_loss <= loss + 1e-13 * (1 + np.abs(theta).sum()):
            theta, p, loss, damping = theta - step, trial, trial_loss, damping / 4
        else:
            damping *= 10
    if error > _NEAR:
        raise ValueError(f"no distribution has these coordinates: an η is missed by {error:.1g}")
    return p
