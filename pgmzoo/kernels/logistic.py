"""The logistic function on lanes, without the library call that would take them one by one."""

from typing import Any

import numpy as np

from pgmzoo.kernels.compiler import Array, inlined
from pgmzoo.kernels.lanes import (
    WIDTH,
    Lanes,
    exponent,
    larger,
    load,
    magnitude,
    nearest_whole,
    power_of_two,
    store,
)

WORDS_PER_LOG = 15  # 15 × 64 factors between 1/2 and 2 cannot overflow a float64.


@inlined
def exponential(x: Lanes) -> Lanes:
    """exp(x) for x < 88, to float32 precision, and no less than 2^−120."""
    power = larger(x * 1.4426950408889634, -120.0)
    whole = nearest_whole(power)
    t = (power - whole) * 0.6931471805599453
    series = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720))))))
    return series * power_of_two(whole)


@inlined
def logarithm(x: Lanes) -> Lanes:
    """log(x) for x > 0, to float32 precision."""
    whole = exponent(x * 1.4142135623730951)
    rest = x * power_of_two(whole * -1)
    t = (rest - 1) / (rest + 1)
    square = t * t
    series = 2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7)))
    return whole * 0.6931471805599453 + t * series


@inlined
def logistic_noise(halves: Array, leading: int, trailing: int) -> Lanes:
    """log(u / (1 − u)), for uniforms u made of two runs of random uint16."""
    high, low = load(halves, leading), (load(halves, trailing) + 0.5) * 2.0**-16
    # Subtracting first keeps both tails precise.
    return logarithm((high + low) / ((65535 - high) + (1 - low)))


@inlined
def odds_against(field: Lanes) -> Any:
    """exp(−|field|): the odds of a unit's less likely state."""
    return exponential(magnitude(field) * -1)


@inlined
def sigmoid(field: Lanes, odds: Lanes) -> Any:
    """From a field and the odds against it."""
    sign = 1 - larger(1 - field * 1e30, 0)  # 1 if the field is positive, and otherwise at most 0.
    # The floor keeps products of these means clear of slow subnormal numbers.
    return larger(larger(odds, 1e-13), sign) / (1 + odds)


@inlined
def log_product(factors: Lanes, spare: Array) -> float:
    """One logarithm for all lanes, which are multiplied in float64."""
    store(spare, 0, factors)
    product = 1.0
    for lane in range(WIDTH):
        product *= spare[lane]
    return np.log(product)
