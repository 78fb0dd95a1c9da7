"""The logistic function on lanes, without the library call that would take them one by one."""

from typing import Any

from pgmzoo.kernels.compiler import inlined
from pgmzoo.kernels.lanes import Lanes, larger, magnitude, nearest_whole, power_of_two


@inlined
def _exp(x: Lanes) -> Lanes:
    """exp(x) for x ≤ 0, to float32 precision, and no less than 2^−120."""
    power = larger(x * 1.4426950408889634, -120.0)
    whole = nearest_whole(power)
    t = (power - whole) * 0.6931471805599453
    series = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720))))))
    return series * power_of_two(whole)


@inlined
def odds_against(field: Lanes) -> Lanes:
    """exp(−|field|): the odds of a unit's less likely state."""
    return _exp(magnitude(field) * -1)


@inlined
def sigmoid(field: Lanes) -> Any:
    # The floor keeps products of these means clear of slow subnormal numbers.
    return _exp(larger(field - larger(field, 0), -30.0)) / (1 + odds_against(field))
