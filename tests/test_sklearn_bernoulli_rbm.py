import pickle

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn import neural_network
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

from pgmzoo.sklearn import BernoulliRBM, bernoulli_rbm, from_sklearn

ROWS = oracle.noisy_prototypes(300, 8).astype(float)
ATTRIBUTES = ["components_", "intercept_hidden_", "intercept_visible_", "h_samples_"]
FORMS = [np.asarray, np.float32, sparse.csr_matrix, sparse.csc_array, lambda x: x.astype(bool)]


def holding(model, kind=BernoulliRBM, **parameters):
    """An estimator with the parameters of one of our RBMs, set as scikit-learn's users do."""
    estimator = kind(model.n_hidden, random_state=0, **parameters)
    weight, estimator.intercept_visible_, estimator.intercept_hidden_ = oracle.arrays(model)
    estimator.components_ = weight.T
    return estimator


@pytest.mark.filterwarnings("ignore")
def test_only_values_outside_the_unit_interval_fail_the_estimator_checks(monkeypatch):
    results = check_estimator(BernoulliRBM(3, n_iter=1), on_fail=None)
    errors = [result["exception"] for result in results if result["status"] == "failed"]
    assert errors
    assert all("from 0 to 1" in str(error) for error in errors)

    def unguarded(values, strict):  # So that those checks can go on to what they are about.
        check_range(np.where(np.isfinite(values), np.minimum(values, 1), values), strict)

    check_range = bernoulli_rbm._check_range
    monkeypatch.setattr(bernoulli_rbm, "_check_range", unguarded)
    results = check_estimator(BernoulliRBM(3, n_iter=1), on_fail=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    # As in scikit-learn, `score_samples` draws a column for each place.
    assert failed <= {"check_methods_subset_invariance", "check_methods_sample_order_invariance"}


@pytest.mark.parametrize("form", FORMS)
def test_parameters_attributes_and_types_are_those_of_scikit_learn(form):
    assert BernoulliRBM().get_params() == neural_network.BernoulliRBM().get_params()
    kinds = BernoulliRBM, neural_network.BernoulliRBM
    ours, theirs = (kind(5, n_iter=1, batch_size=7).fit(form(ROWS)) for kind in kinds)
    for name in ATTRIBUTES:
        own, other = getattr(ours, name), getattr(theirs, name)
        assert (own.shape, own.dtype) == (other.shape, other.dtype)
    for name in ["transform", "gibbs"]:
        own, other = (getattr(rbm, name)(form(ROWS)) for rbm in (ours, theirs))
        assert (own.shape, own.dtype) == (other.shape, other.dtype)
    assert list(ours.get_feature_names_out()) == list(theirs.get_feature_names_out())


@pytest.mark.parametrize("form", FORMS[:4])
@pytest.mark.parametrize("rows", [ROWS[:5], ROWS, ROWS * 0.7])
def test_the_same_weights_give_scikit_learns_features_and_scores(form, rows):
    model = oracle.random_rbm(8, 5)
    ours, theirs = holding(model), holding(model, neural_network.BernoulliRBM)
    rows = form(rows)
    np.testing.assert_allclose(ours.transform(rows), theirs.transform(rows), rtol=1e-10)
    np.testing.assert_allclose(ours.score_samples(rows), theirs.score_samples(rows), atol=1e-4)


@pytest.mark.parametrize("at_a_time", [20, 10_000])
def test_gibbs_follows_the_transition_matrix(at_a_time):
    model, start = oracle.random_rbm(4, 3), np.tile([1, 0, 1, 1], (at_a_time, 1))
    estimator = holding(model)
    moved = np.concatenate([estimator.gibbs(start) for _ in range(10_000 // at_a_time)])
    oracle.assert_follows(moved, oracle.transition_matrix(model)[oracle.codes(start)[0]])
    assert estimator.gibbs(start[0]).shape == (4,)


def test_partial_fit_steps_along_the_data_less_its_chains():
    model, chains, rows = oracle.random_rbm(8, 3), 40_000, ROWS[:7]
    estimator = holding(model, batch_size=chains, learning_rate=0.5)
    estimator.h_samples_ = np.tile([1.0, 0.0, 1.0], (chains, 1))
    weight, visible_bias, hidden_bias = oracle.arrays(model)
    states, on = oracle.all_states(8), expit(weight @ [1, 0, 1] + visible_bias)
    chances = np.where(states, on, 1 - on).prod(1)
    data = rows.T @ expit(rows @ weight + hidden_bias) / len(rows)
    dreams = (states.T * chances) @ expit(states @ weight + hidden_bias)
    estimator.partial_fit(rows)
    np.testing.assert_allclose(estimator.components_.T, weight + (data - dreams) / 2, atol=0.006)
    np.testing.assert_allclose(
        estimator.h_samples_.mean(0), chances @ expit(states @ weight + hidden_bias), atol=0.012
    )


def test_partial_fit_goes_on_alike_after_pickling_and_heeds_changed_attributes():
    first = BernoulliRBM(4, random_state=0).partial_fit(ROWS[:10])
    second = pickle.loads(pickle.dumps(first))
    for rows in (ROWS[10:20], ROWS[20:23], sparse.csr_array(ROWS[23:26])):
        first.partial_fit(rows), second.partial_fit(rows)
    for name in ATTRIBUTES:
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))
    first.components_[0, 0] = 9
    assert first.partial_fit(ROWS[:3]).components_[0, 0] > 8


def test_it_learns_as_well_as_scikit_learns():
    kinds = BernoulliRBM, neural_network.BernoulliRBM
    fitted = [kind(6, n_iter=60, random_state=0).fit(ROWS) for kind in kinds]
    stepwise = BernoulliRBM(6, random_state=0)
    for batch in np.split(ROWS, 30) * 60:
        stepwise.partial_fit(batch)
    ours, theirs, stepped = (
        oracle.log_marginal(from_sklearn(rbm))[oracle.codes(ROWS)].mean()
        for rbm in [*fitted, stepwise]
    )
    assert min(ours, stepped) > theirs - 0.15 > -4.6


def test_a_short_last_batch_does_not_bias_the_model():
    coins = np.random.default_rng(0).random((101, 6)) < 0.5
    model = from_sklearn(BernoulliRBM(4, batch_size=100, n_iter=50, random_state=0).fit(coins))
    means = np.exp(oracle.log_marginal(model)) @ oracle.all_states(6)
    np.testing.assert_allclose(means, coins.mean(0), atol=0.05)


def test_a_seed_repeats_the_fit_whether_dense_sparse_or_verbose(capsys):
    dense = BernoulliRBM(4, n_iter=2, random_state=1).fit(ROWS)
    other = BernoulliRBM(4, n_iter=2, random_state=1, verbose=1).fit(sparse.csr_array(ROWS))
    np.testing.assert_array_equal(dense.components_, other.components_)
    assert "[BernoulliRBM] Iteration 2, pseudo-likelihood = -" in capsys.readouterr().out


def test_a_converted_rbm_has_the_same_conditionals_and_knows_its_columns():
    frame = pd.DataFrame(ROWS, columns=list("abcdefgh"))
    theirs = neural_network.BernoulliRBM(3, random_state=0).fit(frame)
    model = from_sklearn(theirs)
    np.testing.assert_allclose(model.transform(frame.iloc[:, ::-1]), theirs.transform(frame), 1e-4)
    with pytest.raises(ValueError, match="fitted BernoulliRBM"):
        from_sklearn(neural_network.BernoulliRBM())


def test_bad_input_is_named():
    fitted = BernoulliRBM(2, n_iter=1).fit(ROWS)
    for learn in (BernoulliRBM(2).fit, fitted.partial_fit):
        with pytest.raises(ValueError, match="runs from 0 to 255"):
            learn(255 * ROWS)
    with pytest.warns(UserWarning, match=r"runs from 0 to 1\.2"):  # As a scaled test fold may.
        fitted.transform(1.2 * ROWS)
    with pytest.raises(ValueError, match="NaN"):
        fitted.gibbs(ROWS * np.nan)
    with pytest.raises(ValueError, match="3 features"):
        fitted.partial_fit(ROWS[:, :3])
    with pytest.raises(ValueError, match="learning_rate"):
        BernoulliRBM(learning_rate=0).fit(ROWS)
    with pytest.raises(NotFittedError):
        BernoulliRBM().gibbs(ROWS)
    fitted.intercept_hidden_ = np.zeros(70)
    with pytest.raises(ValueError, match="do not fit together"):
        fitted.partial_fit(ROWS)
