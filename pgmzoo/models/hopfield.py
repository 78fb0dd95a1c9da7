"""The Hopfield net."""

from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import Parameter

from pgmzoo.core.checks import check_choice, check_count, check_number
from pgmzoo.core.columns import Columns
from pgmzoo.core.randomness import make_generator, permutation
from pgmzoo.core.rows import Data, as_tensor, chunks
from pgmzoo.inference.annealing import descend
from pgmzoo.models.base import Model
from pgmzoo.models.boltzmann import BoltzmannMachine

_MOST_UNITS = 2**15
_MOST_SWEEPS = 10_000
_DISTINCT = 0.1  # Patterns this far from the span of the earlier ones need no SVD.
_FAINT = 1e-6  # A pattern that meets a smaller field than this is not held.


class Hopfield(Model):
    """A memory of `n` units: a Boltzmann machine at zero temperature (Hopfield 1982).

    Its energy is −½ s · weight · s, for s of ±1. Rows may be of 0 and 1 or of −1 and 1, and come
    back as they were given.

    Attributes:
        weight: Shape (n, n), symmetric, with a zero diagonal.

    Example:
        >>> import pgmzoo as pz
        >>> net = pz.Hopfield(6).fit([[1, 1, 1, 0, 0, 0]])
        >>> net.recall([[1, 0, 1, 0, 0, 0]]).tolist()
        [[1.0, 1.0, 1.0, 0.0, 0.0, 0.0]]
    """

    family = "hopfield"
    stored: Tensor

    def __init__(self, n: int) -> None:
        n = check_count("n", n, 2, _MOST_UNITS)
        super().__init__(n)
        self.weight = Parameter(torch.zeros(n, n), requires_grad=False)
        self.register_buffer("stored", torch.zeros(0, n, dtype=torch.bool))
        self.method = "pseudo-inverse"

    @property
    def patterns(self) -> Any:
        """The stored patterns, shape (patterns, n), in the form in which the first were given."""
        return self._written(2 * self.stored.to(self.weight) - 1, self.columns.low, None)

    def fit(self, patterns: Data, *, method: str | None = None) -> Self:
        """Store `patterns`, shape (patterns, n), beside any earlier ones, and return the net.

        Args:
            method: "pseudo-inverse" projects onto the patterns' span, which holds correlated ones
                too (Personnaz, Guyon, Dreyfus 1985). "hebbian" sums their outer products, and holds
                about 0.14 n random ones. The default is the last one used, at first the former.
        """
        method = self.method if method is None else method
        check_choice("method", method, ["pseudo-inverse", "hebbian"])
        columns = self.columns.named_after(patterns)
        new, low = self._read(columns, patterns, "patterns")
        spins = torch.cat([2 * self.stored.to(new) - 1, new])
        # Either rule is a sum of outer products.
        factor = spins if method == "hebbian" else _basis(spins.double()).to(spins)
        weight = torch.mm(factor.T, factor, out=self.weight).fill_diagonal_(0)
        if not torch.equal(weight, weight.T):  # Rounding may differ between the two sides.
            weight.copy_((weight + weight.T) / 2)
        if method == "hebbian":
            weight /= self.n_visible
        self.columns = columns if len(self.stored) else replace(columns, low=low)
        self.stored, self.method = spins > 0, method
        return self

    def recall(self, probes: Data, *, steps: int | None = None, seed: int | None = None) -> Any:
        """The states into which `probes`, shape (rows, n), fall when units are updated one by one.

        Args:
            steps: The most sweeps. By default they go on until no unit changes.
            seed: Chooses the order of the units, which is otherwise always the same shuffle.
        """
        if not len(self.stored):
            raise ValueError("this net has stored no patterns; call fit first")
        steps = _MOST_SWEEPS if steps is None else check_count("steps", steps, most=_MOST_SWEEPS)
        self._check_finite()
        spins, low = self._read(self.columns, probes, "probes")
        order = permutation(self.n_visible, make_generator(seed or 0)).to(spins.device)
        weight = self.weight[order][:, order]
        if self.method == "hebbian":  # As whole numbers, fields of exactly zero stay so.
            weight = (weight * self.n_visible).round()
        parts = [descend(weight, part[:, order], steps) for part in chunks(spins, 0, 2**24)]
        return self._written(torch.cat(parts)[:, order.argsort()], low, probes)

    def energy(self, states: Data) -> Tensor:
        """−½ s · weight · s for each row, shape (rows,)."""
        weight, (spins, _) = self.weight.double(), self._read(self.columns, states, "states")
        return torch.cat([-(s.double() @ weight * s).sum(1) / 2 for s in chunks(spins)])

    def machine(self, temperature: float = 1.0) -> BoltzmannMachine:
        """The same net, of ±1 units, at a temperature above zero."""
        return BoltzmannMachine.from_ising(self.weight / check_number("temperature", temperature))

    def extra_repr(self) -> str:
        return f"n={self.n_visible}, {len(self.stored)} patterns"

    def _read(self, columns: Columns, data: Data, name: str) -> tuple[Tensor, int]:
        """Rows of ±1, and the value that stood for −1."""
        values = as_tensor(data, name)
        low = -1 if (values < 0).any() else 0 if (values == 0).any() else columns.low
        rows = replace(columns, low=low).read(data, name)
        return 2 * (rows > 0).to(self.weight) - 1, low

    def _written(self, spins: Tensor, low: int, like: Data) -> Any:
        return self.columns.wrap(spins.clamp(min=low), like)

    def _config(self) -> dict[str, Any]:
        return {"n": self.n_visible}

    def _additions(self) -> dict[str, Any]:
        return {"method": self.method, "patterns": len(self.stored), "low": self.columns.low}

    def _rebuild(self, description: dict[str, Any]) -> None:
        self.method = description["method"]
        self.columns = replace(self.columns, low=description["low"])
        self.stored = self.stored.new_zeros(description["patterns"], self.n_visible)


def _basis(spins: Tensor) -> Tensor:
    """Of the patterns' span. Under the projection P onto that, unit i meets (1 − P_ii) s_i."""
    lower, dependent = (
        torch.linalg.cholesky_ex(spins @ spins.T) if len(spins) <= spins.shape[1] else (spins, True)
    )
    if not dependent and lower.diagonal().min() > _DISTINCT:
        basis = torch.linalg.solve_triangular(lower, spins, upper=False)
    else:
        _, sizes, directions = torch.linalg.svd(spins, full_matrices=False)
        basis = directions[sizes > 1e-9 * sizes[0]]
    if len(basis) == spins.shape[1]:
        raise ValueError(
            f"these {len(spins):,} patterns span all {len(basis)} units, so the net would hold "
            "every state; store fewer, or at most about half as many as there are units"
        )
    # A unit that alone tells two patterns apart has no field but rounding, and must stay as it is.
    return basis * (basis.square().sum(0) < 1 - _FAINT)
