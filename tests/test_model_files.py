import json
import os
from pathlib import Path

import pandas as pd
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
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
        ({"config": {"n_visible": 30_000, "n_hidden": 30_000}}, {}, "claims more units"),
        ({"config": {"n_visible": 2**30, "n_hidden": 0, "visible": "gaussian"}}, {}, "claims more"),
        ({"config": {"n_visible": 5, "n_hidden": 3}}, {}, "size mismatch"),
        ({}, {"anchors": torch.zeros(128, 6)}, "anchors holds torch.float32"),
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


def test_half_precision_rounds_only_the_weights(path):
    rbm = random_rbm(6, 3)
    rbm.save(path, half=True)
    expected = rbm.state_dict() | {"weight": rbm.weight.detach().half().float()}
    torch.testing.assert_close(pz.load(path).state_dict(), expected, rtol=0, atol=0)


def test_parameters_are_not_loaded_under_other_categories():
    def fitted(levels):
        return pz.RBM(1, 1, "categorical").fit([[level] for level in levels], epochs=1)

    fitted("ab").load_state_dict(fitted("ba").state_dict())
    with pytest.raises(ValueError, match="other categories"):
        fitted("ab").load_state_dict(fitted("xy").state_dict())


def places_in(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else []
    return [place for key in keys for place in [(value, key), *places_in(value[key])]]


@pytest.mark.parametrize(
    "source", sorted(Path(__file__).parent.glob("formats/*.safetensors")), ids=lambda p: p.stem
)
@settings(max_examples=120)
@given(st.data())
def test_any_change_of_a_description_is_refused_or_gives_a_usable_model(
    tmp_path_factory, source, data
):
    (tensors, description), path = read_tensors(source), tmp_path_factory.getbasetemp() / "changed"
    description["history"] = {"checks": [], "fits": []}
    holder, key = data.draw(st.sampled_from(places_in(description)))
    odd = [None, -1, 0, 2**29, 10**30, 0.5, float("nan"), "", "x", [], [2**14] * 999, [[]], {}]
    holder[key] = data.draw(st.sampled_from(odd))
    safetensors.torch.save_file(tensors, path, {"pgmzoo": json.dumps(description)})
    try:
        model = pz.load(path)
    except ValueError as error:
        assert str(path) in str(error)  # noqa: PT017
        return
    assert sum(tensor.numel() for tensor in model.state_dict().values()) < path.stat().st_size
    if hasattr(model, "log_likelihood"):
        assert model.log_likelihood(model.sample(2, seed=0)).value < 100
