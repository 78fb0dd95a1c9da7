"""A Bayesian network as numbered variables with a table each."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Evidence = dict[int, int]  # From variables to their states.


class Table(NamedTuple):
    scope: tuple[int, ...]  # A variable for each axis: the parents, and last the child.
    values: NDArray[np.float64]

    def given(self, evidence: Evidence) -> "Table":
        if evidence.keys().isdisjoint(self.scope):
            return self
        index = tuple(evidence.get(variable, slice(None)) for variable in self.scope)
        return Table(tuple(v for v in self.scope if v not in evidence), self.values[index])


@dataclass(frozen=True)
class Network:
    """Every variable has a higher number than its parents."""

    tables: dict[int, Table]

    def above(self, variables: list[int]) -> "Network":
        """These variables and their ancestors. The others sum to one, and so do not matter."""
        found, waiting = set(variables), list(variables)
        while waiting:
            new = set(self.tables[waiting.pop()].scope) - found
            found |= new
            waiting += new
        return Network({variable: self.tables[variable] for variable in sorted(found)})

    @property
    def smallest(self) -> float:
        return min(table.values.min() for table in self.tables.values())


class ImpossibleEvidenceError(ValueError):
    """The evidence has probability zero."""
