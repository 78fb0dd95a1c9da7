"""Pairwise binary Markov networks in the format of the UAI inference competitions."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import sparse

from pgmzoo.core.checks import check_count
from pgmzoo.core.couplings import MOST_UNITS
from pgmzoo.models.boltzmann import BoltzmannMachine


def parse_uai(text: str) -> BoltzmannMachine:
    """Each table's logarithm is a constant, a bias for each variable, and a weight."""
    words = iter(text.split())
    if next(words, "").upper() not in ("MARKOV", "BAYES"):
        raise ValueError("it does not begin with MARKOV")
    size = check_count("the number of variables", _whole(words), most=MOST_UNITS)
    for variable in range(size):
        if (states := _whole(words)) != 2:
            raise ValueError(f"variable {variable} has {states} states; units have two")
    scopes = [_scope(words, factor, size) for factor in range(_whole(words))]
    bias, offset, entries = np.zeros(size), 0.0, []
    for factor, scope in enumerate(scopes):
        logs = _log_table(words, factor, 2 ** len(scope))
        offset += logs[0]
        for place, variable in enumerate(reversed(scope)):  # The last variable counts fastest.
            bias[variable] += logs[1 << place] - logs[0]
        if len(scope) == 2:
            entries.append((logs[3] - logs[2] - logs[1] + logs[0], *scope))
    if next(words, None) is not None:
        raise ValueError("it goes on after its last table")
    weights, *ends = np.array(entries).reshape(-1, 3).T
    half = sparse.coo_array((weights, np.array(ends, int)), (size, size))
    return BoltzmannMachine.from_arrays(half + half.T, bias, offset=offset)


def _whole(words: Iterator[str]) -> int:
    word = next(words, None)
    if word is None:
        raise ValueError("it ends too soon")
    if not word.isdecimal():
        raise ValueError(f"it has {word[:20]!r} where a count or an index belongs")
    return int(word)


def _scope(words: Iterator[str], factor: int, size: int) -> list[int]:
    if (order := _whole(words)) > 2:
        raise ValueError(
            f"factor {factor} is of higher order, with {order} variables; "
            "a Boltzmann machine has only pairwise ones"
        )
    scope = [_whole(words) for _ in range(order)]
    if max(scope, default=0) >= size or len(set(scope)) < order:
        raise ValueError(f"factor {factor} has the variables {scope}, of {size} counted from 0")
    return scope


def _log_table(words: Iterator[str], factor: int, length: int) -> list[float]:
    if (count := _whole(words)) != length:
        raise ValueError(f"factor {factor} has {count} entries; its variables need {length}")
    values = np.array([float(word) for word in islice(words, length)])
    if len(values) < length:
        raise ValueError("it ends too soon")
    if not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(
            f"factor {factor} has an entry that is zero, negative or not finite, "
            "which no finite weight can give"
        )
    return np.log(values).tolist()
