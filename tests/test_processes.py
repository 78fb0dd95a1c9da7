"""The kernels after a fork, from two threads at once, and where nothing can be cached."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import torch
from oracle import random_rbm

import pgmzoo as pz
from pgmzoo.kernels.compiler import inner
from pgmzoo.kernels.threads import spread, threads_for

RBM, ROWS = random_rbm(300, 200, 0.1), np.eye(200, 300)


def work(seed):
    """Returns arrays, which travel between processes as plain bytes."""
    (torch.ones(500, 500) @ torch.ones(500, 500)).sum()  # torch's own threads.
    return RBM.gibbs(ROWS, steps=50, seed=seed).numpy()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_a_forked_child_draws_what_its_parent_does(threads):
    threads(2)
    expected = work(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(work, [0]).get(300), expected)


def test_two_threads_at_once_get_what_each_gets_alone():
    def fit(seed):
        return work(seed), pz.RBM(300, 20).fit(ROWS, epochs=30, seed=seed).weight.detach().numpy()

    alone = list(map(fit, range(4)))
    with ThreadPoolExecutor(2) as pool:
        for together, expected in zip(pool.map(fit, range(4)), alone, strict=True):
            np.testing.assert_array_equal(together[0], expected[0])
            np.testing.assert_allclose(together[1], expected[1], atol=1e-4)


def test_kernels_run_where_no_folder_can_be_written_and_without_openmp(tmp_path):
    """Even root cannot make a folder below a file."""
    (tmp_path / "file").touch()
    places = (
        "UserProvidedCacheLocator,UserWideCacheLocator"  # As if the installation were read-only.
    )
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "file"))
    settings = {"NUMBA_CACHE_LOCATOR_CLASSES": places, "NUMBA_THREADING_LAYER": "workqueue"}
    script = """
import numpy as np
from concurrent.futures import ThreadPoolExecutor
from pgmzoo.kernels import bits, enumeration
assert bits.transpose_bits.stats.cache_path is None
ones = np.ones((400, 400))
sums = ThreadPoolExecutor(2).map(enumeration.softplus_sums, [ones] * 20, [ones] * 20)
assert np.allclose(list(sums), 400 * np.log(2))
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | nowhere | settings)


@pytest.mark.parametrize(("count", "threads"), [(0, 2), (1, 2), (7, 1), (7, 2), (7, 5)])
def test_spread_gives_each_place_to_one_task_and_reports_a_failed_one(count, threads):
    threads_for(0)  # It starts Numba's pool.
    visits = np.zeros(count + 3, np.int64)
    _visit_all(visits, 1, threads)
    assert visits.tolist() == [0] * 3 + [1] * count
    if count:
        with pytest.raises(MemoryError):
            _visit_all(visits, 2**59, threads)


@inner
def _visit(part, visits, room):
    spare = np.empty(room)
    for place in part:
        spare[place % room] = 1
        visits[place] += spare[place % room]


@numba.njit
def _visit_all(visits, room, threads):
    spread(_visit, range(3, len(visits)), threads, (visits, room))
