import copy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from deep_oracle import random_dbm, random_dbn
from oracle import all_states, noisy_prototypes

import pgmzoo as pz

ROWS = noisy_prototypes(400, 12, 3)
CODES = np.unique(noisy_prototypes(400, 12, 3, noise=0), axis=0, return_inverse=True)[1]
FAMILIES = pytest.mark.parametrize("family", [pz.DBN, pz.DBM])


def generative(model):
    return {k: v.clone() for k, v in model.state_dict().items() if not k.startswith("predictor")}


@FAMILIES
def test_it_classifies_from_a_few_labels_and_leaves_the_generative_weights(family, on_path):
    model = on_path(family([12, 8, 6])).fit(ROWS, epochs=100, seed=0)
    before = generative(model)
    model.fine_tune(ROWS, np.where(np.arange(400) < 40, CODES, np.nan), seed=0)
    assert (model.predict(ROWS[40:]) == CODES[40:]).mean() > 0.9
    torch.testing.assert_close(generative(model), before, atol=0, rtol=0)
    shares = model.predict_proba(ROWS)
    assert torch.equal(model.fit(ROWS, epochs=5).predict_proba(ROWS), shares)


@pytest.mark.parametrize(
    "model", [random_dbn([3, 4, 2, 3]), random_dbm([3, 4, 2, 3], 0.5)], ids=str
)
def test_the_network_begins_as_the_models_own_inference(model):
    rows = torch.tensor(all_states(3)).float()
    predictor = model._new_predictor(3)
    predictor.weights[-1].detach().copy_(torch.eye(3))
    predictor.centre_on(predictor.inputs(rows[:5]))
    found = predictor(predictor.inputs(rows)).detach()
    torch.testing.assert_close(found, model.transform(rows), atol=1e-3, rtol=0)


@FAMILIES
@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e9, 1), (0, 1e-6)])
def test_regression_in_the_targets_own_units(family, shift, scale):
    clean = ROWS.astype(float) @ np.linspace(-1, 1, 12)
    model = family([12, 10, 10]).fine_tune(
        ROWS[:300], shift + scale * clean[:300], "regression", epochs=100, seed=0
    )
    errors = (model.predict(ROWS[300:]).numpy() - shift) / scale - clean[300:]
    assert np.mean(errors**2) < 0.1 * clean.var()


def test_several_outputs_with_gaps_in_each():
    targets = ROWS[:, :2] * [1.0, -30.0]
    gappy = np.where(np.arange(800).reshape(400, 2) % 3, targets, np.nan)
    dbn = pz.DBN([12, 10]).fine_tune(ROWS, gappy, "regression", epochs=100, seed=0)
    assert (np.abs(dbn.predict(ROWS).numpy() - targets).mean(0) < [0.1, 3]).all()
    with pytest.raises(ValueError, match="regression"):
        dbn.predict_proba(ROWS)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["a", "größe", "=c"])[CODES],
        np.array([-1, 10, 7], np.int8)[CODES],
        CODES > 0,
        torch.tensor(CODES),
        [["a", 1, "1"][code] for code in CODES],
        pd.Series(np.array(["x", "y", "z"])[CODES], dtype="category"),
        pd.Series(CODES, dtype="Int64"),
    ],
    ids=["text", "int8", "bool", "tensor", "mixed", "category", "nullable"],
)
def test_labels_come_back_as_given_also_from_a_file(labels, tmp_path):
    rows = noisy_prototypes(400, 12, 3, noise=0)
    pz.DBN([12, 8]).fine_tune(rows, labels, epochs=30, seed=0).save(tmp_path / "model")
    found = pz.load(tmp_path / "model").predict(rows)
    expected = labels if isinstance(labels, list) else labels.tolist()
    assert [(type(v), v) for v in found.tolist()] == [(type(v), v) for v in expected]
    assert isinstance(found, torch.Tensor) == isinstance(labels, torch.Tensor)


def test_a_frame_gives_a_series_and_its_columns_may_move():
    frame = pd.DataFrame(ROWS, columns=list("abcdefghijkl"), index=range(500, 900))
    dbm = pz.DBM([12, 6, 4]).fine_tune(frame, CODES, epochs=20, seed=0)
    found = dbm.predict(frame.iloc[:, ::-1])
    assert found.index.equals(frame.index)
    assert found.tolist() == dbm.predict(ROWS).tolist()
    assert dbm.predict_proba(frame).columns.tolist() == dbm.classes == [0, 1, 2]


@FAMILIES
def test_a_saved_model_comes_back_whole(family, tmp_path):
    labels = {"labels": CODES} if family is pz.DBN else {}
    model = family([12, 6, 5, 4]).fit(ROWS, epochs=2, **labels).fine_tune(ROWS, CODES, epochs=2)
    model.save(tmp_path / "model")
    for other in pz.load(tmp_path / "model"), copy.deepcopy(model):
        torch.testing.assert_close(other.state_dict(), model.state_dict(), atol=0, rtol=0)
        assert other.history == model.history
        assert torch.equal(other.predict_proba(ROWS), model.predict_proba(ROWS))
        assert torch.equal(other.sample(5, seed=0), model.sample(5, seed=0))


@pytest.mark.parametrize("family", ["dbn", "dbm"])
def test_format_1_opens(family):
    model = pz.load(Path(__file__).parent / "formats" / f"{family}-1.safetensors")
    rows = [[0, 0, 0], [1, 1, 1]]
    assert model.sizes == [3, 2, 4]
    assert model.predict(rows).tolist() == ["dark", "light"]
    assert model.log_likelihood(rows).value > -0.8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"targets": CODES[:7]}, "7 targets for 400 rows"),
        ({"targets": CODES[:7], "task": "regression"}, r"need \(400,\)"),
        ({"targets": CODES + 0.5}, "regression"),
        ({"targets": np.eye(3)[CODES]}, "one label for each row"),
        ({"targets": ["a", "b"] * 200, "task": "regression"}, "real numbers"),
        ({"targets": [np.nan] * 400, "task": "regression"}, "no row of data has a target"),
        ({"targets": [np.inf] * 400, "task": "regression"}, "infinite"),
        ({"targets": CODES, "task": "ranking"}, "unknown task"),
        ({"targets": CODES, "valid": ROWS}, "pair"),
        ({"targets": CODES, "valid": (ROWS, CODES + 1)}, "unknown class 3"),
        ({"targets": CODES, "dropout": 1}, "dropout"),
    ],
)
def test_a_mistake_is_named_and_costs_nothing(arguments, message):
    dbn = pz.DBN([12, 4]).fine_tune(ROWS, CODES, epochs=1)
    before = dbn.predict_proba(ROWS)
    with pytest.raises(ValueError, match=message):
        dbn.fine_tune(ROWS, **arguments)
    assert torch.equal(dbn.predict_proba(ROWS), before)


def test_pandas_targets_keep_their_names_and_are_never_paired_out_of_order():
    rows = pd.DataFrame(noisy_prototypes(20, 3))
    targets = pd.DataFrame({"a": range(20), "b": 1.5})
    dbn = pz.DBN([3, 2]).fine_tune(rows, targets, "regression", epochs=1)
    assert list(dbn.predict(rows).columns) == ["a", "b"]
    with pytest.raises(ValueError, match="another order"):
        dbn.fine_tune(rows[::-1], targets, "regression")
