"""Which annealing serves an energy: runs fitted to its modes, or populations."""

import math

from torch import Generator

from pgmzoo.core.energy import Energy, State
from pgmzoo.evaluation.ais import Schedule, is_precise
from pgmzoo.evaluation.partition import Annealer
from pgmzoo.evaluation.populations import Populations, anneal_populations, population_size

_SHARES = (0.004, 0.004, 0.05, 0.84)  # Of the budget, for ever larger populations.
_SMALLEST = 16  # A population of fewer chains soon has one ancestor.


def anneal_enough(
    energy: Energy,
    anchors: State | None,
    budget: int,
    generator: Generator,
    tolerance: float,
    draws: int = 0,
) -> Annealer | Populations:
    """Anneal until the interval of log Z is narrower than `tolerance`, or the budget is spent.

    A general graph may be a spin glass, whose countless valleys mislead every fitted start. So if
    a tenth of the budget does not settle it, populations take over, unless they miss a mode that
    the fitted runs found.
    """
    glassy = bool(energy.graphs) and population_size(energy, budget) >= _SMALLEST
    fitted = Annealer(energy, anchors, budget // 10 if glassy else budget, generator)
    fitted.run(None, None, tolerance, draws)
    if not glassy or is_precise(fitted.estimate(), tolerance):
        return fitted
    schedule, left = Schedule(), 0.9 * budget
    for share in _SHARES:
        found = anneal_populations(energy, int(share * budget), schedule, generator)
        schedule, left = found.next_schedule, left - share * budget
        if share > _SHARES[0] and _falls_short(found, fitted):
            fitted.grant(int(left))
            fitted.run(None, None, tolerance, draws)
            if _falls_short(found, fitted):
                return fitted
        elif share > _SHARES[0] and is_precise(found.estimate(), tolerance):
            break
    return found


def _falls_short(found: Populations, fitted: Annealer) -> bool:
    """No forward run can be much too high, so the higher of two is the one to believe."""
    value, error = fitted.forward
    reach = found.estimate().interval[1] - found.forward.value
    return value - found.forward.value > 1.3 * math.hypot(reach, 2 * min(error, 1))
