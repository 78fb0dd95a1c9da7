"""Recall of MNIST digits with a tenth of their pixels flipped, and the capacity of Hebb's rule."""

import numpy as np

import pgmzoo as pz
from benchmarks.common import header, mnist, row

TRIALS, UNITS = 50, 4000


def main() -> None:
    rng, digits = np.random.default_rng(0), mnist("test").numpy() > 0
    header("Digits stored", "Rule", "Recalled exactly", f"Sets of {TRIALS} recalled whole")
    for count, method in [(20, "pseudo-inverse"), (100, "pseudo-inverse"), (20, "hebbian")]:
        right = []
        for stored in digits[: TRIALS * count].reshape(TRIALS, count, -1):
            probes = stored ^ (rng.random(stored.shape).argsort(1) < 78)
            recalled = pz.Hopfield(784).fit(stored, method=method).recall(probes)
            right.append((recalled.numpy() == stored).all(1))
        row(count, method, f"{np.mean(right):.1%}", np.all(right, 1).sum())

    print()
    loads, kept = [0.1, 0.12, 0.13, 0.14, 0.15, 0.16, 0.18], []
    for load in loads:
        patterns = rng.choice([-1, 1], (round(load * UNITS), UNITS))
        recalled = pz.Hopfield(UNITS).fit(patterns, method="hebbian").recall(patterns[:200])
        kept.append(((recalled.numpy() * patterns[:200]).mean(1) > 0.9).mean())
    header(f"Random patterns / {UNITS} units", *map(str, loads))
    row("Held, with an overlap above 0.9", *(f"{share:.0%}" for share in kept))
