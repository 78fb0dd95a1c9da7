"""The test log-likelihood of a deep model on binarized MNIST after a quarter of an hour."""

from functools import partial

import pgmzoo as pz
from benchmarks.common import header, mnist, row, spread, timed, warm_up


def report(model: pz.DBN | pz.DBM, methods: list[str]) -> None:
    warm_up()
    train, valid, test = mnist("train"), mnist("valid"), mnist("test")
    _, seconds = timed(partial(model.fit, train, valid=valid, time_limit=900, seed=0))
    header("Step", "Seconds", "Result")
    stages = ", ".join(f"{fit['stage']} {fit['updates']:,}" for fit in model.history.fits)
    row("fit", f"{seconds:.0f}", f"updates: {stages}")
    log_z, seconds = timed(partial(model.log_partition, seed=0))
    row("log Z", f"{seconds:.0f}", spread(log_z))
    for method in methods:
        found, seconds = timed(
            partial(model.log_likelihood, test, method, log_partition=log_z, seed=0)
        )
        row(f"test, {method}", f"{seconds:.0f}", spread(found))
