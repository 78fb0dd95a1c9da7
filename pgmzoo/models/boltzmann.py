"""The general Boltzmann machine."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter

from pgmzoo.core.checks import check_choice, check_count, check_number
from pgmzoo.core.columns import Columns
from pgmzoo.core.couplings import MOST_EDGES, MOST_UNITS, all_pairs, read_couplings, read_pairs
from pgmzoo.core.energy import Energy, Pair, join
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.files import PathLike
from pgmzoo.core.graphs import Graph
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.rows import Data, as_tensor, check_aligned, chunks
from pgmzoo.core.units import UNITS
from pgmzoo.evaluation import likelihood, unit_means
from pgmzoo.geometry import edges as confident
from pgmzoo.inference import annealing
from pgmzoo.inference.training import Schedule
from pgmzoo.models import energy_fitting
from pgmzoo.models.checkpoints import Checkpoint
from pgmzoo.models.jobs import fitting
from pgmzoo.models.machine import Machine
from pgmzoo.models.options import Options

_BLOCKS: list[Pair] = [("x", "x"), ("x", "h1"), ("h1", "h1")]
_MOST_DENSE = 4096  # Units; the `weight` of a larger machine is sparse.


class Ising(NamedTuple):
    """score(s) = offset + s · fields + ½ s · couplings · s, for s of ±1."""

    couplings: Tensor
    fields: Tensor
    offset: float


class BoltzmannMachine(Machine):
    """A Boltzmann machine on any graph (Ackley, Hinton, Sejnowski 1985):

        log p(s) = offset + s · bias + ½ s · weight · s − log Z.

    The visible units, `x`, come first, and the hidden ones, `h1`, after them.

    Args:
        n_visible: The number of columns in the data.
        n_hidden: The number of hidden units.
        edges: Pairs of units' indices, shape (edges, 2); by default all pairs.
        units: "bernoulli" for 0 and 1, or "spin" for −1 and 1.

    Attributes:
        edges: The distinct pairs, shape (edges, 2), in an order of the model's own.
        edge_weights: Their weights, shape (edges,). With `bias`, these are the parameters.
        bias: Shape (n_visible + n_hidden,).
        offset: A constant, which counts in log Z.
        history: The record of its fits.

    Example:
        >>> import pgmzoo as pz
        >>> pair = pz.BoltzmannMachine.from_ising([[0, 1], [1, 0]])
        >>> round(pair.log_partition().value, 3)  # log(4 cosh 1)
        1.82
    """

    family = "boltzmann-machine"
    edges: Tensor

    def __init__(
        self, n_visible: int, n_hidden: int = 0, edges: Data = None, units: str = "bernoulli"
    ) -> None:
        n_visible = check_count("n_visible", n_visible, most=MOST_UNITS)
        n_hidden = check_count("n_hidden", n_hidden, 0, MOST_UNITS - n_visible)
        check_choice("units", units, ["bernoulli", "spin"])
        super().__init__({"x": n_visible, "h1": n_hidden}, ["x", "h1"], units)
        self.n_hidden, self.units, self.hidden, self.offset = n_hidden, units, units, 0.0
        size = n_visible + n_hidden
        pairs = all_pairs(size) if edges is None else read_pairs(edges, size)
        blocks, places = np.divmod(_distinct(self._ranks(pairs)), size**2)
        self.register_buffer("edges", torch.from_numpy(np.stack(np.divmod(places, size), axis=1)))
        self._counts = np.bincount(blocks, minlength=3).tolist()
        self._graphs = self._find_graphs()
        self.edge_weights = Parameter(self._initial_weights())
        self.bias = Parameter(torch.zeros(size))

    @classmethod
    def from_arrays(
        cls,
        weight: Data,
        bias: Data,
        n_visible: int | None = None,
        offset: float = 0,
        *,
        units: str = "bernoulli",
    ) -> Self:
        """A machine with copies of these parameters, and an edge wherever `weight` is not zero.

        Args:
            weight: A dense or sparse symmetric matrix with a zero diagonal.
            bias: One number for each unit, or one for all.
            n_visible: How many of the units, from the first on, are visible: by default all.
        """
        size, pairs, weights = read_couplings(weight)
        n_visible = size if n_visible is None else check_count("n_visible", n_visible, most=size)
        check_aligned(weight, bias, "bias")
        biases = as_tensor(bias, "bias").squeeze()
        if biases.shape not in [(), (size,)]:
            raise ValueError(f"bias has shape {tuple(biases.shape)}, but weight has {size} units")
        if not isinstance(offset, Real) or not math.isfinite(offset):
            raise ValueError(f"offset must be a finite number, not {offset!r}")
        machine = cls(n_visible, size - n_visible, pairs, units)
        ordered = weights[np.argsort(machine._ranks(pairs))]
        machine.edge_weights.detach().copy_(torch.from_numpy(ordered))
        machine.bias.detach().copy_(biases)
        machine.offset = float(offset)
        machine._check_finite()
        return machine

    @classmethod
    def from_ising(
        cls,
        couplings: Data,
        fields: Data = 0,
        offset: float = 0,
        *,
        n_visible: int | None = None,
        units: str = "spin",
    ) -> Self:
        """The machine with the `Ising` score, in which a positive coupling aligns two spins."""
        spins = cls.from_arrays(couplings, fields, n_visible, offset, units="spin")
        return spins if units == "spin" else spins.with_units(units)

    @classmethod
    def semi_restricted(
        cls, n_visible: int, n_hidden: int, edges: Data = (), units: str = "bernoulli"
    ) -> Self:
        """An RBM that also has these `edges` among its visible units."""
        n_visible = check_count("n_visible", n_visible)
        n_hidden = check_count("n_hidden", n_hidden, 0, MOST_EDGES // n_visible)
        across = np.indices((n_visible, n_hidden)).reshape(2, -1).T + np.array([0, n_visible])
        return cls(n_visible, n_hidden, np.vstack([read_pairs(edges, n_visible), across]), units)

    @classmethod
    def with_confident_edges(
        cls,
        data: Data,
        n_hidden: int = 0,
        *,
        share: float | Sequence[float] | None = None,
        alpha: float | None = None,
        folds: int = 5,
        units: str = "bernoulli",
        **options: Any,
    ) -> Self:
        """A `semi_restricted` machine with the edges most confident in `data`, fitted to it.

        Give one `share` of the pairs to keep, or the level `alpha` of a test. Otherwise
        cross-validation in `folds` folds chooses among the shares listed, or among
        `geometry.SHARES`. The other `options` go to `fit`.
        """

        def fit(edges: Data, rows: Data) -> Any:
            return cls.semi_restricted(rows.shape[1], n_hidden, edges, units).fit(rows, **options)

        data = data if hasattr(data, "shape") else as_tensor(data, "data")
        if "weights" in options:
            raise ValueError("edges are selected from unweighted rows, so weights cannot be given")
        if alpha is None and not isinstance(share, Real):
            shares = confident.SHARES if share is None else share
            scores = confident.cross_validate_edges(data, fit, shares, folds, options.get("seed"))  # type: ignore[arg-type]
            share = max(scores, key=scores.__getitem__)
        return fit(confident.select_edges(data, share=share, alpha=alpha), data)  # type: ignore[arg-type]

    @property
    def weight(self) -> Tensor:
        """A copy of the weights as a symmetric matrix: a sparse one beyond 4,096 units."""
        ends = torch.cat([self.edges, self.edges.flip(1)]).T
        values, shape = self.edge_weights.detach().repeat(2), self.bias.shape * 2
        matrix = torch.sparse_coo_tensor(ends, values, shape, check_invariants=False)
        return matrix.to_dense() if len(self.bias) <= _MOST_DENSE else matrix.coalesce()

    def with_units(self, units: str) -> Self:
        """A copy with the same scores and log Z, whose units are off at 0 or at −1."""
        other = type(self)(self.n_visible, self.n_hidden, self.edges, units).to(self.bias)
        # The old states are shift + scale × the new ones.
        scale = (1 - self.columns.low) / (1 - other.columns.low)
        energy = self.energy().double()
        shift = {a: torch.full_like(bias, 1 - scale) for a, bias in energy.biases.items()}
        other.bias.detach().copy_(scale * torch.cat([energy.field(a, shift) for a in shift]))
        other.edge_weights.detach().copy_(scale**2 * self.edge_weights.detach())
        other.anchors.copy_(self.anchors)
        other.offset = float(energy.score(shift))
        other.columns = replace(other.columns, names=self.columns.names)
        return other

    def to_ising(self) -> Ising:
        """The couplings, fields and offset that give ±1 spins the same scores."""
        spins = self.with_units("spin")
        return Ising(spins.weight, spins.bias.detach(), spins.offset)

    def fit(
        self,
        data: Data,
        *,
        valid: Data | Literal[False] = None,
        weights: Data = None,
        method: str = "pcd",
        k: int | None = None,
        epochs: float | None = None,
        batch_size: int | None = None,
        chains: int | None = None,
        learning_rate: float | None = None,
        schedule: str | Schedule = "hold",
        centered: bool = True,
        weight_decay: float | None = None,
        early_stopping: bool = True,
        time_limit: float | None = None,
        progress: bool | None = None,
        checkpoint: PathLike | Checkpoint | None = None,
        seed: int | None = None,
    ) -> Self:
        """Raise the likelihood of `data` by the two-phase rule, and return the model.

        The options are those of `RBM.fit`.

        Args:
            method: "exact" (small machines and thin graphs), "cd", "pcd" or "pt"; or, with no
                hidden units, "pseudo-likelihood", which needs no sampling.
        """
        check_choice("method", method, [*energy_fitting.METHODS, "pseudo-likelihood"])
        options = Options.among(locals())
        if method == "pseudo-likelihood":
            self._refuse_hidden(f"method={method!r}")
        chosen = energy_fitting.Method(method, k, chains, centered)
        chosen.check_fits(self.energy(), batch_size)
        with self._unchanged_if_refused():
            train, held = self._training_data(data, valid, weights, early_stopping)
            if method == "pseudo-likelihood" and train.incomplete:
                raise ValueError('the pseudo-likelihood needs complete rows; use method="pcd"')
            with fitting(self, options, train, held) as (options, generator):
                self._begin(train, generator)
                self._fit_energy(train, held, chosen, options, generator, self.history)
        return self

    def pseudo_log_likelihood(self, x: Data) -> Estimate:
        """The mean Σ_i log p(x_i | the other columns). It needs no Z, and is not a likelihood."""
        self._refuse_hidden("the pseudo-likelihood")
        return likelihood.pseudo_log_likelihood(self.energy(), self.columns.read(x))

    def score(self, states: Data) -> Tensor:
        """Minus the energy of states of all units, the visible ones first; shape (rows,)."""
        every = Columns(len(self.bias), low=self.columns.low) if self.n_hidden else self.columns
        energy, rows = self.energy().double(), every.read(states, "states")
        parts = (energy.split(part.to(energy.biases["x"]), ["x", "h1"]) for part in chunks(rows))
        return torch.cat([energy.score(part) for part in parts])

    def marginals(
        self, method: str = "auto", *, draws: int = 4000, seed: int | None = None
    ) -> Tensor:
        """p(unit = 1) of every unit, shape (n_visible + n_hidden,).

        Args:
            method: "exact" enumerates or eliminates. "tempered" averages draws as from `sample`,
                "pt" those of parallel tempering, and "gibbs" those of plain chains. "mean-field"
                is the best of 16 local optima. "auto" is "exact" where cheap, or else "tempered".
            draws: How many states the samplers average.
        """
        draws = check_count("draws", draws, most=2**31 // len(self.bias))
        found = unit_means.unit_means(
            self.energy(), self._anchors(), method, draws, self._generator(seed)
        )
        low = self.columns.low
        return ((join(found, self.layers) - low) / (1 - low)).to(self.bias)

    def anneal(
        self,
        n: int = 16,
        *,
        steps: int = 1000,
        temperatures: tuple[float, float] | None = None,
        seed: int | None = None,
    ) -> Tensor:
        """The states of all units in which `n` runs of simulated annealing end, the best first.

        Args:
            steps: The sweeps of each run. It then settles at zero temperature.
            temperatures: The first and the last; by default they suit the weights' sizes.
        """
        n, steps = self._drawable(n), check_count("steps", steps, most=10**8)
        energy = self.energy()
        if temperatures is not None and np.shape(temperatures) != (2,):
            raise ValueError("temperatures must be a pair: the first and the last")
        hot, cold = annealing.temperatures(energy) if temperatures is None else temperatures
        hot, cold = check_number("a temperature", hot), check_number("a temperature", cold)
        ended = annealing.anneal(energy, n, steps, hot, cold, self._generator(seed))
        states = join(ended, self.layers)
        return states[self.score(states).argsort(descending=True, stable=True)]

    @classmethod
    def restore(cls, tensors: dict[str, Tensor], description: dict[str, Any]) -> Self:
        config = description["config"] | {"edges": tensors["edges"].numpy()}
        machine = super().restore(tensors, description | {"config": config})
        if (np.diff(machine._ranks(machine.edges.numpy())) <= 0).any():
            raise ValueError("its edges are out of order")
        return machine

    def extra_repr(self) -> str:
        sizes = f"n_visible={self.n_visible}, n_hidden={self.n_hidden}"
        return f"{sizes}, {len(self.edges):,} edges, units={self.units!r}"

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        theirs = state.get(f"{prefix}edges", self.edges)
        if not self.edges.is_meta and not torch.equal(theirs.cpu(), self.edges.cpu()):
            raise ValueError("these parameters belong to a machine with other edges")
        super()._load_from_state_dict(state, prefix, *rest)

    def _ranks(self, pairs: Any) -> Any:
        """Numbers that sort edges into `_BLOCKS`, and then as in a matrix."""
        size, (first, second) = self.n_visible + self.n_hidden, pairs.T
        block = (first >= self.n_visible).astype(np.int64) + (second >= self.n_visible)
        return (block * size + first) * size + second

    def _find_graphs(self) -> dict[Pair, Graph]:
        """A full block between the layers is a matrix, and an empty one within a layer nothing."""
        graphs, starts = {}, {"x": 0, "h1": self.n_visible}
        for (a, b), pairs in zip(_BLOCKS, self.edges.split(self._counts), strict=True):
            shape = self.layers[a], self.layers[b]
            if len(pairs) != (0 if a == b else math.prod(shape)):
                graphs[a, b] = Graph(pairs[:, 0] - starts[a], pairs[:, 1] - starts[b], shape)
        return graphs

    def _bare_energy(self) -> Energy:
        parts = dict(zip(_BLOCKS, self.edge_weights.split(self._counts), strict=True))
        if ("x", "h1") not in self._graphs:
            parts["x", "h1"] = parts["x", "h1"].view(self.n_visible, self.n_hidden)
        weights = {(a, b): part for (a, b), part in parts.items() if a != b or len(part)}
        biases = dict(zip(self.layers, self.bias.split(list(self.layers.values())), strict=True))
        units = dict.fromkeys(self.layers, UNITS[self.units])
        return Energy(units, biases, weights, offset=self.offset, graphs=self._graphs)

    def _initial_weights(self) -> Tensor:
        """Visible units' own edges soon explain all pairs. Hidden units then learn only from
        higher moments, which faint weights hardly feel, so theirs begin larger than an RBM's.
        """
        noise = torch.randn(len(self.edges), generator=make_generator(0))
        noise[: self._counts[0]] = 0
        return 2 * noise / math.sqrt(sum(self.layers.values())) / (1 - self.columns.low) ** 2

    def _untrained(self) -> bool:
        now = self.edge_weights.detach().float().cpu()
        return not self.bias.any() and torch.allclose(now, self._initial_weights(), atol=1e-6)

    def _refuse_hidden(self, what: str) -> None:
        if self.n_hidden:
            raise ValueError(f"{what} is for machines with no hidden units")

    def _config(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ["n_visible", "n_hidden", "units"]}

    def _additions(self) -> dict[str, Any]:
        return {"offset": self.offset}

    def _rebuild(self, description: dict[str, Any]) -> None:
        self.offset = float(description["offset"])


def _distinct(numbers: Any) -> Any:
    """In order. `np.unique` hashes them first, which takes many times as long."""
    ordered = np.sort(numbers)
    return ordered[np.diff(ordered, prepend=-1) > 0]
