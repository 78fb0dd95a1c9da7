"""From a gradient to a step: a multiple of it, or Adam's (Kingma, Ba 2015)."""

from typing import Any, NamedTuple

from pgmzoo.kernels.compiler import Array, inlined
from pgmzoo.kernels.lanes import Lanes, load, square_root, store


class Adam(NamedTuple):
    moments: Array  # (2, parameters)
    unfilled: Array  # (2,): the weight that each moment's start at zero still has
    betas: tuple[float, float]


@inlined
def count_update(adam: Adam | None) -> None:
    if adam is not None:
        adam.unfilled[0] *= adam.betas[0]
        adam.unfilled[1] *= adam.betas[1]


@inlined
def step(adam: Adam | None, place: int, gradient: Lanes, rate: Any) -> Any:
    """For the 64 parameters whose moments are kept from `place` on."""
    if adam is None:
        return rate * gradient
    moments, (first, second) = adam.moments, adam.betas
    mean = first * load(moments, place) + (1 - first) * gradient
    square = second * load(moments, moments.shape[1] + place) + (1 - second) * gradient * gradient
    store(moments, place, mean)
    store(moments, moments.shape[1] + place, square + 1e-30)  # Subnormal numbers would be slow.
    size = square_root(square * (1 / (1 - adam.unfilled[1]))) + 1e-8
    return rate * (1 / (1 - adam.unfilled[0])) * mean / size
