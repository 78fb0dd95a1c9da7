import os
import subprocess
import sys

import numpy as np
import pytest
import torch
import two_processes
from oracle import random_rbm


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    launch = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d"
    loopback = "--rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    command = [sys.executable, *f"{launch} {loopback}".split(), two_processes.__file__, folder]
    device = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    subprocess.run(command, check=True, timeout=900, env=os.environ | device)
    return [torch.load(folder / f"{rank}.pt", weights_only=False) for rank in range(2)]


def test_ranks_take_different_rows_and_random_streams(ranks):
    first, second = (torch.cat(found["places"][:9]).flatten() for found in ranks)
    assert len(first) == len(second) >= 9 * 30
    assert len(set(first[:270].tolist()) | set(second[:270].tolist())) == 540
    assert not any(map(torch.equal, ranks[0]["streams"][:50], ranks[1]["streams"]))


@pytest.mark.parametrize("name", two_processes.FITS)
def test_replicas_stay_equal_and_score_like_one_process(ranks, name):
    (own, score), (other, _) = (found[name] for found in ranks)
    torch.testing.assert_close(own, other, rtol=0, atol=0)
    rows = two_processes.FITS[name][1]
    alone = [two_processes.fit(name, seed).log_likelihood(rows, "exact").value for seed in range(4)]
    assert abs(score - np.mean(alone)) < 5 * np.std(alone, ddof=1) + 0.02


def test_ais_spreads_its_chains(ranks):
    first, second = (found["chains"][0] for found in ranks)
    assert len(first) == len(second)
    assert not np.allclose(first, second)
    assert ranks[0]["ais"].interval == ranks[1]["ais"].interval
    for (low, high), exact in [
        (ranks[0]["ais"].interval, random_rbm(12, 8).log_partition("exact").value),
        (ranks[0]["rows"][0].interval, ranks[0]["rows"][1].value),
    ]:
        assert abs((low + high) / 2 - exact) < high - low


def test_ranks_with_different_models_each_get_their_own_log_z(ranks):
    for rank, found in enumerate(ranks):
        exact = random_rbm(12, 8 + rank).log_partition("exact").value
        assert abs(found["own"].value - exact) < np.ptp(found["own"].interval)


def test_a_shared_fit_resumes(ranks):
    torch.testing.assert_close(*ranks[1]["resumed"], rtol=0, atol=0)
