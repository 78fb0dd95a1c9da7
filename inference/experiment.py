"""What the experiments here share: their command line, their clock and their random targets."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def run(
    script: str,
    summary: str | None,
    measure: Callable[[bool], pd.DataFrame],
    draw: Callable[[pd.DataFrame], Figure],
) -> None:
    parser = argparse.ArgumentParser(
        description=summary, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--full", action="store_true", help="more seeds and longer fits")
    parser.add_argument("--out", default=f"{Path(script).stem}.png", help="the figure")
    options = parser.parse_args()
    table = measure(options.full)
    print(table.to_string(float_format="{:.4g}".format))
    draw(table).savefig(options.out, dpi=120)


def averaged(lines: list[tuple[object, ...]], keys: list[str], values: list[str]) -> pd.DataFrame:
    """The mean and standard error of `values`, over the lines with the same `keys`."""
    return pd.DataFrame(lines, columns=keys + values).groupby(keys).agg(["mean", "sem"])


def timed(call: Callable[..., Any], *args: Any, **options: Any) -> tuple[Any, float]:
    """A call's result, and its seconds of CPU time on all threads."""
    began = time.process_time()
    return call(*args, **options), time.process_time() - began


def dense_target(n: int, rng: np.random.Generator) -> Floats:
    """A distribution of n bits from Jeffreys' prior."""
    return rng.dirichlet(np.full(2**n, 0.5))


def sparse_target(n: int, rng: np.random.Generator) -> Floats:
    """One with 99% of its mass on 2^(n / 2) states."""
    p, count = 0.01 * rng.dirichlet(np.full(2**n, 5)), 2 ** (n // 2)
    p[rng.choice(2**n, count, replace=False)] += 0.99 * rng.dirichlet(np.ones(count))
    return p
