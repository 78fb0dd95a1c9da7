"""Microseconds per Gibbs sweep of all chains, through each library's public call."""

import torch

import pgmzoo as pz
from benchmarks.common import header, published_rbm, race, row
from benchmarks.peers import gibbs_runs

# Visible units, hidden units, chains and sweeps. Random weights flip half the units in each sweep.
RANDOM = [
    (64, 32, 1, 2000),
    (64, 32, 2000, 100),
    (200, 1000, 30, 200),
    (784, 500, 1, 1000),
    (784, 500, 100, 100),
    (2000, 2000, 1, 500),
    (2000, 2000, 100, 30),
    (2000, 2000, 2000, 5),
]


def compare(name: str, rbm: pz.RBM, chains: int, steps: int) -> None:
    start = rbm.gibbs(torch.zeros(chains, rbm.n_visible), steps=min(10 * steps, 1000), seed=0)
    ours = {"pgmzoo": lambda: rbm.gibbs(start, steps=steps)}
    times = race(ours | gibbs_runs(rbm, start, steps))
    ratio = min(t for peer, t in times.items() if peer != "pgmzoo") / times["pgmzoo"]
    row(name, chains, *(f"{1e6 * t / steps:,.1f}" for t in times.values()), f"{ratio:.1f}×")


def main() -> None:
    header("Model", "Chains", "pgmzoo", "scikit-learn", "learnergy", "rbms", "Against the fastest")
    for chains, steps in [(1, 1000), (2000, 20)]:
        compare("published", published_rbm(), chains, steps)
    generator = torch.Generator().manual_seed(0)
    for visible, hidden, chains, steps in RANDOM:
        weight = torch.randn(visible, hidden, generator=generator) / visible**0.5
        rbm = pz.RBM.from_arrays(weight, torch.zeros(visible), torch.zeros(hidden))
        compare(f"random {visible} × {hidden}", rbm, chains, steps)
