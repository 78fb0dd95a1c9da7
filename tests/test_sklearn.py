import pickle

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import pgmzoo as pz
from pgmzoo import sklearn as sk

QUICK = {"epochs": 1, "random_state": 0}
TUNED = QUICK | {"tuning_epochs": 25, "tuning_rate": 0.1, "dropout": 0.0}
TRANSFORMERS = [
    sk.RBMTransformer(3, **QUICK),
    sk.DBNTransformer((4, 3), **QUICK),
    sk.DBMTransformer((4, 3), **QUICK),
    sk.SBNTransformer((4, 3), **QUICK),
    sk.AutoencoderTransformer((4, 3), **QUICK),
    sk.RBMImputer(3, **QUICK),
]
DENSITIES = [
    sk.RBMDensity(3, **QUICK),
    sk.DBNDensity((3, 2), **QUICK),
    sk.DBMDensity((3, 2), **QUICK),
    sk.SBNDensity((3, 2), **QUICK),
]
PREDICTORS = [sk.DBNClassifier((16, 16), **TUNED), sk.DBNRegressor((16, 16), **TUNED)]
BITS = oracle.noisy_prototypes(200, 6)


def each(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=lambda e: type(e).__name__)


def awkward_table(rows=90):
    """Each of its last five columns has something that only one of three folds holds."""
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=rows)
    frame = pd.DataFrame(
        {
            "size": labels + rng.normal(0, 0.3, rows),
            "member": rng.random(rows) < 0.5,
            "shape": pd.Categorical(rng.choice(["round", "flat"], rows)),
            "colour": np.where(labels, "red", "blue"),
            "children": rng.integers(3, size=rows),
            "claims": rng.integers(2, size=rows),
            "age": pd.array(rng.integers(18, 90, rows), "Int64"),
            "note": np.nan,
        },
        index=np.arange(rows)[::-1],
    )
    frame.iloc[0, 3], frame.iloc[40, 4], frame.iloc[80, 5], frame.iloc[1, 7] = "green", 7, 2, 1.0
    frame.iloc[5, 0], frame.iloc[6, 2], frame.iloc[7, 3], frame.iloc[8, 6] = None, None, None, None
    return frame, labels


@each(TRANSFORMERS + DENSITIES + PREDICTORS)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_estimator_checks(estimator):
    results = estimator_checks.check_estimator(estimator, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@each(TRANSFORMERS)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_features_have_names_and_can_come_as_frames(estimator):
    name = type(estimator).__name__
    estimator_checks.check_transformer_get_feature_names_out_pandas(name, estimator)
    estimator_checks.check_set_output_transform_pandas(name, estimator)
    frame = pd.DataFrame(BITS, np.arange(200) + 5, list("abcdef"))
    fitted = clone(estimator).set_output(transform="pandas").fit(frame)
    features = pickle.loads(pickle.dumps(fitted)).transform(frame)
    assert list(features.columns) == list(fitted.get_feature_names_out())
    assert features.index.equals(frame.index)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_a_transformer_is_the_models_own_call(form):
    estimator = sk.RBMTransformer(4, epochs=5, method="cd", fit_options={"k": 2}, random_state=3)
    model = pz.RBM(6, 4).fit(BITS, epochs=5, method="cd", k=2, seed=3)
    np.testing.assert_allclose(estimator.fit_transform(form(BITS)), model.transform(BITS), 1e-5)


def test_an_autoencoder_decodes():
    line = np.linspace(0, 1, 50)[:, None] * [1, 2]
    coder = sk.AutoencoderTransformer(1, epochs=400, random_state=0)
    np.testing.assert_allclose(coder.inverse_transform(coder.fit_transform(line)), line, atol=0.05)


@each(DENSITIES)
def test_probabilities_sum_to_one_and_samples_follow_them(estimator):
    fitted = clone(estimator).set_params(epochs=30).fit(BITS)
    chances = np.exp(fitted.score_samples(oracle.all_states(6)))
    assert chances.sum() == pytest.approx(1, abs=1e-5)
    oracle.assert_follows(fitted.sample(5000), chances)
    half = np.exp(fitted.score_samples([[1] + [np.nan] * 5]))
    assert half == pytest.approx(chances[32:].sum(), abs=1e-5)


def test_log_z_is_found_once_for_each_fit(monkeypatch):
    calls, real = [], pz.RBM.log_partition
    monkeypatch.setattr(pz.RBM, "log_partition", lambda *a, **k: calls.append(1) or real(*a, **k))
    density = sk.RBMDensity(3, epochs=20)
    for fits, rows in enumerate([BITS, 1 - BITS], 1):
        exact = oracle.log_marginal(density.fit(rows).model_)[oracle.codes(BITS)]
        np.testing.assert_allclose(density.score_samples(BITS), exact, atol=1e-5)
        assert density.score(BITS) == pytest.approx(exact.mean())
        assert len(calls) == fits


@each([sk.SBNDensity((19,)), sk.DBNDensity((19, 3)), sk.DBMDensity((17, 17)), sk.RBMDensity(17)])
def test_sampled_scores_are_right_and_do_not_depend_on_the_other_rows(estimator):
    rows = oracle.noisy_prototypes(100, 18)
    fitted = clone(estimator).set_params(epochs=10, random_state=np.random.RandomState(0)).fit(rows)
    rows = rows[[0, 1, 2, 1]]
    rows[0, :2] = np.nan
    scores = fitted.score_samples(rows)
    np.testing.assert_allclose(fitted.score_samples(rows[::-1]), scores[::-1], atol=1e-9)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).score_samples(rows[:1]), scores[0]
    )
    exact = fitted.model_.log_likelihood(rows, "exact").per_row
    np.testing.assert_allclose(scores, exact, atol=0.2)


def test_weights_set_the_probabilities():
    rows, weights = oracle.all_states(2), np.array([6, 1, 1, 2])
    density = sk.RBMDensity(3, method="exact", epochs=1500, random_state=0)
    density.fit(rows, sample_weight=weights)
    np.testing.assert_allclose(np.exp(density.score_samples(rows)), weights / 10, atol=0.02)
    repeated = density.score(rows.repeat(weights, 0))
    assert density.score(rows, sample_weight=weights) == pytest.approx(repeated)


@each(DENSITIES + PREDICTORS + TRANSFORMERS[:4])
def test_a_search_survives_values_that_a_fold_lacks(estimator):
    frame, labels = awkward_table()
    steps = [estimator, LogisticRegression()] if hasattr(estimator, "transform") else [estimator]
    grid = {f"{type(estimator).__name__.lower()}__epochs": [1, 2]}
    search = GridSearchCV(make_pipeline(*steps), grid, cv=KFold(3), error_score="raise")
    with pytest.warns(sk.UnknownValueWarning):
        search.fit(frame, labels)
    scores = [search.cv_results_[f"split{fold}_test_score"] for fold in range(3)]
    assert np.ptp(scores) < 1
    pd.testing.assert_frame_equal(frame, awkward_table()[0])


def test_counts_have_probabilities_in_every_fold():
    # Some folds see 10 distinct values and some 11, at which a model's own "auto" changes its mind.
    counts = 1000 * np.random.default_rng(0).integers(10, size=(120, 2))
    counts[0] = 10_000
    density = sk.RBMDensity(2, epochs=20, handle_unknown="ignore", random_state=0)
    np.testing.assert_allclose(cross_val_score(density, counts, cv=3), 2 * np.log(0.1), atol=0.5)


def test_an_unknown_value_costs_a_density_more_than_a_gap():
    rows = [["a", 0], ["b", 1]] * 9
    density = sk.RBMDensity(2, handle_unknown="ignore", **QUICK).fit(rows)
    new, gap, odd, other_gap = density.score_samples([["c", 1], [None, 1], ["a", 5], ["a", None]])
    assert [new, odd] == pytest.approx([gap - np.log(20), other_gap - np.log(20)])
    with pytest.raises(ValueError, match="column 0 has 'c'"):
        density.set_params(handle_unknown="error").score([["c", 1]])


def test_an_unknown_number_is_read_as_the_nearest_unless_the_column_was_declared_binary():
    rows = np.c_[BITS[:, :2], BITS[:, 2:4].sum(1)]
    fitted = sk.RBMTransformer(3, handle_unknown="ignore", **QUICK).fit(rows)
    np.testing.assert_array_equal(fitted.transform([[3, 0, 9]]), fitted.transform([[1, 0, 2]]))
    with pytest.raises(ValueError, match="infinite"):
        fitted.transform([[np.inf, 0, 1]])
    with pytest.raises(ValueError, match="from 0 to 1"):
        fitted.set_params(visible="bernoulli").fit(BITS).transform(255 * BITS)


def test_the_imputer_gives_exact_expectations():
    imputer = sk.RBMImputer(3, epochs=50, random_state=0).fit(BITS)
    chances = np.exp(oracle.log_marginal(imputer.model_))
    filled = imputer.transform([[np.nan, 0, 0, 0, 0, 1]])
    np.testing.assert_allclose(
        filled, [[chances[33] / chances[[1, 33]].sum(), 0, 0, 0, 0, 1]], 1e-4
    )


def test_the_imputer_keeps_every_known_entry_and_its_type():
    frame = awkward_table()[0]
    imputer = sk.RBMImputer(4, epochs=100, handle_unknown="ignore", random_state=0)
    filled = imputer.fit(frame.iloc[2:40]).transform(frame)
    assert not filled.isna().any(axis=None)
    assert ((filled.astype(object) == frame.astype(object).fillna("")) | frame.isna()).all(
        axis=None
    )
    assert filled.dtypes.iloc[:6].equals(frame.dtypes.iloc[:6])
    assert imputer.fit_transform([["a", 1.5], [None, 2.5]]).tolist() == [["a", 1.5], ["a", 2.5]]


def test_predictors_learn_classes_and_several_numbers():
    iris = load_iris(as_frame=True)
    names, options = iris.target_names[iris.target], TUNED | {"epochs": 20, "tuning_epochs": 100}
    assert sk.DBNClassifier((16, 16), **options).fit(iris.data, names).score(iris.data, names) > 0.9
    sepals, petals = iris.data.iloc[:, :2], iris.data.iloc[:, 2:]
    assert sk.DBNRegressor((16, 16), **options).fit(sepals, petals).score(sepals, petals) > 0.75


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (sk.RBMDensity(visible="multinomial"), "word counts"),
        (sk.RBMTransformer(handle_unknown="drop"), "handle_unknown"),
        (sk.RBMTransformer(-1), "n_hidden"),
        (sk.SBNTransformer(()), "at least one more"),
        (sk.AutoencoderTransformer(method="cd"), "no method"),
    ],
)
def test_bad_parameters_are_named(estimator, cause):
    with pytest.raises(ValueError, match=cause):
        estimator.fit(BITS)
