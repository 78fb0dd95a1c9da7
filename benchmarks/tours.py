"""The salesman network's tours on TSPLIB instances, against their optima, over three seeds."""

from functools import partial

import pgmzoo as pz
from benchmarks.common import data_path, header, row, timed

OPTIMA = {"burma14": 3323, "ulysses16": 6859, "gr17": 2085, "bays29": 2020}


def main() -> None:
    pz.BoltzmannMachine(5).anneal()
    header("Instance", "Above the optimum", "Most seconds")
    for name, optimum in OPTIMA.items():
        net = pz.load(data_path(f"tsplib/{name}.tsp"))
        tours, times = zip(*(timed(partial(net.solve, seed=n)) for n in range(3)), strict=True)
        row(name, ", ".join(f"{t.length / optimum - 1:.1%}" for t in tours), f"{max(times):.1f}")
