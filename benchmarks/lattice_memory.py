"""The memory that building a square lattice of spins and drawing 16 samples adds to a process."""

import multiprocessing

import pgmzoo as pz
from benchmarks.common import header, megabytes, row, timed
from benchmarks.sites import lattice


def draw(side: int) -> None:
    half = lattice(side, 0.3)
    pz.BoltzmannMachine.from_ising(half + half.T).sample(16, method="tempered", seed=0)


def measure(side: int) -> None:
    draw(10)
    before = megabytes("VmRSS")
    _, seconds = timed(lambda: draw(side))
    added = megabytes("VmHWM") - before
    row(f"{side**2:,}", f"{2 * side * (side - 1):,}", f"{added:,.0f}", f"{seconds:.1f}")


def main() -> None:
    header("Units", "Edges", "Added MB", "Seconds")
    for side in 317, 634:
        process = multiprocessing.get_context("spawn").Process(target=measure, args=(side,))
        process.start()
        process.join()
