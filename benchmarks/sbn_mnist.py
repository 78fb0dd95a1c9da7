"""The test bound of an SBN 200-200-200 on binarized MNIST after a timed fit."""

from functools import partial

import pgmzoo as pz
from benchmarks.common import header, mnist, row, spread, timed


def main() -> None:
    train, valid, test = mnist("train"), mnist("valid"), mnist("test")
    pz.SBN([784, 200]).fit(valid, epochs=0.1)  # Compiles or loads the kernels.
    fit = partial(pz.SBN([784, 200, 200, 200]).fit, train, valid=valid, time_limit=240, seed=0)
    sbn, seconds = timed(fit)
    header("Step", "Seconds", "Result")
    row("fit", f"{seconds:.0f}", f"{sbn.history.fits[0]['updates']:,} updates")
    for method in ("elbo", "importance", "ais"):
        estimate, seconds = timed(partial(sbn.log_likelihood, test, method, seed=0))
        row(f"test, {method}", f"{seconds:.0f}", spread(estimate))
