import json
import os
from pathlib import Path

import pandas as pd
import pytest
import safetensors.torch
import torch
from oracle import noisy_prototypes, random_rbm

import pgmzoo as pz
from pgmzoo.core.files import read_tensors


@pytest.fixture
def path(tmp_path):
    random_rbm(6, 3).save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    ("hidden", "dtype"), [(5, torch.float32), (5, torch.float64), (0, torch.float32)]
)
def test_a_model_comes_back_whole(path, hidden, dtype):
    frame = pd.DataFrame(noisy_prototypes(150, 4), columns=["a", "größe", 7, "d"])
    rbm = pz.RBM(4, hidden).to(dtype).fit(frame, epochs=5, seed=0)
    rbm.save(path)
    loaded = pz.load(path)
    torch.testing.assert_close(loaded.state_dict(), rbm.state_dict(), rtol=0, atol=0)
    assert (loaded.history, loaded.columns) == (rbm.history, rbm.columns)
    options = {"method": "ais", "budget": 10_000, "seed": 0}
    assert loaded.log_partition(**options).value == rbm.log_partition(**options).value
    assert len(loaded.fit(frame, epochs=1).history.fits) == 2


def test_format_1_opens():
    rbm = pz.load(Path(__file__).parent / "formats" / "rbm-1.safetensors")
    assert rbm.weight.tolist() == [[1, -2], [0.5, 0], [-1, 3]]
    assert (rbm.visible_bias.tolist(), rbm.hidden_bias.tolist()) == ([0.25, 0, -1], [2, -0.5])
    assert rbm.columns.names == ["a", "b", "c"]
    assert rbm.history.fits[0]["method"] == "pcd"
    assert rbm.anchors.any()


def test_a_file_cut_anywhere_is_refused(path):
    content = path.read_bytes()
    for length in range(0, len(content), 37):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="truncated"):
            pz.load(path)


def test_foreign_files_are_refused(path):
    torch.save({"weight": torch.zeros(3)}, path)
    with pytest.raises(ValueError, match="not a model file"):
        pz.load(path)
    safetensors.torch.save_file({"weight": torch.zeros(3)}, path)
    with pytest.raises(ValueError, match="not a pgmzoo model"):
        pz.load(path)


@pytest.mark.parametrize(
    ("described", "stored", "cause"),
    [
        ({"format": 99}, {}, "upgrade pgmzoo"),
        ({"format": "one"}, {}, "damaged"),
        ({"family": "os.system"}, {}, "unknown family"),
        ({"config": {"n_visible": 30_000, "n_hidden": 30_000}}, {}, "size mismatch"),
        ({"columns": ["a"]}, {}, "names 1 of 6 columns"),
        ({}, {"hidden_bias": torch.full((3,), torch.inf)}, "hidden_bias is not finite"),
        ({}, {"weight": torch.zeros(6, 3, dtype=torch.int32)}, "damaged"),
    ],
)
def test_damaged_files_are_refused(path, described, stored, cause):
    tensors, description = read_tensors(path)
    metadata = {"pgmzoo": json.dumps(description | described)}
    safetensors.torch.save_file(tensors | stored, path, metadata)
    with pytest.raises(ValueError, match=cause):
        pz.load(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full_disk(_):
        raise OSError("no space left")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        random_rbm(2, 2).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_a_private_file_private(path):
    path.chmod(0o600)
    random_rbm(2, 2).save(path)
    assert path.stat().st_mode & 0o777 == 0o600
