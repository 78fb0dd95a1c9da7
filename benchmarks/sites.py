"""Nanoseconds per single-site Gibbs update of ±1 spins at β = 1, against dwave-samplers."""

from typing import Any

import numpy as np
from scipy import sparse

import pgmzoo as pz
from benchmarks.common import header, race, row
from benchmarks.peers import dwave_run

UPDATES = 2e7


def dense(size: int, scale: float) -> Any:
    half = np.triu(np.random.default_rng(0).normal(0, scale / size**0.5, (size, size)), 1)
    return sparse.coo_array(half)


def lattice(side: int, scale: float) -> Any:
    line, same = sparse.eye_array(side, k=1), sparse.eye_array(side)
    half = (sparse.kron(line, same, "csr") + sparse.kron(same, line, "csr")).tocoo()
    half.data = scale * np.random.default_rng(0).choice([-1.0, 1.0], half.nnz)
    return half


def compare(name: str, half: Any, chains: int) -> None:
    size, machine = half.shape[0], pz.BoltzmannMachine.from_ising(half + half.T)
    sweeps = int(UPDATES / chains / size)
    start = machine.gibbs(np.ones((chains, size)), steps=200, seed=0)
    run = dwave_run(machine.weight, machine.bias.detach(), start, sweeps)
    ended, inner = {}, []

    def theirs() -> None:
        ended["theirs"] = run()
        inner.append(ended["theirs"].info["timing"]["sampling_ns"] / 1e9)

    own, _ = race(
        {"ours": lambda: machine.gibbs(start, steps=sweeps), "theirs": theirs}, 3
    ).values()
    peer = min(inner)  # Its own clock, which leaves out its conversions.
    scores = machine.score(start).mean() / size, -ended["theirs"].record.energy.mean() / size
    times = (f"{1e9 * seconds / (sweeps * chains * size):.2f}" for seconds in (own, peer))
    row(name, chains, *times, f"{peer / own:.1f}×", "{:.2f}, {:.2f}".format(*scores))


def main() -> None:
    header("Spins", "Chains", "pgmzoo", "dwave", "Ratio", "Mean score per spin")
    for chains in 16, 1:
        compare("500, dense, N(0, 1 / n)", dense(500, 1), chains)
        compare("100 × 100, ±0.5", lattice(100, 0.5), chains)
    compare("500, dense, N(0, 9 / n)", dense(500, 3), 16)
    compare("3000, dense, N(0, 1 / n)", dense(3000, 1), 16)
    compare("20, dense, N(0, 1 / n)", dense(20, 1), 16)
    compare("100 × 100, ±0.2", lattice(100, 0.2), 16)
    compare("100 × 100, ±1.5", lattice(100, 1.5), 16)
