"""Annealed importance sampling (Neal 2001), for any chains that can anneal.

Chains drawn from f_0 pass through f_β for rising β. Their weights

    w = Π_t f_βt(s_t) / f_βt−1(s_t)

have mean Z_1 / Z_0. Run from f_1 downwards, their mean is Z_0 / Z_1.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pgmzoo.core.estimate import Estimate

TOLERANCE = 0.08  # The width of interval, in nats, at which a run is long enough.
_SEGMENTS = 16
_ROUNDING = 1e-3  # Nats that float32 fields may cost.


class Annealable(Protocol):
    def anneal(self, betas: Tensor) -> Tensor:
        """Move through `betas` and return each chain's log-weight."""


class LogMean(NamedTuple):
    value: float
    error: float  # The standard error of `value`.


@dataclass(frozen=True)
class Schedule:
    """Values of β from 0 to 1, with equally many rungs between each knot and the next."""

    knots: tuple[float, ...] = tuple(np.linspace(0, 1, _SEGMENTS + 1))

    def betas(self, steps: int) -> Tensor:
        places = np.linspace(0, _SEGMENTS, steps + 1)
        return torch.from_numpy(np.interp(places, range(_SEGMENTS + 1), self.knots)).float()

    def improved(self, variances: NDArray[np.float64]) -> "Schedule":
        """Knots that make the segments add equally to the variance of the log-weights."""
        # A quarter of the rungs stay put, as a short run can overlook a difficulty.
        lengths = np.sqrt(variances) + np.sqrt(variances).mean() / 3 + 1e-12
        passed = np.concatenate([[0], lengths.cumsum()]) / lengths.sum()
        knots = np.interp(np.linspace(0, 1, _SEGMENTS + 1), passed, self.knots)
        return Schedule((*knots[:-1], 1.0))


def anneal(chains: Annealable, betas: Tensor) -> NDArray[np.float64]:
    """What each segment of the path adds to each chain's log-weight: (segments, chains)."""
    merged = 4 if len(betas) <= 2 * _SEGMENTS else 1  # A rung or so is not worth a call.
    ends = np.linspace(0, len(betas) - 1, _SEGMENTS // merged + 1).round().astype(int)
    gains = [chains.anneal(betas[first : last + 1]) for first, last in pairwise(ends)]
    return (torch.stack(gains).cpu().numpy() / merged).repeat(merged, axis=0)


def spread(log_weights: NDArray[np.float64]) -> float:
    """The variance of log-weights, less that from a few chains that fell into traps."""
    ordered = np.sort(log_weights[np.isfinite(log_weights)])
    return float(ordered.clip(ordered[len(ordered) // 8]).var())


def log_mean(log_weights: NDArray[np.float64]) -> LogMean:
    """The logarithm of the mean weight. The mean log-weight would always come out low."""
    peak = log_weights.max()
    if peak == -math.inf:
        return LogMean(-math.inf, 1.0)
    weights = np.exp(log_weights - peak)
    seen = weights.var(ddof=1) / weights.mean() ** 2 / len(weights)
    # A sample seldom holds the rare large weights that a wide spread of log-weights foretells:
    # were they log-normal, the weights' relative variance would be exp(spread) − 1.
    foretold = np.logaddexp(spread(log_weights), math.log(len(weights) - 1))
    foretold -= math.log(len(weights))
    return LogMean(float(peak + np.log(weights.mean())), math.sqrt(max(seen, foretold)))


def log_sum(parts: list[LogMean]) -> LogMean:
    """The logarithm of a sum of independent estimates."""
    values, errors = np.array(parts).T
    total = np.logaddexp.reduce(values)
    if total == -math.inf:
        return parts[0]
    return LogMean(float(total), math.hypot(*(np.exp(values - total) * errors)))


def gap(forward: LogMean, reverse: LogMean) -> float:
    return 0 if forward.value == reverse.value else abs(forward.value - reverse.value)


def agree(forward: LogMean, reverse: LogMean) -> bool:
    return gap(forward, reverse) <= 2.5 * math.hypot(forward.error, reverse.error) + _ROUNDING


def is_precise(estimate: Estimate, tolerance: float) -> bool:
    width = estimate.interval[1] - estimate.interval[0]
    return width < (tolerance if estimate.details.get("agreed", True) else tolerance / 10)


def reconcile(forward: LogMean, reverse: LogMean, missed: float = 0.0) -> Estimate:
    """Forward runs tend to fall short and reverse ones to overshoot; the interval has both.

    `missed` is what both are known to have overlooked, in nats.
    """
    agreed = agree(forward, reverse) and missed < 0.02 + forward.error
    low, high = sorted([forward.value, reverse.value])
    # Runs that agree are two measurements of one number, and share their errors.
    errors = forward.error, reverse.error
    margin = (math.hypot(*errors) if agreed else 2 * max(errors)) + _ROUNDING
    # A forward run cannot be much too high, so a reverse run far below it is the wrong one.
    value = (low + high) / 2 if agreed else max(forward.value, (low + high) / 2)
    details = {"forward": forward.value, "reverse": reverse.value, "agreed": agreed}
    return Estimate(value, (low - margin, high + margin + missed), "estimate", "ais", None, details)
