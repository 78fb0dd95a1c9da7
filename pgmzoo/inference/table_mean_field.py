"""Mean field for a Bayesian network: log q_i(s) = E[log p | variable i = s] + constant, in turn."""

import warnings

import numpy as np
from numpy.typing import NDArray

from pgmzoo.core.tables import Evidence, Network
from pgmzoo.inference.table_sampling import blankets

# Zeros are raised to a floor that falls step by step. Begun at the last, q would get stuck at once.
_FLOORS = -np.geomspace(2, 500, 20)
_MOST_SWEEPS = 500


def marginal(network: Network, variable: int, evidence: Evidence) -> NDArray[np.float64]:
    """The variable's factor in a product that is locally closest to the posterior."""
    if network.smallest == 0:
        warnings.warn(
            "a table has zeros, and independent variables cannot follow a logical rule, so mean "
            'field may be far off; method="exact" and "gibbs" are not affected',
            stacklevel=3,
        )
    around = blankets(network, evidence)
    sizes = {v: network.tables[v].values.shape[-1] for v in around}
    q = {v: np.full(size, 1 / size) for v, size in sizes.items()}
    for sweep in range(_MOST_SWEEPS):
        floor, change = _FLOORS[min(sweep, len(_FLOORS) - 1)], 0.0
        for free, blanket in around.items():
            logits = np.zeros(sizes[free])
            for others, logs in blanket:
                expected = np.maximum(logs, floor)
                for other in others:
                    expected = np.tensordot(q[other], expected, 1)
                logits += expected
            odds = np.exp(logits - logits.max())
            change = max(change, np.abs(odds / odds.sum() - q[free]).max())
            q[free] = odds / odds.sum()
        if sweep >= len(_FLOORS) and change < 1e-9:
            break
    return q[variable]
