"""Peak memory of a fit in a new process, beyond the imports and the data as float32 (Linux)."""

import multiprocessing
import tempfile

from benchmarks.common import data_path, header, megabytes, row


def _fit(name: str, hidden: int, cache: str) -> tuple[float, float]:
    import numba

    numba.config.CACHE_DIR = cache
    import pgmzoo as pz
    import pgmzoo.io.data

    rbm, before = pz.RBM, megabytes("VmRSS")
    rows = pz.read_data(data_path(name))
    rbm(rows.shape[1], hidden).fit(rows, time_limit=45)
    size = 4 * rows.numel() / 1e6
    return size, megabytes("VmHWM") - before - size


def main() -> None:
    header("Data", "Kernels", "Data as float32, MB", "Beyond it, reading included, MB")
    with tempfile.TemporaryDirectory() as cache:
        for kernels in ("compiled in the run", "cached"):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                name = "binarized_mnist/binarized_mnist_train.amat.gz"
                size, extra = pool.apply(_fit, (name, 500, cache))
            row("MNIST, 500 hidden units", kernels, f"{size:.0f}", f"{extra:.0f}")
