"""The published RBM with 100 chains: Gibbs and AIS against every peer, and the machine's limit."""

import time

import numba
import numpy as np
import torch
from rbms.partition_function.ais import compute_partition_function_ais

import pgmzoo as pz
from benchmarks.common import header, published_rbm, race, row
from benchmarks.jitted import jax_run
from benchmarks.peers import gibbs_runs, in_rbms
from pgmzoo.kernels.compiler import aligned
from pgmzoo.kernels.lanes import WIDTH, lane_sum, load

CHAINS, OURS, THEIRS, RUNGS = 100, 600, 60, 1000  # Short calls can miss a slow spell.


@numba.njit
def _read(weights: np.ndarray, passes: int) -> float:
    total = load(weights, 0)
    for _ in range(passes):
        for first in range(0, len(weights), WIDTH):
            total = total + load(weights, first)
    return lane_sum(total)


def _floor(rbm: pz.RBM, start: torch.Tensor) -> tuple[float, float]:
    """Seconds in which all cores could read the rows of a sweep's flips from their two caches."""
    before = rbm.gibbs({"x": start}, seed=1)
    after = rbm.gibbs(before, seed=2)
    flips = {layer: float((after[layer] != before[layer]).sum()) for layer in after}
    wanted, floors = flips["x"] * rbm.n_hidden + flips["h1"] * rbm.n_visible, []
    for size in (2**12, 2**17):
        weights, passes = aligned(size), 2**30 // size
        weights[:] = 0
        _read(weights, 1)
        began = time.perf_counter()
        _read(weights, passes)
        floors.append(wanted / 2**30 * (time.perf_counter() - began) / torch.get_num_threads())
    return floors[0], floors[1]


def main() -> None:
    rbm, threads = published_rbm(), torch.get_num_threads()
    start = rbm.gibbs(torch.zeros(CHAINS, 784), steps=1000, seed=0)

    def anneal() -> int:
        return rbm.log_partition("ais", chains=CHAINS, steps=RUNGS, seed=0).details["sweeps"]

    def on_one_thread() -> None:
        torch.set_num_threads(1)
        rbm.gibbs(start, steps=OURS)
        torch.set_num_threads(threads)

    sweeps = {"pgmzoo": lambda: rbm.gibbs(start, steps=OURS), "one thread": on_one_thread}
    sweeps |= gibbs_runs(rbm, start, THEIRS) | {"jax.jit": jax_run(rbm, start, THEIRS, False)}
    rungs = {
        "pgmzoo": anneal,
        "rbms": lambda: compute_partition_function_ais(CHAINS, THEIRS, in_rbms(rbm)),
        "jax.jit": jax_run(rbm, start, THEIRS, True),
    }
    header("Work", "By", "µs", "Against pgmzoo")
    for work, entrants, count in [("Sweep", sweeps, OURS), ("AIS rung", rungs, anneal() / CHAINS)]:
        times = race(entrants, rounds=12)
        own = times["pgmzoo"] / count
        for name, seconds in times.items():
            each = seconds / (count if name in ("pgmzoo", "one thread") else THEIRS)
            row(work, name, f"{1e6 * each:,.0f}", f"{each / own:.1f}×")
    for cache, seconds in zip(["first", "second"], _floor(rbm, start), strict=True):
        row("A sweep's reads alone", f"the {cache}-level cache", f"{1e6 * seconds:,.0f}", "")
