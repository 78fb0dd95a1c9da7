"""Σ softplus(a + b) over units, for every pair of a row a and a column b.

As 1 + exp(a + b) = 1 + exp(a) exp(b), a unit costs two multiplications and no transcendental.
"""

import numpy as np

from pgmzoo.kernels.compiler import Array, inner
from pgmzoo.kernels.threads import parallel, spread, threads_for

LARGEST_FIELD = 170.0  # Four such factors still fit a float64.
_LARGEST_LOG = 700.0


@inner
def _log_products(part: range, rows: Array, columns: Array, ends: Array, totals: Array) -> None:
    for n in part:
        product = np.empty(columns.shape[1])
        for run in range(len(ends) - 1):
            for m in range(len(product)):
                product[m] = 1.0
            for unit in range(ends[run], ends[run + 1], 4):
                a, b, c, d = rows[n, unit], rows[n, unit + 1], rows[n, unit + 2], rows[n, unit + 3]
                for m in range(len(product)):
                    first = (1 + a * columns[unit, m]) * (1 + b * columns[unit + 1, m])
                    second = (1 + c * columns[unit + 2, m]) * (1 + d * columns[unit + 3, m])
                    product[m] *= first * second
            for m in range(len(product)):
                totals[n, m] += np.log(product[m])


@parallel
def _sum_all(rows: Array, columns: Array, ends: Array, totals: Array, threads: int) -> None:
    spread(_log_products, range(len(rows)), threads, (rows, columns, ends, totals))


def softplus_sums(exp_rows: Array, exp_columns: Array) -> Array:
    """From exp(a) as (n, units) and exp(b) as (units, m), the (n, m) sums, all in float64.

    The units must be a multiple of four (pad with zeros), and a + b at most `LARGEST_FIELD`.
    """
    ceilings = np.log1p(exp_rows.max(0) * exp_columns.max(1)).reshape(-1, 4).sum(1)
    ends, room = [0], _LARGEST_LOG
    for four, ceiling in enumerate(ceilings.tolist()):
        if ceiling > room:  # Take a logarithm before the product could overflow.
            ends.append(4 * four)
            room = _LARGEST_LOG
        room -= ceiling
    totals = np.zeros((len(exp_rows), exp_columns.shape[1]))
    threads = threads_for(len(exp_rows) * exp_columns.size)
    _sum_all(exp_rows, exp_columns, np.array([*ends, len(exp_columns)]), totals, threads)
    return totals
