"""The sparse belief net that an expert writes down."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pgmzoo.core.checks import check_choice, check_count
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.files import PathLike, write_tensors
from pgmzoo.core.randomness import numpy_generator
from pgmzoo.core.rows import Data, is_frame
from pgmzoo.core.tables import ImpossibleEvidenceError, Network, Table
from pgmzoo.inference import elimination, table_mean_field, table_sampling

ROUNDING = 2e-3  # How far from 1 a row of a table may sum; it is then rescaled.
_SHARP = 1e-3  # With a smaller entry, elimination checks the evidence and the sampler if it can.
_MOST_DRAWN = 2**28  # Rows × variables.


class BayesNet(torch.nn.Module):
    """A Bayesian network of discrete variables. `pgmzoo.load` reads one from a `.bif` file.

    Args:
        tables: For each variable, its probabilities: an axis for each parent, and last its own.
        parents: For each variable that has any, its parents, in the order of those axes.
        states: For each variable, the names of its states. By default they are 0, 1, ….
        name: A prefix for its Pyro sites, as "name.variable".

    Example:
        >>> import pgmzoo as pz
        >>> either = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
        >>> net = pz.BayesNet({"A": [0.5, 0.5], "B": [0.5, 0.5], "C": either}, {"C": ["A", "B"]})
        >>> round(net.query("B", {"C": 1})[1], 3), net.query("B", {"C": 1, "A": 1})[1]
        (0.667, 0.5)
    """

    family = "bayes-net"

    def __init__(
        self,
        tables: Mapping[str, Any],
        parents: Mapping[str, Sequence[str]] | None = None,
        states: Mapping[str, Sequence[Hashable]] | None = None,
        *,
        name: str = "",
    ) -> None:
        super().__init__()
        parents, states = parents or {}, states or {}
        if not tables:
            raise ValueError("a BayesNet needs at least one table")
        self.name, self.variables = name, list(tables)
        given = {v: parents.get(v, ()) for v in tables}
        self.parents = {v: [p] if isinstance(p, str) else list(p) for v, p in given.items()}
        for named in (parents, states, *self.parents.values()):
            if unknown := [variable for variable in named if variable not in tables]:
                raise ValueError(f"unknown variable {unknown[0]!r}: it has no table")
        try:
            order = list(TopologicalSorter(self.parents).static_order())
        except CycleError as error:
            raise ValueError(
                f"the parents form a cycle: {' → '.join(map(str, error.args[1]))}"
            ) from None
        self._numbers = {variable: number for number, variable in enumerate(order)}
        arrays = {variable: _as_array(variable, table) for variable, table in tables.items()}
        names = {v: states.get(v, range(arrays[v].shape[-1])) for v in tables}
        self.states = {
            v: [s.item() if isinstance(s, np.generic) else s for s in names[v]] for v in tables
        }
        self._network = Network({n: self._table(v, arrays[v]) for v, n in self._numbers.items()})

    @property
    def tables(self) -> dict[str, NDArray[np.float64]]:
        """Copies of the tables."""
        return {v: self._network.tables[self._numbers[v]].values.copy() for v in self.variables}

    def query(
        self,
        variable: str,
        evidence: Mapping[str, Hashable] | None = None,
        method: str = "exact",
        *,
        chains: int = 1000,
        steps: int = 100,
        seed: int | None = None,
    ) -> dict[Hashable, float]:
        """P(variable | evidence), as {state: probability}.

        Args:
            evidence: From variables to their observed states.
            method: "exact" (variable elimination), "gibbs" (with a `MixingWarning` if its chains
                have not mixed) or "mean-field".
            chains, steps, seed: For "gibbs".
        """
        check_choice("method", method, ["exact", "gibbs", "mean-field"])
        asked = self._number(variable)
        known = {self._number(v): self._code(v, state) for v, state in _pairs(evidence)}
        network = self._network.above([asked, *known])
        try:
            exact = None
            if method != "exact" and network.smallest < _SHARP:
                with suppress(elimination.TooLargeError):
                    exact = elimination.marginal(network, asked, known)
            if method == "exact":
                answer = elimination.marginal(network, asked, known)
            elif asked in known:
                answer = np.eye(len(self.states[variable]))[known[asked]]
            elif method == "gibbs":
                most = _MOST_DRAWN // (50 * len(network.tables))
                size = check_count("chains", chains, 2, most), check_count("steps", steps, 2)
                answer = table_sampling.marginal(
                    network, asked, known, *size, numpy_generator(seed), exact
                )
            else:
                answer = table_mean_field.marginal(network, asked, known)
        except ImpossibleEvidenceError:
            raise ValueError(
                f"the evidence {dict(_pairs(evidence))} is impossible: its probability is zero"
            ) from None
        return dict(zip(self.states[variable], answer.tolist(), strict=True))

    def model(self, evidence: Mapping[str, Any] | None = None) -> dict[str, Tensor]:
        """The Pyro program, with a categorical site for each variable; it returns their values.

        A site's value is its state's position. `evidence` holds states, or tensors of positions.
        """
        import pyro
        from pyro.distributions import Categorical
        from pyro.ops.indexing import Vindex

        observed = {
            self._number(v): state
            if isinstance(state, Tensor)
            else torch.tensor(self._code(v, state))
            for v, state in _pairs(evidence)
        }
        values: dict[int, Tensor] = {}
        for variable, number in self._numbers.items():
            scope, table = self._network.tables[number]
            # As logits zeros stay impossible; torch would raise probabilities to a floor.
            logits = Vindex(torch.from_numpy(table).log())[
                (*(values[v] for v in scope[:-1]), slice(None))
            ]
            site = f"{self.name}.{variable}" if self.name else variable
            values[number] = pyro.sample(site, Categorical(logits=logits), obs=observed.get(number))
        return {variable: values[self._numbers[variable]] for variable in self.variables}

    def sample(self, n: int, *, seed: int | None = None) -> Any:
        """A data frame of `n` independent rows of states."""
        import pandas as pd

        n = check_count("n", n, most=_MOST_DRAWN // len(self.variables))
        drawn = table_sampling.ancestral(self._network, {}, n, numpy_generator(seed))
        columns = {v: pd.Index(self.states[v])[drawn[self._numbers[v]]] for v in self.variables}
        return pd.DataFrame(columns)

    def log_likelihood(self, x: Data) -> Estimate:
        """The exact mean log-probability of a data frame with a state of every variable."""
        if not is_frame(x) or len(x) == 0:
            raise ValueError("data must be a data frame with at least one row")
        if absent := [variable for variable in self.variables if variable not in x]:
            raise ValueError(f"data lacks the column {absent[0]!r}")
        codes = {}
        for variable, number in self._numbers.items():
            positions = {state: self._code(variable, state) for state in x[variable].unique()}
            codes[number] = x[variable].map(positions).to_numpy(np.intp)
        tables = list(self._network.tables.values())
        return Estimate.exact_mean(torch.from_numpy(table_sampling.log_prob(tables, codes)))

    def save(self, path: PathLike) -> None:
        """Write the network to a safetensors file, which `pgmzoo.load` opens."""
        _check_plain(self.states)
        tensors = {str(n): torch.from_numpy(table) for n, table in enumerate(self.tables.values())}
        config = {"parents": self.parents, "states": self.states, "name": self.name}
        write_tensors(path, tensors, {"family": self.family, "config": config})

    @classmethod
    def restore(cls, tensors: dict[str, Tensor], description: dict[str, Any]) -> Self:
        config = description["config"]
        _check_plain(config["states"])
        return cls({v: tensors[str(n)] for n, v in enumerate(config["states"])}, **config)

    def extra_repr(self) -> str:
        return f"{len(self.variables)} variables, {sum(map(len, self.parents.values()))} edges"

    def _number(self, variable: str) -> int:
        if variable not in self._numbers:
            raise ValueError(f"unknown variable {variable!r}; there are {_listed(self.variables)}")
        return self._numbers[variable]

    def _code(self, variable: str, state: Hashable) -> int:
        states = self.states[variable]
        if state not in states:
            raise ValueError(f"unknown state {state!r} of {variable!r}; it has {_listed(states)}")
        return states.index(state)

    def _table(self, variable: str, values: NDArray[np.float64]) -> Table:
        scope = [*self.parents[variable], variable]
        listed: dict[str, Sequence[Hashable]] = {"parent": scope, "state": self.states[variable]}
        for what, names in listed.items():
            if len(set(names)) < len(names):
                raise ValueError(f"{variable!r} has the same {what} twice")
        if values.shape != (shape := tuple(len(self.states[v]) for v in scope)):
            raise ValueError(
                f"the table of {variable!r} has shape {values.shape}, but {scope} need {shape}"
            )
        sums = values.sum(-1, keepdims=True)
        if (wrong := np.abs(sums - 1) > ROUNDING).any():
            row = {
                v: self.states[v][n]
                for v, n in zip(scope[:-1], np.argwhere(wrong)[0], strict=False)
            }
            where = f" given {row}" if row else ""
            raise ValueError(
                f"the table of {variable!r}{where} sums to {sums[wrong][0]:g}, not to one"
            )
        return Table(tuple(self._numbers[v] for v in scope), values / sums)


def _check_plain(states: Mapping[str, Sequence[Hashable]]) -> None:
    for variable, own in states.items():
        if not all(isinstance(state, str | int | float) and state == state for state in own):
            raise ValueError(f"to be saved, the states of {variable!r} must be text or numbers")


def _pairs(evidence: Any) -> list[tuple[str, Any]]:
    return [] if evidence is None else list(evidence.items())  # A row of a frame will do.


def _as_array(variable: str, table: Any) -> NDArray[np.float64]:
    if not isinstance(variable, str):
        raise ValueError(f"a variable's name must be a string, not {variable!r}")
    try:
        values = np.array(
            table.tolist() if isinstance(table, Tensor) else table, np.float64, order="C"
        )
    except (TypeError, ValueError):
        raise ValueError(f"the table of {variable!r} must be a regular array of numbers") from None
    if values.ndim == 0 or values.size == 0 or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"the table of {variable!r} must be an array of probabilities")
    return values


def _listed(names: Sequence[Any]) -> str:
    return ", ".join(map(repr, names[:12])) + (", …" if len(names) > 12 else "")
