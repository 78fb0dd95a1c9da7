"""Symmetric travelling-salesman problems in the format of TSPLIB (Reinelt 1991)."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from pgmzoo.core.checks import check_choice, check_count
from pgmzoo.models.salesman import MOST_CITIES, TravellingSalesman

Floats = NDArray[np.float64]


def _geographical(points: Floats) -> Floats:
    """Whole kilometres between places in degrees.minutes, with the format's own π and radius."""
    degrees = np.trunc(points)
    north, east = (3.141592 * (degrees + 5 * (points - degrees) / 3) / 180).T
    across = np.cos(east[:, None] - east)
    apart, together = np.cos(north[:, None] - north), np.cos(north[:, None] + north)
    cosine = ((1 + across) * apart - (1 - across) * together) / 2
    return np.floor(6378.388 * np.arccos(cosine.clip(-1, 1)) + 1)


_METRICS: dict[str, Callable[[Floats], Floats]] = {
    "EUC_2D": lambda points: np.floor(cdist(points, points) + 0.5),
    "CEIL_2D": lambda points: np.ceil(cdist(points, points)),
    "ATT": lambda points: np.ceil(np.sqrt(cdist(points, points, "sqeuclidean") / 10)),
    "GEO": _geographical,
}
_LAYOUTS: dict[str, Callable[[int], Any]] = {
    "FULL_MATRIX": lambda n: tuple(np.indices((n, n)).reshape(2, -1)),
    "UPPER_ROW": lambda n: np.triu_indices(n, 1),
    "LOWER_ROW": lambda n: np.tril_indices(n, -1),
    "UPPER_DIAG_ROW": np.triu_indices,
    "LOWER_DIAG_ROW": np.tril_indices,
}


def parse_tsplib(text: str) -> TravellingSalesman:
    text = text.upper()
    fields = dict(re.findall(r"^[ \t]*(\w+)[ \t]*:[ \t]*(\S+)", text, re.MULTILINE))
    check_choice("TYPE", fields.get("TYPE", "TSP"), ["TSP"])
    if "FIXED_EDGES_SECTION" in text:
        raise ValueError("it fixes some edges, which the net cannot do")
    if not fields.get("DIMENSION", "").isdecimal():
        raise ValueError("it gives no DIMENSION")
    size = check_count("DIMENSION", int(fields["DIMENSION"]), 3, MOST_CITIES)
    metric, layout = fields.get("EDGE_WEIGHT_TYPE"), fields.get("EDGE_WEIGHT_FORMAT")
    check_choice("EDGE_WEIGHT_TYPE", metric, ["EXPLICIT", *_METRICS])
    if metric == "EXPLICIT":
        check_choice("EDGE_WEIGHT_FORMAT", layout, _LAYOUTS)
        places, distances = _LAYOUTS[str(layout)](size), np.zeros((size, size))
        values = _section(text, "EDGE_WEIGHT_SECTION", len(places[0]))
        distances[places[::-1]] = values
        distances[places] = values
    else:
        nodes = _section(text, "NODE_COORD_SECTION", 3 * size).reshape(size, 3)
        distances = _METRICS[str(metric)](nodes[nodes[:, 0].argsort(kind="stable"), 1:])
    np.fill_diagonal(distances, 0)
    return TravellingSalesman(distances)


def _section(text: str, name: str, count: int) -> Floats:
    found = re.search(rf"{name}\s*:?((?:[\s\d.+-]|(?<=\d)E(?!OF))*)", text)
    values = np.array(found[1].split() if found else [], float)
    if len(values) != count:
        raise ValueError(f"its {name} has {len(values):,} numbers, and should have {count:,}")
    return values
