"""Every kind of visible unit in every family, with and without missing entries."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from units_oracle import FAMILIES, KINDS, Mixture, assert_counts, new_model, table, with_gaps
from units_oracle import random_model as fresh_model

import pgmzoo as pz
from pgmzoo.inference import clamped, directed_exact

random_model = cache(fresh_model)
every_family = pytest.mark.parametrize("family", FAMILIES)
every_kind = pytest.mark.parametrize("kind", KINDS)
with_entries = pytest.mark.parametrize("kind", KINDS[:-1])


def rows_of(kind, count=12):
    rows = table(kind)[:count]
    return rows if kind == "multinomial" else with_gaps(rows)


@pytest.fixture
def sampling_only(monkeypatch):
    """Makes "auto" treat small models as it does large ones."""
    monkeypatch.setattr(clamped, "CHEAP", 0)
    monkeypatch.setattr(directed_exact, "CHEAP", 0)


@every_family
@every_kind
def test_exact_likelihoods_and_posteriors_match_brute_force(family, kind):
    model, rows = random_model(family, kind), rows_of(kind, 40)
    truth, found = Mixture(model), model.log_likelihood(rows)
    assert found.kind == "exact"
    np.testing.assert_allclose(found.per_row, truth.log_likelihoods(rows), atol=1e-5)
    means = [truth.posterior(row) @ truth.h1 for _, row in rows.iterrows()]
    np.testing.assert_allclose(model.posterior(rows).mean["h1"], means, atol=1e-5)
    if family == "rbm":
        np.testing.assert_allclose(model.transform(rows), means, atol=1e-5)
    assert np.isfinite(model.transform(rows)).all(axis=None)
    assert model.reconstruct(rows).notna().all(axis=None)


@every_family
@every_kind
def test_intervals_hold_the_likelihood_and_bounds_stay_below(family, kind):
    model, rows = random_model(family, kind), rows_of(kind)
    truth = Mixture(model).log_likelihoods(rows).mean()
    found = model.log_likelihood(rows, "ais", budget=40_000, seed=0)
    assert abs(found.value - truth) < np.ptp(found.interval) < 0.3
    assert truth - 3 < model.log_likelihood(rows, "elbo", seed=0).interval[0] <= truth + 1e-5


@every_family
@every_kind
def test_gibbs_and_mean_field_find_the_posterior(family, kind):
    model, rows = random_model(family, kind), rows_of(kind, 4)
    truth = Mixture(model)
    draws = model.posterior(rows, "gibbs", chains=2000, draws=1, seed=0).draws["h1"].values
    for place, (_, row) in enumerate(rows.iterrows()):
        assert_counts(draws[:, 0, place] @ [4, 2, 1], truth.posterior(row))
    if family != "dbn":
        rough = model.posterior(rows, "mean-field", seed=0).mean["h1"]
        assert (rough - model.posterior(rows).mean["h1"]).abs().mean() < 0.1


@every_family
@with_entries
def test_samples_and_chains_follow_the_model(family, kind, on_path):
    model = on_path(fresh_model(family, kind))
    truth = Mixture(model)
    truth.assert_drew(model.sample(4000, seed=0))
    truth.assert_drew(model.gibbs(table(kind).iloc[[0] * 4000], steps=25, seed=0))


@every_family
def test_documents_follow_the_model_at_each_length(family):
    model = random_model(family, "multinomial")
    truth, lengths = Mixture(model), np.repeat([0, 2, 5], 2000)
    options = [{}] if family == "sbn" else [{}, {"method": "tempered", "budget": 200_000}]
    drawn = [model.sample(6000, lengths=lengths, seed=0, **each) for each in options]
    for rows in (
        *drawn,
        model.gibbs(
            drawn[0].iloc[[0, 2000, 4000]].loc[np.repeat([0, 2000, 4000], 2000)], steps=40, seed=0
        ),
    ):
        assert rows.sum(axis=1).tolist() == lengths.tolist()
        cells = [(a, b, 5 - a - b) for a in range(6) for b in range(6 - a)]
        expected = np.exp(truth.log_likelihoods(pd.DataFrame(cells, columns=list("abc"))))
        assert expected.sum() == pytest.approx(1)
        assert_counts([cells.index(tuple(row)) for row in rows.to_numpy()[4000:]], expected, 5)


@every_family
@with_entries
def test_imputation_gives_the_expectation_and_keeps_what_is_known(family, kind):
    model, rows = random_model(family, kind), rows_of(kind)
    truth, filled = Mixture(model), model.impute(rows)
    for place, row in rows.iterrows():
        for label, value in row.items():
            if pd.isna(value):
                value = truth.expectation(row, label)
                value = value if isinstance(value, str) else pytest.approx(value, abs=1e-4)
            assert filled.loc[place, label] == value


@every_family
@with_entries
@pytest.mark.parametrize("large", [False, True])
def test_conditional_draws_follow_the_conditional(family, kind, large, request):
    model, given = random_model(family, kind), table(kind).iloc[0].copy()
    given[["a", "b"]] = np.nan
    if large:
        request.getfixturevalue("sampling_only")
    drawn = model.sample(2000, given={"c": given["c"]}, seed=0)
    assert (drawn["c"] == given["c"]).all()
    Mixture(model).assert_drew(drawn, given)
    many = pd.DataFrame([given] * 2000)
    Mixture(model).assert_drew(model.impute(many, "sample", seed=0), given)


@every_family
def test_sampled_expectations_are_near_the_exact_ones(family, request):
    model, rows = random_model(family, "bernoulli"), rows_of("bernoulli")
    exact = model.impute(rows)
    request.getfixturevalue("sampling_only")
    np.testing.assert_allclose(model.impute(rows), exact, atol=0.03)
    assert model.impute(rows).equals(model.impute(rows))


@every_family
@every_kind
def test_a_fit_with_missing_entries_beats_independent_columns(family, kind):
    rows, test = table(kind, 400), table(kind, 300, seed=1)
    train = rows if kind == "multinomial" else with_gaps(rows, 0.2)
    options = {"valid": False, "seed": 0, "batch_size": 50}
    plain = pz.RBM(3, 0, kind).fit(train, epochs=5, **options)
    model = new_model(family, kind).fit(train, epochs=60, **options)
    assert model.log_likelihood(test).value > plain.log_likelihood(test).value + 0.1


@every_family
@every_kind
def test_a_model_comes_back_whole(family, kind, tmp_path):
    model, rows = random_model(family, kind), rows_of(kind)
    model.save(tmp_path / "model")
    loaded = pz.load(tmp_path / "model")
    assert (loaded.columns, repr(loaded)) == (model.columns, repr(model))
    assert torch.equal(loaded.log_likelihood(rows).per_row, model.log_likelihood(rows).per_row)
    assert len(loaded.fit(table(kind), epochs=1).history.fits) > len(model.history.fits)
