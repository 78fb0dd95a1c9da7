"""Seconds to convert between p, η and θ of 20 variables."""

from functools import partial
from itertools import permutations

import numpy as np

from benchmarks.common import header, race, row
from pgmzoo import geometry


def main() -> None:
    p = np.random.default_rng(0).dirichlet(np.full(2**20, 5))
    points = {"p": p, "eta": geometry.p_to_eta(p), "theta": geometry.p_to_theta(p)}
    names = {f"{a}_to_{b}": points[a] for a, b in permutations(points, 2)}
    times = race({name: partial(getattr(geometry, name), point) for name, point in names.items()})
    header(*times)
    row(*(f"{seconds:.3f}" for seconds in times.values()))
