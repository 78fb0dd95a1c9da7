"""log Z of the published RBM under default settings; its authors give 451.28."""

from functools import partial

from benchmarks.common import header, published_rbm, row, spread, timed, warm_up


def main() -> None:
    warm_up()
    header("Seed", "log Z", "Seconds")
    for seed in range(5):
        estimate, seconds = timed(partial(published_rbm().log_partition, seed=seed))
        row(seed, spread(estimate), f"{seconds:.1f}")
