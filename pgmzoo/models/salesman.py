"""The travelling-salesman network (Hopfield, Tank 1985)."""

from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from pgmzoo.core.checks import check_count, check_number
from pgmzoo.core.randomness import draw_key, make_generator
from pgmzoo.core.rows import Data, as_tensor
from pgmzoo.models.boltzmann import BoltzmannMachine

Floats = NDArray[np.float64]
MOST_CITIES = 128
_RUNS = 16
_WORK = 3e9  # Sweeps × units of one of the longest runs, in all its chains.
_HOT, _COLD = 1 / 6, 1 / 20  # Temperatures, in penalties. Tours freeze between the two.
_LOWER = (1, 0.87, 0.75, 0.65)
_SOFTNESS, _TOLL_STEPS = 0.5, 500


class Tour(NamedTuple):
    """The cities in the order of the visit, from city 0, and the length with the way back.

    If the net found no tour, `cities` is None, the length is infinite, and the result is false.
    `state` is the net's: entry (a, t) says whether city a is the t-th.
    """

    cities: list[int] | None
    length: float
    state: torch.Tensor

    def __bool__(self) -> bool:
        return self.cities is not None

    def __repr__(self) -> str:
        return f"Tour({self.cities}, length={self.length:g})" if self else "Tour(none found)"


class TravellingSalesman:
    """A net with a unit v_at for each city a and stop t, and the energy

        Σ_abt d_ab v_at v_b,t+1 + ½ penalty × [Σ_a (Σ_t v_at − 1)² + Σ_t (Σ_a v_at − 1)²].

    In the net, d_ab is the distance less a toll for each of its ends. That shortens all tours
    alike, and stops the net from dropping remote cities, so it bears a penalty low enough to move.

    Args:
        distances: A symmetric matrix, for 3 to 128 cities. Its diagonal is not read.

    Example:
        >>> import pgmzoo as pz
        >>> square = pz.TravellingSalesman.from_coordinates([[0, 0], [1, 1], [0, 1], [1, 0]])
        >>> square.solve(seed=0).length
        4.0
    """

    def __init__(self, distances: Data) -> None:
        given = as_tensor(distances, "distances", precise=True).cpu().numpy()
        if given.ndim != 2 or given.shape[0] != given.shape[1]:
            raise ValueError(
                f"distances must be a square matrix, not of shape {given.shape}; "
                "from_coordinates takes points"
            )
        self.n_cities = check_count("the number of cities", len(given), 3, MOST_CITIES)
        given = np.where(np.eye(len(given)), 0, given)
        if not (np.isfinite(given) & (given >= 0)).all():
            raise ValueError("distances has a missing, infinite or negative value")
        if not np.allclose(given, given.T, atol=0):
            a, b = np.unravel_index(np.abs(given - given.T).argmax(), given.shape)
            raise ValueError(f"distances is not symmetric: [{a}, {b}] differs from [{b}, {a}]")
        self.distances: Floats = (given + given.T) / 2
        self._costs, self.scale = _reduced(self.distances)

    @classmethod
    def from_coordinates(cls, points: Data) -> Self:
        """For straight lines between `points`, shape (cities, dimensions)."""
        points = as_tensor(points, "points", precise=True).cpu().numpy()
        if points.ndim != 2 or not np.isfinite(points).all():
            raise ValueError("points must be finite numbers of shape (cities, dimensions)")
        check_count("the number of cities", len(points), 3, MOST_CITIES)
        return cls(cdist(points, points))

    def machine(self, penalty: float = 5.0) -> BoltzmannMachine:
        """The net, whose score is minus the energy, with distances in units of `scale`."""
        penalty, size = check_number("penalty", penalty), self.n_cities
        same, others = sparse.eye_array(size), 1 - np.eye(size)
        beside = np.roll(np.eye(size), 1, 0) + np.roll(np.eye(size), -1, 0)
        rivals = sparse.kron(same, others) + sparse.kron(others, same)
        weight = -sparse.kron(self._costs, beside) - penalty * rivals
        return BoltzmannMachine.from_arrays(weight, penalty, offset=-penalty * size)

    def solve(
        self, *, penalty: float | None = None, steps: int | None = None, seed: int | None = None
    ) -> Tour:
        """The shortest tour in which any run of simulated annealing ends, as it stands there.

        Args:
            penalty: Low ones give short tours, or none. By default brief runs raise it until most
                of them end in a tour, and longer ones then try that and some lower ones.
            steps: The sweeps of the longest runs: by default, up to some seconds' worth.
            seed: Repeats the result on any number of threads.
        """
        size, generator = self.n_cities, make_generator(seed)
        default = int(min(_WORK / _RUNS / size**2, 5 * size**4))
        steps = default if steps is None else check_count("steps", steps, most=10**8)
        found: list[tuple[float, Tour]] = []

        def anneal(penalty: float, sweeps: int) -> list[Tour]:
            heat = _HOT * penalty, _COLD * penalty
            states = self.machine(penalty).anneal(
                _RUNS, steps=max(sweeps, 1), temperatures=heat, seed=draw_key(generator)
            )
            tours = [self.read(state) for state in states]
            found.extend((penalty, tour) for tour in tours)
            return tours

        def best() -> tuple[float, Tour]:
            return min(reversed(found), key=lambda pair: pair[1].length)

        if penalty is None:
            penalty, ample = 2.0, 8 * np.abs(self._costs).max()
            while sum(map(bool, anneal(penalty, steps // 32))) < _RUNS / 2 and penalty < ample:
                penalty *= 1.4
            for share in _LOWER:
                anneal(share * penalty, steps // 4)
            penalty = best()[0]
        anneal(check_number("penalty", penalty), steps)
        return best()[1]

    def read(self, state: Data) -> Tour:
        """The tour in a state of the net: none, unless each city and each stop has one unit on."""
        on = as_tensor(state, "state").cpu() > 0
        if on.numel() != self.n_cities**2:
            raise ValueError(f"state has {on.numel()} units; the net has {self.n_cities**2}")
        on = on.reshape(self.n_cities, self.n_cities)
        if not (on.sum(0).eq(1).all() and on.sum(1).eq(1).all()):
            return Tour(None, np.inf, on)
        order = on.T.nonzero()[:, 1].numpy()
        order = np.roll(order, -order.argmin())
        return Tour(order.tolist(), float(self.distances[order, np.roll(order, 1)].sum()), on)

    def __repr__(self) -> str:
        return f"TravellingSalesman({self.n_cities} cities)"


def _reduced(distances: Floats) -> tuple[Floats, float]:
    """Distances less tolls that make all cities equally near to the rest, in units of a scale."""
    apart = distances + np.diag(np.full(len(distances), np.inf))
    near = np.sort(apart, axis=1)[:, : min(4, len(apart) - 1)]
    scale = float((near[:, -1] - near[:, 0]).mean()) or float(np.abs(distances).max()) or 1.0
    tolls = near[:, 0] / scale / 2
    for _ in range(_TOLL_STEPS):  # Sinkhorn's scaling, towards two neighbours for every city.
        log_degrees = logsumexp((tolls + tolls[:, None] - apart / scale) / _SOFTNESS, axis=1)
        tolls -= _SOFTNESS / 2 * (log_degrees - np.log(2))
    costs = distances / scale - tolls - tolls[:, None]
    np.fill_diagonal(costs, 0)
    return costs, scale
