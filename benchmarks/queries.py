"""Exact queries of every variable, under random evidence, against pgmpy's variable elimination."""

from pathlib import Path

import numpy as np
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import BIFReader

import pgmzoo as pz
from benchmarks.common import data_path, header, race, row


def compare(path: Path) -> None:
    net, peer = pz.load(path), VariableElimination(BIFReader(str(path)).get_model())
    rng, queries = np.random.default_rng(0), []
    for variable, (_, case) in zip(
        net.variables, net.sample(len(net.variables), seed=0).iterrows(), strict=True
    ):
        others = case.drop(variable)
        queries.append((variable, others[rng.random(len(others)) < 0.25].to_dict()))

    def ours() -> list[dict]:
        return [net.query(variable, evidence) for variable, evidence in queries]

    def theirs() -> list:
        return [
            peer.query([variable], evidence, show_progress=False) for variable, evidence in queries
        ]

    gap = max(
        abs(answer[state] - factor.values[place])
        for (variable, _), answer, factor in zip(queries, ours(), theirs(), strict=True)
        for place, state in enumerate(factor.state_names[variable])
    )
    own, other = (1000 * t / len(queries) for t in race({"ours": ours, "pgmpy": theirs}).values())
    row(path.stem, len(queries), f"{gap:.0e}", f"{own:.2f}", f"{other:.2f}", f"{other / own:.1f}×")


def main() -> None:
    header("Network", "Variables", "Largest difference", "pgmzoo, ms", "pgmpy, ms", "Ratio")
    for path in sorted(data_path("bif").glob("*.bif")):
        compare(path)
