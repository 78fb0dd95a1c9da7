import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import pgmzoo as pz
from pgmzoo import plots

ROWS = (np.random.default_rng(0).random((120, 4)) < 0.3).astype(float)
ODD = r"_a $\oops$ <b>"  # Matplotlib would drop it from a legend, or fail to parse it.


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def rbm():
    return pz.RBM(4, 3).fit(ROWS, epochs=300, seed=0)


def test_grids_hold_each_row_and_each_filter(ax, rbm):
    assert plots.samples(ROWS[:1], ax=ax) is ax
    assert (ax.images[0].get_array()[1:3, 1:3].flatten() == ROWS[0]).all()
    for model in [rbm, pz.SBN([4, 3]), pz.DeepAutoencoder([4, 3, 2])]:
        assert plots.filters(model, ax=ax).images[-1].get_array().count() == 12


def test_training_draws_each_check_of_each_stage(ax, rbm):
    (line,) = plots.training(rbm, "update", ax).lines
    assert line.get_xydata().tolist() == [[c["update"], c["log_likelihood"]] for c in rbm.history]
    dbm = pz.DBM([4, 3, 2]).fit(ROWS, epochs=5, seed=0)
    assert plots.training(dbm.history, ax=ax).get_legend().texts[-1].get_text() == "joint"


def test_moments_are_the_means_and_the_covariances(ax):
    means, covariances = plots.moments(ROWS, 1 - ROWS[:50], ax).collections
    assert np.allclose(means.get_offsets().T, [ROWS.mean(0), 1 - ROWS[:50].mean(0)])
    expected = np.cov(ROWS.T)[np.triu_indices(4, 1)]
    assert np.allclose(np.sort(covariances.get_offsets()[:, 0]), np.sort(expected))


def test_moments_match_columns_by_name_and_skip_missing_entries(ax):
    data = pd.DataFrame({"kind": ["a", "b", None, "a"], "size": [0, 10, 20, np.nan]})
    samples = pd.DataFrame({"size": [20, 20], "kind": ["b", "b"]})
    means = plots.moments(data, samples, ax).collections[0].get_offsets()
    assert np.allclose(means, [[2 / 3, 0], [1 / 3, 1], [0.5, 1]])


def test_posteriors_and_comparisons_show_their_values(ax, rbm):
    result = rbm.posterior(ROWS[:2])
    bars = plots.posteriors({"a": result, "b": result}, row=1, ax=ax).patches
    assert [bar.get_height() for bar in bars] == pytest.approx(result.mean["h1"][1].tolist() * 2)
    table = pz.compare({"rbm": rbm, "sbn": pz.SBN([4, 2])}, ROWS, {"sbn": "elbo"}, seed=0)
    _, *marks = plots.comparison(table, Figure().subplots()).collections
    assert [mark.get_offsets()[0, 0] for mark in marks] == table["value"].tolist()


def test_reports_are_drawn(ax, rbm):
    tempered = pz.diagnostics.tempering(rbm, [0, 0.5, 1], chains=3, draws=20, seed=0)
    assert len(plots.chains(tempered, ax=ax).lines) == 3
    heights = [bar.get_height() for bar in plots.swap_rates(tempered, ax).patches]
    assert heights == tempered.dataset["swap_rate"].values.tolist()
    annealed, log_z = pz.diagnostics.ais(rbm, steps=[2, 20], seed=0), rbm.log_partition()
    forward, _, exact = plots.ais(annealed, log_z, Figure().subplots()).lines
    assert list(forward.get_ydata()) == annealed.summary["forward"].tolist()
    assert exact.get_ydata()[0] == log_z.value


@pytest.mark.parametrize(
    "draw",
    [
        lambda rbm, ax: plots.training({ODD: rbm}, ax=ax),
        lambda rbm, ax: plots.posteriors({ODD: rbm.posterior(ROWS)}, ax=ax),
        lambda rbm, ax: plots.comparison(pz.compare({ODD: rbm}, ROWS), ax),
        lambda rbm, ax: plots.code_map(ROWS[:2, :2], [ODD, "b"], ax),
        lambda rbm, ax: plots.precision_recall({ODD: {"recall": [1], "precision": [1]}}, ax),
    ],
)
def test_names_stay_text(draw, rbm, ax):
    draw(rbm, ax).figure.savefig(io.BytesIO(), dpi=20)
    assert ODD in [text.get_text() for text in [*ax.get_legend().texts, *ax.get_yticklabels()]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.samples(np.ones((2, 5))), "give shape"),
        (lambda: plots.samples(ROWS, ax=Figure()), "one Matplotlib Axes"),
        (lambda: plots.filters(pz.Hopfield(4)), "no filters"),
        (lambda: plots.training(pz.RBM(4, 2)), "fit the model"),
        (lambda: plots.training(ROWS), "no history"),
        (lambda: plots.moments(ROWS, ROWS[:, :3]), "4 columns"),
        (lambda: plots.posteriors({}), "at least one"),
        (lambda: plots.posteriors({"a": pz.RBM(4, 2).posterior(ROWS)}, "h2"), "unknown layer"),
        (lambda: plots.comparison({"a": 1}), "compare"),
        (lambda: plots.ais(pz.RBM(4, 2)), "ais"),
    ],
)
def test_bad_input_is_refused_by_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
