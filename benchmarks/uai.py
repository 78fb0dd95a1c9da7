"""log Z and marginals of the UAI 2014 instances, by default and by AIS, against their answers."""

import math
from functools import partial

import numpy as np

import pgmzoo as pz
from benchmarks.common import data_path, header, row, timed


def main() -> None:
    pz.BoltzmannMachine(5).log_partition("ais")
    exact = ["log Z: error / rounding", "s", "Marginals: error", "s"]
    header("Instance", *exact, "AIS: error", "Interval", "s")
    for path in sorted(data_path("uai").glob("*.uai")):
        machine, digits = pz.load(path), path.with_suffix(".uai.PR").read_text().split()[-1]
        truth = float(digits) * math.log(10)
        rounding = 0.5 * 10 ** (math.floor(math.log10(abs(float(digits)))) - 5) * math.log(10)
        published = np.array(path.with_suffix(".uai.MAR").read_text().split()[2:], float)[2::3]
        log_z, first = timed(machine.log_partition)
        marginals, second = timed(machine.marginals)
        annealed, third = timed(partial(machine.log_partition, "ais", seed=0))
        low, high = annealed.interval[0] - rounding - truth, annealed.interval[1] + rounding - truth
        row(
            path.stem,
            f"{abs(log_z.value - truth) / rounding:.2f}",
            f"{first:.1f}",
            f"{np.abs(marginals.numpy() - published).max():.1e}",
            f"{second:.1f}",
            f"{annealed.value - truth:+.3f}",
            f"[{low:+.3f}, {high:+.3f}]",
            f"{third:.1f}",
        )
