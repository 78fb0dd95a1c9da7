"""Checks of arguments, and the warnings that runs can give."""

import math
from collections.abc import Collection
from numbers import Integral, Real


class MixingWarning(UserWarning):
    """Draws may not follow the model, because their chains have not mixed."""


class DivergenceWarning(UserWarning):
    """Training stopped because the parameters blew up."""


def check_count(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    if int(value) > most:
        raise ValueError(f"{name} is {int(value):,}, past the limit of {int(most):,}")
    return int(value)


def check_number(name: str, value: object, *, zero: bool = False, below: float = math.inf) -> float:
    """A finite number above 0, or 0 itself if `zero`."""
    if isinstance(value, Real) and (0 < float(value) < below or (zero and value == 0)):
        return float(value)
    least = "of at least 0" if zero else "above 0"
    most = f" and below {below:g}" if below < math.inf else ""
    raise ValueError(f"{name} must be a finite number {least}{most}, not {value!r}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(map(repr, choices))}")
