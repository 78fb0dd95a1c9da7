import numpy as np
import oracle
import pytest
from deep_oracle import log_marginal, random_dbm, random_dbn
from oracle import all_states, random_rbm
from scipy import stats

import pgmzoo as pz

ROWS = all_states(3)
MODELS = {"rbm": random_rbm(3, 2), "dbm": random_dbm([3, 2, 2], 2), "dbn": random_dbn([3, 2, 2], 3)}


def test_differences_are_paired_row_by_row():
    truth = {"rbm": oracle.log_marginal(MODELS["rbm"])}
    truth |= {name: log_marginal(MODELS[name]).numpy() for name in ["dbm", "dbn"]}
    table = pz.compare(MODELS, ROWS)
    best, *others = sorted(truth, key=lambda name: -truth[name].mean())
    assert table.index.tolist() == [best, *others]
    for name in others:
        gaps = truth[name] - truth[best]
        found = table.loc[name, ["value", "difference", "standard_error"]].tolist()
        assert found == pytest.approx([truth[name].mean(), gaps.mean(), stats.sem(gaps)])


def test_a_bound_is_never_shown_as_an_estimate():
    dbm, dbn = MODELS["dbm"], MODELS["dbn"]
    table = pz.compare({"exact": dbm, "bound": dbm}, ROWS, {"bound": "elbo"})
    assert table["kind"].tolist() == ["exact", "lower bound"]
    assert table.loc["bound", "reads"] == "at least"
    assert pz.compare([dbm, dbn], ROWS, "elbo", seed=0)["reads"].iloc[1] == "between bounds"


def test_the_estimators_own_errors_count():
    exact = MODELS["rbm"].log_likelihood(ROWS)
    rough = MODELS["rbm"].log_likelihood(ROWS, "ais", chains=8, steps=4, seed=0)
    error = pz.compare([exact, rough], ROWS)["standard_error"].iloc[1]
    assert error == pytest.approx(np.ptp(rough.interval) / 4)


@pytest.mark.parametrize(
    ("models", "method", "message"),
    [
        ({}, "auto", "at least one"),
        ({"wide": pz.RBM(4, 2)}, "auto", "'wide' has 3 columns"),
        ({"text": "model.safetensors"}, "auto", "no likelihood"),
        (MODELS, "importance", "'rbm': unknown method"),
        (MODELS, {"sbn": "elbo"}, "not among the models"),
        ([MODELS["rbm"].pseudo_log_likelihood(ROWS)], "auto", "pseudo-likelihood"),
        ([MODELS["rbm"].log_likelihood(ROWS[:2])], "auto", "these 8 rows"),
    ],
)
def test_mistakes_are_named(models, method, message):
    with pytest.raises(ValueError, match=message):
        pz.compare(models, ROWS, method)


def test_models_that_take_different_columns_as_real_are_refused():
    rows = [[0, 1], [1, 0], [1, 1]]
    kinds = ["gaussian", "bernoulli"]
    with pytest.raises(ValueError, match="differ in which columns"):
        pz.compare([pz.RBM(2, 1, kinds), pz.RBM(2, 1, kinds[::-1])], rows)
