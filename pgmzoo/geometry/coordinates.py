"""The coordinates p, η and θ. With X_I the product of the variables in I,

    η_I = E[X_I] = Σ_{K ⊇ I} p_K,        log p_K = Σ_{I ⊆ K} θ^I.

For the empty set, η is 1 and θ is −ψ, the normalizer. Each conversion takes O(n 2ⁿ).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgmzoo.core.checks import check_count, check_number
from pgmzoo.core.columns import Columns
from pgmzoo.core.rows import Data, as_tensor, read_weights

Floats = NDArray[np.float64]
MOST_VARIABLES = 26
_ROUNDING = 1e-6  # By which a total may miss 1: float32 probabilities do.


def states(n: int) -> NDArray[np.int8]:
    """The state with each index, shape (2ⁿ, n)."""
    codes = np.arange(2 ** _checked_count(n), dtype="<u4").view(np.uint8).reshape(-1, 4)
    return np.unpackbits(codes, axis=1, count=n, bitorder="little").view(np.int8)


def orders(n: int) -> NDArray[np.int64]:
    """The size of the set with each index, shape (2ⁿ,)."""
    return np.bitwise_count(np.arange(2 ** _checked_count(n))).astype(np.int64)


def empirical(data: Data, weights: Data = None, smoothing: float = 0.0) -> Floats:
    """The share of rows, of 0/1 or ±1, in each state; `smoothing` is added to every count."""
    rows = read_bits(data)
    n = _checked_count(rows.shape[1])
    shares = read_weights(weights, len(rows)).cpu().double().numpy()
    counts = np.bincount(rows.numpy().astype(np.int64) @ 2 ** np.arange(n), shares, 2**n)
    smoothed = counts + check_number("smoothing", smoothing, zero=True)
    return smoothed / smoothed.sum()


def probabilities(model: Any, hidden: bool = False) -> Floats:
    """A model's exact distribution; with `hidden`, an energy's over all units, `x` first."""
    if getattr(model, "visible", None) not in ("bernoulli", "spin") or not hasattr(model, "layers"):
        raise ValueError("model must have a likelihood, and columns of bits or spins")
    if hidden and not (hasattr(model, "anchors") and model.hidden == model.visible):
        raise ValueError("hidden=True is for RBMs, DBMs and machines with one kind of unit")
    rows = as_tensor(states(sum(model.layers.values()) if hidden else model.n_visible), "states")
    rows = model.columns.from_bits(rows)
    if not hidden:
        return model.log_likelihood(rows, "exact").per_row.softmax(0).cpu().numpy()
    energy = model.energy().double()
    every = energy.split(rows.to(energy.biases["x"]), list(energy.units))
    return energy.score(every).softmax(0).cpu().numpy()


def marginal(p: Data, variables: Sequence[int]) -> Floats:
    """The distribution of these variables, in this order."""
    p = read_distribution(p)
    n = count_variables(p)
    kept = [n - 1 - check_count("a variable", v, 0, n - 1) for v in np.atleast_1d(variables)[::-1]]
    if len(set(kept)) < len(kept):
        raise ValueError(f"variables names one twice: {list(variables)}")
    return np.einsum(p.reshape([2] * n), range(n), kept).flatten()


def p_to_eta(p: Data) -> Floats:
    return sum_supersets(read_distribution(p))


def eta_to_p(eta: Data) -> Floats:
    eta = read_vector(eta, "eta")
    p = sum_supersets(eta, sign=-1)
    if abs(eta[0] - 1) > _ROUNDING:
        raise ValueError(f"eta[0] belongs to the empty set and must be 1, not {eta[0]:g}")
    if p.min() < -1e-9:
        raise ValueError(f"no distribution has this eta: state {p.argmin()} gets {p.min():g}")
    return p.clip(0)


def p_to_theta(p: Data) -> Floats:
    return sum_subsets(np.log(read_distribution(p, positive_for="θ")), sign=-1)


def theta_to_p(theta: Data) -> Floats:
    """`theta[0]` is not read, as the others determine it."""
    return normalised(sum_subsets(read_vector(theta, "theta")))[0]


def eta_to_theta(eta: Data) -> Floats:
    return p_to_theta(eta_to_p(eta))


def theta_to_eta(theta: Data) -> Floats:
    return sum_supersets(theta_to_p(theta))


def sum_subsets(values: Floats, sign: int = 1) -> Floats:
    """For each set, the sum over its subsets, a variable at a time. A `sign` of −1 undoes it."""
    values, step = values.copy(), np.add if sign > 0 else np.subtract
    for variable in range(count_variables(values)):
        halves = values.reshape(-1, 2, 2**variable)
        step(halves[:, 1], halves[:, 0], out=halves[:, 1])
    return values


def sum_supersets(values: Floats, sign: int = 1) -> Floats:
    # Reversing the indices turns every set into its complement.
    return sum_subsets(values[::-1], sign)[::-1].copy()


def normalised(scores: Floats) -> tuple[Floats, float]:
    """exp(scores) / Z, and log Z."""
    shares = np.exp(scores - scores.max())
    return shares / shares.sum(), float(scores.max() + np.log(shares.sum()))


def count_variables(values: Floats) -> int:
    return len(values).bit_length() - 1


def read_vector(values: Data, name: str) -> Floats:
    array = as_tensor(values, name, precise=True).cpu().numpy()
    if array.ndim != 1 or len(array) < 2 or len(array) & (len(array) - 1):
        raise ValueError(f"{name} must have 2ⁿ entries in a row, not the shape {array.shape}")
    _checked_count(count_variables(array))
    if not np.isfinite(array).all():
        raise ValueError(f"{name} has a missing or infinite value")
    return array


def read_distribution(p: Data, name: str = "p", positive_for: str = "") -> Floats:
    p = read_vector(p, name)
    if p.min() < 0 or abs(p.sum() - 1) > _ROUNDING:
        raise ValueError(
            f"{name} must hold probabilities that sum to 1; its least is {p.min():g} and its sum "
            f"{p.sum():g}"
        )
    if positive_for and p.min() == 0:
        raise ValueError(
            f"state {p.argmin()} has probability zero, which leaves {positive_for} undefined; "
            "smooth it, as empirical(data, smoothing=0.5) does"
        )
    return p / p.sum()


def read_bits(data: Data) -> Any:
    """Rows of 0/1 or ±1, as a tensor of 0 and 1."""
    values = as_tensor(data, "data")
    columns = Columns(values.shape[-1] if values.ndim else 1, low=-int((values < 0).any()))
    return columns.read(data).clamp(min=0).cpu()


def _checked_count(n: int) -> int:
    return check_count("the number of variables", n, most=MOST_VARIABLES)
