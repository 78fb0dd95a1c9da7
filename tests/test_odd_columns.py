"""Hidden units of other kinds, missing entries on graphs, awkward columns, and Pyro sites."""

import graph_oracle
import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from oracle import all_states, assert_follows, noisy_prototypes, random_rbm
from pyro.infer import SVI, Predictive, Trace_ELBO
from scipy import sparse, stats
from scipy.special import logsumexp
from sklearn.datasets import load_wine
from units_oracle import FAMILIES, Mixture, new_model, random_model, table, with_gaps

import pgmzoo as pz
from pgmzoo.core.count_columns import SparseRows

RNG = np.random.default_rng(0)
WEIGHT, BIAS, HIDDEN_BIAS = 0.3 * RNG.normal(size=(4, 2)), RNG.normal(size=4), RNG.normal(size=2)


@pytest.mark.parametrize("hidden", ["spin", "gaussian"])
@pytest.mark.parametrize("visible", ["bernoulli", "spin"])
def test_other_hidden_units(visible, hidden, on_path):
    rbm = on_path(pz.RBM.from_arrays(WEIGHT, BIAS, HIDDEN_BIAS, visible=visible, hidden=hidden))
    rows = all_states(4, (-1.0, 1.0) if visible == "spin" else (0.0, 1.0))
    fields = rows @ WEIGHT + HIDDEN_BIAS
    summed = (
        np.logaddexp(fields, -fields) if hidden == "spin" else (fields**2 + np.log(2 * np.pi)) / 2
    )
    scores = rows @ BIAS + summed.sum(1)
    p = np.exp(scores - logsumexp(scores))
    np.testing.assert_allclose(rbm.log_likelihood(rows).per_row.cpu(), np.log(p), atol=1e-5)
    found = rbm.log_partition("ais", budget=100_000, seed=0)
    assert abs(found.value - logsumexp(scores)) < np.ptp(found.interval) < 0.1
    assert_follows(rbm.gibbs(np.ones((8000, 4)), steps=20, seed=0).cpu(), p)
    means = np.tanh(fields) if hidden == "spin" else fields
    np.testing.assert_allclose(rbm.transform(rows).cpu(), means, atol=1e-5)
    for method in ["exact", "gibbs"]:
        posterior = rbm.posterior([[1, 1, np.nan, np.nan]], method, chains=2000, draws=1, seed=0)
        draws = posterior.draws["h1"].values[:, 0, 0]
        assert (
            np.abs(draws.mean(0) - p[-4:] @ means[-4:] / p[-4:].sum()) < 4 * stats.sem(draws)
        ).all()
    data = rows[RNG.choice(16, 500, p=p)]
    fitted = on_path(pz.RBM(4, 2, visible, hidden)).fit(data, epochs=100, seed=0)
    assert p @ fitted.log_likelihood(rows).per_row.cpu().numpy() > p @ np.log(p) - 0.05


def test_two_gaussian_layers_are_one_normal_distribution():
    rbm = pz.RBM.from_arrays(WEIGHT, BIAS, HIDDEN_BIAS, visible="gaussian", hidden="gaussian")
    covariance = np.linalg.inv(np.eye(4) - WEIGHT @ WEIGHT.T)
    mean, rows = covariance @ (BIAS + WEIGHT @ HIDDEN_BIAS), RNG.normal(size=(5, 4))
    expected = stats.multivariate_normal.logpdf(rows, mean, covariance)
    np.testing.assert_allclose(rbm.log_likelihood(rows).per_row, expected, atol=1e-5)
    found = rbm.log_likelihood(rows, "ais", budget=200_000, seed=0)
    assert abs(found.value - expected.mean()) < np.ptp(found.interval) < 0.3
    rows[:, 3] = np.nan
    expected = stats.multivariate_normal.logpdf(rows[:, :3], mean[:3], covariance[:3, :3])
    np.testing.assert_allclose(rbm.log_likelihood(rows).per_row, expected, atol=1e-5)
    regressed = mean[3] + (rows - mean)[:, :3] @ np.linalg.solve(
        covariance[:3, :3], covariance[3, :3]
    )
    np.testing.assert_allclose(rbm.impute(rows)[:, 3], regressed, atol=1e-5)
    white = (rbm.sample(5000, seed=0).numpy() - mean) @ np.linalg.cholesky(
        np.linalg.inv(covariance)
    )
    assert stats.kstest((white**2).sum(1), "chi2", (4,)).pvalue > 1e-4


def test_a_model_with_no_normalizer_is_refused_and_never_learned():
    with pytest.raises(ValueError, match="no normalizer"):
        pz.RBM.from_arrays(np.eye(2), [0, 0], [0, 0], visible="gaussian", hidden="gaussian")
    twins = RNG.normal(size=(200, 1)).repeat(2, 1)
    rbm = pz.RBM(2, 1, "gaussian", "gaussian").fit(twins, epochs=300, learning_rate=0.1, seed=0)
    assert np.isfinite(rbm.log_likelihood(twins).value)


@pytest.mark.parametrize("family", ["rbm", "sbn"])
def test_the_scale_is_learned(family):
    rows = 10 * RNG.choice([-1, 1], (600, 1)) + RNG.normal(size=(600, 3)) * [3, 4, 6]
    model = pz.RBM(3, 1, "gaussian") if family == "rbm" else pz.SBN([3, 1], "gaussian")
    model.fit(rows, method="exact", epochs=300, valid=False, weight_decay=0, seed=0)
    np.testing.assert_allclose(model.scale, [3, 4, 6], rtol=0.12)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_change_of_the_columns_units_changes_only_the_jacobian(family):
    rows, factors = table("gaussian"), np.array([1e-6, 1e6, 1e3])
    found = [
        new_model(family, "gaussian").fit(data, epochs=20, seed=0).log_likelihood(data).value
        for data in (rows, rows * factors + [0, 0, 1e9])
    ]
    assert found[1] == pytest.approx(found[0] - np.log(factors).sum(), abs=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", ["bernoulli", "gaussian", "categorical", "auto"])
def test_constant_columns_and_empty_rows_and_columns(family, kind):
    rows = table(kind).assign(c=1.0)
    rows.loc[0] = np.nan
    model = new_model(family, kind).fit(rows, epochs=20, seed=0)
    found = model.log_likelihood(rows).per_row
    assert (found[0], found.isfinite().all()) == (0, True)
    assert model.impute(rows).notna().all(axis=None)
    assert np.isfinite(model.log_likelihood(rows.assign(b=np.nan)).value)
    with pytest.raises(ValueError, match="column 'b' is missing throughout"):
        new_model(family, kind).fit(rows.assign(b=np.nan))


def test_auto_tells_the_kinds_and_gives_frames_back_as_they_came():
    frame = table("auto").assign(
        d=pd.Categorical(["x", "y"] * 30, ["y", "x", "z"]), e=[2, 7, 9] * 20
    )
    rbm = pz.RBM(5, 2, "auto").fit(frame, epochs=2)
    assert rbm.visible == ["categorical", "gaussian", "bernoulli", "categorical", "categorical"]
    assert rbm.columns.unit_names[:8] == ["c", "b", "a=ant", "a=bee", "a=cat", "d=y", "d=x", "d=z"]
    shuffled = frame[["e", "a", "d", "c", "b"]].set_axis(range(60, 0, -1))
    pd.testing.assert_frame_equal(rbm.impute(shuffled), shuffled)
    assert rbm.log_likelihood(frame.to_numpy().tolist()).value == rbm.log_likelihood(shuffled).value


def test_numbers_as_categories_come_back_as_numbers():
    rows = torch.tensor([[3.0, 10], [5, 20], [5, torch.nan]])
    rbm = pz.RBM(2, 2, "categorical").fit(rows, epochs=1)
    assert rbm.impute(rows)[:, 0].tolist() == [3, 5, 5]
    assert rbm.sample(200, seed=0).unique().tolist() == [3, 5, 10, 20]


@pytest.mark.parametrize(
    ("kind", "change", "cause"),
    [
        ("categorical", {"a": "dog"}, "unseen category 'dog' in column 'a'"),
        ("categorical", {"a": 0}, "unseen category 0 in column 'a'"),
        ("categorical", {"b": 4}, "unseen category 4 in column 'b'"),
        ("auto", {"c": 2}, "column 'c', whose values are 0 or 1"),
        ("auto", {"b": "tall"}, "column 'b'"),
        ("gaussian", {"b": np.inf}, "infinite .* column 'b'"),
        ("gaussian", {"b": 1e30}, "standard deviations .* column 'b'"),
        ("multinomial", {"b": -1}, "negative count .* column 'b'"),
        ("multinomial", {"b": 0.5}, "whole number .* column 'b'"),
        ("multinomial", {"b": np.nan}, "missing value.* column 'b'"),
    ],
)
def test_bad_values_name_their_column(kind, change, cause):
    with pytest.raises(ValueError, match=cause):
        random_model("rbm", kind).log_likelihood(table(kind).assign(**change))


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda: pz.RBM(3, 2, "auto").sample(1), "call that first"),
        (lambda: pz.RBM(3, 2, ["gaussian"]), "1 kinds for 3 columns"),
        (lambda: pz.RBM(1, 2, "auto").fit([[f"name {n}"] for n in range(50)]), "as names do"),
        (lambda: pz.RBM(3, 2, "multinomial").sample(1), "lengths"),
        (lambda: pz.RBM(3, 2).sample(1, lengths=4), "lengths"),
        (lambda: pz.RBM(3, 2, "multinomial").impute([[1, 2, 3]]), "no missing entries"),
        (lambda: pz.RBM(3, 2).sample(3, given=np.ones((2, 3))), "one for each of 3"),
        (lambda: pz.RBM(3, 2).sample(3, given={"size": 1}), "not a column"),
        (lambda: pz.RBM(3, 2).perplexity([[1, 0, 1]]), "word counts"),
    ],
)
def test_other_mistakes(use, cause):
    with pytest.raises(ValueError, match=cause):
        use()


@pytest.mark.parametrize("family", FAMILIES)
def test_sparse_counts_never_become_dense_as_a_whole(family, monkeypatch):
    counts, largest = sparse.random_array((3000, 2000), density=0.002, rng=0).ceil().tocsr(), []
    densify = SparseRows.to
    monkeypatch.setattr(
        SparseRows, "to", lambda rows, like: largest.append(len(rows)) or densify(rows, like)
    )
    kind = getattr(pz, family.upper())
    model = kind(2000, 3, "multinomial") if family == "rbm" else kind([2000, 3, 2], "multinomial")
    model.fit(counts, epochs=0.2, seed=0).transform(counts)
    assert 1500 < model.perplexity(counts).value < 2500
    assert max(largest) <= 1000


def test_perplexity_is_that_of_the_word_sequence():
    rbm = pz.RBM.from_arrays(np.zeros((3, 1)), np.log([0.5, 0.3, 0.2]), [1], visible="multinomial")
    expected = (0.5**2 * 0.3 * 0.2**2) ** (-1 / 5)
    assert rbm.perplexity([[2, 1, 0], [0, 0, 0], [0, 0, 2]]).value == pytest.approx(expected)


def test_one_annealing_run_gives_the_z_of_long_documents():
    rng = np.random.default_rng(1)
    weight, bias = 0.3 * rng.normal(size=(40, 14)), rng.normal(size=40)
    rbm = pz.RBM.from_arrays(weight, bias, np.full(14, -0.05), visible="multinomial")
    lengths, h = np.array([0, 1, 30, 2000]), all_states(14)
    truth = logsumexp(np.outer(lengths, logsumexp(h @ weight.T + bias, 1) - 0.05 * h.sum(1)), 1)
    np.testing.assert_allclose(rbm.log_partition("exact", lengths=lengths).per_row, truth, 1e-6)
    found = rbm.log_partition("ais", lengths=lengths, budget=200_000, seed=0)
    assert abs(found.value - truth.mean()) < np.ptp(found.interval) < 0.3


@pytest.mark.parametrize("shape", [(5, 0, 1, "spin"), (4, 3, 1, "bernoulli"), (4, 3, 0.5, "spin")])
def test_missing_entries_on_any_graph(shape, on_path):
    machine = on_path(graph_oracle.random_machine(*shape))
    states, p = graph_oracle.visible_states(machine), graph_oracle.joint(machine).sum(1)
    rows = with_gaps(pd.DataFrame(states), 0.4).to_numpy()
    shares = p * ((rows[:, None] == states) | np.isnan(rows)[:, None]).all(2)
    truth = np.log(shares.sum(1))
    np.testing.assert_allclose(machine.log_likelihood(rows).per_row.cpu(), truth, atol=1e-5)
    np.testing.assert_allclose(
        machine.impute(rows).cpu(), shares @ states / shares.sum(1)[:, None], atol=1e-5
    )
    found = machine.log_likelihood(rows, "ais", budget=50_000, seed=0)
    assert abs(found.value - truth.mean()) < np.ptp(found.interval) < 0.3
    before = machine.log_likelihood(rows).value
    assert machine.fit(rows, epochs=40, seed=0).log_likelihood(rows).value > before


def test_a_thin_graph_with_many_missing_entries_stays_exact():
    machine, row = graph_oracle.ring(60, 0.8)[0], np.full((1, 60), np.nan)
    row[0, 0] = -1
    assert machine.log_likelihood(row, "exact").value == pytest.approx(np.log(0.5))
    np.testing.assert_allclose(
        machine.impute(row)[0, :4], -(np.tanh(0.8) ** np.arange(4)), atol=1e-5
    )


def test_a_wide_rbm_enumerates_a_few_missing_entries():
    rbm, rows = random_rbm(6, 80, 0.2), np.array([[1, 0, 1, np.nan, np.nan, np.nan]])
    each = rbm.log_likelihood(np.hstack([np.tile([1, 0, 1], (8, 1)), all_states(3)])).per_row
    assert rbm.log_likelihood(rows, "exact").value == pytest.approx(logsumexp(each))


def test_missing_entries_are_not_read_as_zeros():
    rows = with_gaps(pd.DataFrame(RNG.random((2000, 3)) < 0.8).astype(float), 0.6)
    for model in *(new_model(family, "bernoulli") for family in FAMILIES), pz.DBN([3, 2]):
        drawn = model.fit(rows, epochs=15, seed=0).sample(4000, seed=0)
        assert drawn.mean(axis=None) == pytest.approx(0.8, abs=0.04)
        assert model.log_likelihood(rows).value > -0.65


def test_classifiers_read_any_columns():
    frame, labels = table("auto", 300), table("auto", 300)["a"] == "ant"
    for model in pz.DBN([3, 6, 6], "auto"), pz.DBM([3, 6, 4], "auto"):
        model.fit(with_gaps(frame, 0.1), epochs=5, seed=0).fine_tune(
            frame, labels, epochs=40, seed=0
        )
        assert (model.predict(frame) == labels).mean() > 0.95
    dbn = pz.DBN([3, 6, 8], "auto").fit(with_gaps(frame, 0.1), labels=labels, epochs=100, seed=0)
    assert (dbn.predict(frame) == labels).mean() > 0.9


@pytest.mark.parametrize("kind", ["gaussian", "auto"])
def test_pyro_sites_hold_the_columns_own_numbers(kind):
    rows, rbm, sbn = table(kind), random_model("rbm", kind), random_model("sbn", kind)
    numbers = rbm.columns.numbers(rows, "rows", False)
    found = rbm.distribution().log_prob(numbers).detach()
    np.testing.assert_allclose(found, Mixture(rbm).log_likelihoods(rows), atol=1e-4)
    pyro.set_rng_seed(0)
    drawn = Predictive(sbn.model, num_samples=1)(rows=3000)["x"][0]
    assert drawn[:, 1].mean() == pytest.approx(
        sbn.sample(3000, seed=0)["b"].mean(), rel=0.2, abs=0.5
    )
    gappy, scale = with_gaps(rows), sbn.scale
    before = sbn.log_likelihood(gappy).value
    assert -Trace_ELBO(200).loss(sbn.model, sbn.guide, gappy) / 60 == pytest.approx(
        sbn.log_likelihood(gappy, "elbo", particles=200).value, abs=0.1
    )
    svi = SVI(sbn.model, sbn.guide, pyro.optim.Adam({"lr": 0.02}), pz.inference.RWS(insomnia=0.5))
    for _ in range(50):
        svi.step(gappy)
    assert sbn.log_likelihood(gappy).value > before + 0.2
    assert (sbn.scale != scale).all()


@pytest.mark.parametrize("method", ["exact", "gibbs", "wake-sleep", "nvil", "vimco"])
@pytest.mark.parametrize("kind", ["auto", "multinomial"])
def test_every_sbn_method_takes_them(method, kind):
    rows = table(kind, 200) if kind == "multinomial" else with_gaps(table(kind, 200), 0.1)
    sbn = pz.SBN([3, 2], kind)
    before = sbn.fit(rows, method=method, epochs=1, seed=0).log_likelihood(rows).value
    assert (
        sbn.fit(rows, method=method, epochs=150, seed=0).log_likelihood(rows).value > before + 0.1
    )


@pytest.mark.parametrize("method", ["exact", "cd", "pt"])
@pytest.mark.parametrize("kind", ["auto", "multinomial"])
@pytest.mark.parametrize("family", ["rbm", "dbm"])
def test_every_energy_method_takes_them(family, method, kind):
    rows = table(kind, 200) if kind == "multinomial" else with_gaps(table(kind, 200), 0.1)
    before = pz.RBM(3, 0, kind).fit(rows, epochs=1).log_likelihood(rows).value
    model = new_model(family, kind).fit(rows, method=method, epochs=150, seed=0)
    assert model.log_likelihood(rows).value > before + 0.1


def test_grey_rows_may_have_gaps():
    rows = with_gaps(pd.DataFrame(0.1 + 0.8 * noisy_prototypes(200, 5)))
    assert np.isfinite(pz.RBM(5, 3).fit(rows, epochs=5).transform(rows)).all(axis=None)


def test_a_dbms_lopsided_pretraining_fills_gaps_by_its_downward_weights():
    rows = pd.DataFrame(load_wine().data)
    gappy = with_gaps(rows, 0.2)
    filled = pz.DBM([13, 30, 20], "gaussian").fit(gappy, epochs=300, seed=0).impute(gappy)
    assert (((filled - rows) / rows.std()) ** 2).to_numpy()[gappy.isna()].mean() < 0.8


def test_ais_takes_a_model_of_very_few_weights():
    rbm, row = random_rbm(3, 2), [[1, pd.NA, 0]]
    found = rbm.log_likelihood(row, "ais", seed=0)
    assert abs(found.value - rbm.log_likelihood(row).value) < np.ptp(found.interval)


def test_the_standardisation_heeds_weights_and_goes_with_the_state_dict():
    rows = np.array([[999.0], [1001], [1e9]])
    rbm, other = (
        pz.RBM(1, 1, "gaussian").fit(rows, weights=[1, 1, 0], epochs=1),
        pz.RBM(1, 1, "gaussian"),
    )
    assert (rbm.columns.shifts, rbm.columns.scales) == ([1000], [1])
    other.load_state_dict(rbm.state_dict())
    np.testing.assert_allclose(other.sample(3, seed=0), rbm.sample(3, seed=0), rtol=1e-6)


def test_imputation_keeps_large_whole_numbers_and_knows_numpys_nan():
    frame = pd.DataFrame({"a": np.float32([0.5, np.nan]), "b": np.int32([138889877, 1])})
    assert pz.RBM(2, 1, "gaussian").fit(frame, epochs=1).impute(frame)["b"].tolist() == [
        138889877,
        1,
    ]
    texts = np.array([["a", "u"], ["b", np.nan]])
    assert pz.RBM(2, 1, "categorical").fit(texts, epochs=1).impute(texts)[1].tolist() == ["u", "u"]


def test_a_refused_fit_settles_nothing_and_densities_are_not_ranked_against_probabilities():
    rows, rbm = table("categorical")[["b", "c"]], pz.RBM(2, 40, ["gaussian", "categorical"])
    with pytest.raises(ValueError, match="too large"):
        rbm.fit(rows + 100, method="exact")
    models = [model.fit(rows, epochs=1) for model in (rbm, pz.RBM(2, 2, "categorical"))]
    with pytest.raises(ValueError, match="cannot be compared"):
        pz.compare(models, rows)


def test_a_seed_repeats_a_fit_with_missing_entries():
    rows = with_gaps(pd.DataFrame(noisy_prototypes(300, 120)))
    first, second = (pz.RBM(120, 8).fit(rows, epochs=400, k=1, seed=0) for _ in range(2))
    assert torch.equal(first.weight, second.weight)
