"""The Bayesian Interchange Format, as in the bnlearn repository."""

import math
import re

import numpy as np
from numpy.typing import NDArray

from pgmzoo.models.bayes_net import BayesNet

_MOST_ENTRIES = 2**26  # Of one table.
_NOISE = re.compile(r'("[^"]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_PROPERTY = re.compile(r'(?<=[{;])\s*property\s(?:"[^"]*"|[^;"])*;', re.IGNORECASE)
_VARIABLE = re.compile(
    r'\bvariable\s+("[^"]*"|[^\s{]+)\s*\{\s*type\s+discrete\s*\[\s*(\d+)\s*\]\s*\{([^}]*)\}',
    re.IGNORECASE,
)
_PROBABILITY = re.compile(r"\bprobability\s*\(([^)]*)\)\s*\{([^}]*)\}", re.IGNORECASE)
_ENTRY = re.compile(r"\s*(?:\((.*)\)|(table|default)\b)(.*)", re.IGNORECASE | re.DOTALL)


def parse_bif(text: str) -> BayesNet:
    text = _PROPERTY.sub("", _NOISE.sub(lambda found: found[1] or " ", text))
    states: dict[str, list[str]] = {}
    for name, count, listed in _VARIABLE.findall(text):
        if (variable := name.strip('"')) in states:
            raise ValueError(f"{variable!r} is declared twice")
        states[variable] = _words(listed)
        if len(states[variable]) != int(count):
            raise ValueError(f"{variable!r} lists {len(states[variable])} of its {count} states")
    if not states:
        raise ValueError("it declares no discrete variable")
    tables, parents = {}, {}
    for heading, body in _PROBABILITY.findall(text):
        child, *others = _words(heading.replace("|", ","), spaces=True) or [""]
        parents[child] = others
        if unknown := [variable for variable in [child, *parents[child]] if variable not in states]:
            raise ValueError(f"unknown variable {unknown[0]!r} in the table of {child!r}")
        if child in tables:
            raise ValueError(f"{child!r} has two tables")
        tables[child] = _table(child, [states[v] for v in [*parents[child], child]], body)
    if absent := [variable for variable in states if variable not in tables]:
        raise ValueError(f"{absent[0]!r} has no table; is the file cut short?")
    return BayesNet({variable: tables[variable] for variable in states}, parents, states)


def _words(text: str, spaces: bool = False) -> list[str]:
    """Names between commas or, if there are none, between spaces."""
    bare = r'[^\s,"]+' if spaces or "," not in text else r'[^\s,"][^,"]*'
    return [word.strip().strip('"') for word in re.findall(rf'"[^"]*"|{bare}', text)]


def _table(child: str, axes: list[list[str]], body: str) -> NDArray[np.float64]:
    shape = [len(states) for states in axes]
    if math.prod(shape) > _MOST_ENTRIES:
        raise ValueError(f"the table of {child!r} passes the limit of {_MOST_ENTRIES:,} entries")
    table, default, decimals = np.full(shape, np.nan), np.full(shape[-1], np.nan), 2
    for entry in filter(str.strip, body.split(";")):
        try:
            found = _ENTRY.fullmatch(entry)
            row, kind, numbers = found.groups() if found else ("", "", "?")
            words = _words(numbers, spaces=True)
            values = np.array(words, float)
            decimals = max(decimals, *(len(word.partition(".")[2]) for word in words))
            if kind is None:
                labels = [row.strip().strip('"')] if len(axes) == 2 else _words(row)
                place = tuple(s.index(label) for s, label in zip(axes[:-1], labels, strict=True))
                table[place] = values.reshape(shape[-1])
            elif kind.lower() == "default":
                default = values.reshape(shape[-1])
            else:  # Here the child's state counts slowest.
                table[...] = np.moveaxis(values.reshape(shape[-1], *shape[:-1]), 0, -1)
        except (TypeError, ValueError):
            raise ValueError(
                f"in the table of {child!r}, {entry.strip()[:60]!r} has an unknown state or the "
                "wrong numbers"
            ) from None
    table = np.where(np.isnan(table), default, table)
    if np.isnan(table).any():
        gap = np.argwhere(np.isnan(table))[0]
        given = [states[n] for states, n in zip(axes[:-1], gap, strict=False)]
        raise ValueError(f"the table of {child!r} has no row for {given}")
    # Thirds written as 0.33 are rounding. Anything further off is left for `BayesNet` to refuse.
    sums = table.sum(-1, keepdims=True)
    rounded = np.abs(sums - 1) < min(shape[-1] * 0.5 * 10.0**-decimals, 0.05) - 1e-9
    return table / np.where(rounded, sums, 1)
