import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import xarray

import pgmzoo as pz
from pgmzoo import diagnostics
from pgmzoo.diagnostics.observables import observe
from pgmzoo.inference.history import History

ROWS = torch.tensor([[1.0, 0, 1, 1], [0, 0, 1, 0]])
FAMILIES = {
    "rbm": lambda: pz.RBM(4, 3),
    "dbm": lambda: pz.DBM([4, 3, 2]),
    "machine": lambda: pz.BoltzmannMachine(4, 3),
    "sbn": lambda: pz.SBN([4, 3, 2]),
    "dbn": lambda: pz.DBN([4, 3, 2]),
    "shallow dbn": lambda: pz.DBN([4, 3]),
}


def randomised(model, scale=0.8):
    generator = torch.Generator().manual_seed(0)
    for parameter in model.parameters():
        parameter.detach().copy_(scale * torch.randn(parameter.shape, generator=generator))
    return model


def magnet(coupling, size=12):
    """Two modes of equal energy, so that the energy alone cannot tell them apart."""
    return pz.BoltzmannMachine.from_ising(coupling * (1 - np.eye(size)))


@pytest.fixture(params=FAMILIES)
def model(request):
    return randomised(FAMILIES[request.param]())


def test_energies_and_conditional_means_are_those_of_the_joint_distribution(model):
    size = sum(model.sizes)
    states = torch.tensor(list(itertools.product([0.0, 1.0], repeat=size)))
    energy, means = observe(
        model, dict(zip(model.layers, states.split(model.sizes, 1), strict=True))
    )
    joint = (-energy).softmax(0).view([2] * size)
    likelihood = model.log_likelihood(states[:: 2 ** (size - 4), :4], "exact").per_row
    assert torch.allclose(joint.view(16, -1).sum(1).log(), likelihood, atol=1e-5)
    for unit, mean in enumerate(torch.cat(list(means.values()), 1).T):
        on = joint.narrow(unit, 1, 1) / joint.sum(unit, keepdim=True)
        assert torch.allclose(mean, on.expand_as(joint).flatten(), atol=1e-5)


def test_chains_that_mix_pass_and_have_the_model_s_means(model):
    report = diagnostics.gibbs(model, draws=200, seed=0)
    assert report.ok
    assert list(report.summary.index) == ["energy", *model.layers]
    states = torch.tensor(list(itertools.product([0.0, 1.0], repeat=4)))
    truth = model.log_likelihood(states, "exact").per_row.exp().float() @ states
    assert np.allclose(report.dataset["x_mean"].mean(["chain", "draw"]), truth, atol=0.04)


@pytest.mark.parametrize("gaps", [False, True])
def test_posterior_chains_pass_and_have_the_exact_means(model, gaps):
    rows = ROWS.where(torch.arange(4) != 1, torch.nan) if gaps else ROWS
    report = diagnostics.posterior(model, rows, draws=300, seed=0)
    assert report.ok
    found = report.dataset["h1_mean"].mean(["chain", "draw"])
    assert np.allclose(found, model.posterior(rows, "exact").mean["h1"], atol=0.04)


def test_frozen_chains_fail_though_their_energies_agree():
    report = diagnostics.gibbs(magnet(2), [[1] * 12, [-1] * 12], draws=50, seed=0)
    assert report.summary.loc["x", ["frozen", "stuck"]].tolist() == [0, 12]
    assert report.summary.loc["energy", "frozen"] == 1
    assert "differ between chains" in repr(report)
    assert not report.ok


def test_chains_that_move_within_separate_modes_fail_by_r_hat():
    report = diagnostics.gibbs(magnet(0.045, 40), [[1] * 40, [-1] * 40] * 2, draws=200, seed=0)
    assert report.summary.loc["energy", "r_hat"] < 1.05 < report.summary.loc["x", "r_hat"]
    assert not report.ok


def test_a_unit_that_is_always_off_is_counted_apart_and_is_no_fault():
    rbm = pz.RBM.from_arrays(np.full((3, 2), 0.3), [0, 0, -40], [0, 0])
    report = diagnostics.gibbs(rbm, draws=100, seed=0)
    assert report.summary.loc["x", ["total", "frozen", "stuck"]].tolist() == [3, 1, 0]
    assert report.ok


def test_tempering_mixes_between_the_modes_unless_its_ladder_has_a_gap():
    report = diagnostics.tempering(magnet(0.4), draws=300, steps=2, seed=0)
    assert report.ok
    assert report.dataset["swap_rate"].shape == (15,)
    assert abs(report.dataset["x"].mean()) < 0.15
    short = diagnostics.tempering(magnet(0.4), [0, 1], draws=100, seed=0)
    assert "swaps between β = 0 and 1" in short.problems[-1]


def test_explanations_that_exclude_each_other_hold_the_posterior_chains():
    sbn = pz.SBN([2, 2])
    sbn.weights[0].detach().copy_(torch.tensor([[60.0, 40], [60, 40]]))
    sbn.biases[0].detach().copy_(torch.tensor([-30.0, -60]))
    assert not diagnostics.posterior(sbn, [[1, 0]], chains=16, draws=40, seed=0).ok


@pytest.mark.parametrize("family", [pz.RBM, pz.SBN])
@pytest.mark.parametrize("visible", ["auto", "multinomial"])
def test_chains_of_other_units_are_judged(family, visible):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=40), "b": list("uv") * 20, "c": [0, 1] * 20})
    data = table if visible == "auto" else rng.multinomial(5, [0.2, 0.3, 0.5], 40)
    model = pz.RBM(3, 2, visible) if family is pz.RBM else pz.SBN([3, 2], visible)
    model.fit(data, epochs=1, seed=0)
    assert diagnostics.gibbs(model, data[:8], draws=100, seed=0).ok
    assert diagnostics.posterior(model, data[:2], draws=200, seed=0).ok


def test_ais_closes_in_on_log_z_and_a_short_run_fails():
    rbm = randomised(pz.RBM(40, 12), 1.0)
    report = diagnostics.ais(rbm, steps=[1000, 2], seed=0)
    short, long = report.summary.loc[2], report.summary.loc[1000]
    assert report.ok
    assert long.low < rbm.log_partition("exact").value < long.high < long.low + 0.3
    assert short.ess < long.ess <= 100
    assert short.spread > long.spread
    assert report.dataset["log_weight"].dims == ("steps", "chain")
    glass = randomised(pz.RBM(200, 200, "spin", "spin"), 0.08)
    assert not diagnostics.ais(glass, steps=2, seed=0).ok


def test_ais_of_rows_brackets_their_unnormalised_likelihood(model):
    last = diagnostics.ais(model, ROWS, steps=100, seed=0).summary.iloc[-1]
    log_z = 0 if isinstance(model, pz.SBN) else model.log_partition().value
    assert last.low - 0.01 < model.log_likelihood(ROWS).value + log_z < last.high + 0.01


def test_check_takes_datasets_and_arrays_and_a_dataset_goes_to_arviz():
    import arviz

    bits = np.random.default_rng(0).random((4, 200, 3)) < 0.5
    assert diagnostics.check({"bits": bits}).ok
    assert not diagnostics.check({"walk": (bits - 0.5).cumsum(1)}).ok
    assert not diagnostics.check({"ones": np.ones((2, 20))}).ok
    assert diagnostics.check(pz.SBN([4, 2]).posterior(ROWS, seed=0).draws).ok
    report = diagnostics.gibbs(pz.RBM(4, 2), draws=50, seed=0)
    assert type(report.dataset) is xarray.Dataset
    ess = float(arviz.ess(report.dataset, var_names=["energy"])["energy"])
    assert ess == pytest.approx(report.summary.loc["energy", "ess"])


def test_a_seed_repeats_a_report(model):
    first, second = (diagnostics.gibbs(model, draws=20, seed=1).dataset for _ in range(2))
    assert first.equals(second)


def test_arviz_is_imported_only_when_it_is_needed():
    code = "import sys, pgmzoo.diagnostics; sys.exit('arviz' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_results_print_and_users_text_stays_text():
    name = "<b>$x$</b>\x1b[2J"
    check = {"fit": 0, "update": 3, "log_likelihood": -1.25}
    history = History([check], [{"stage": name, "updates": 5, "kept": 3}])
    draws = np.random.default_rng(0).random((2, 20))
    for result in [history, diagnostics.check({name: draws})]:
        assert "<b>$x$</b>\\x1b[2J" in repr(result)
        assert "&lt;b&gt;$x$" in result._repr_html_()
        assert "<b>" not in result._repr_html_()
    assert "-1.250" in repr(history)
    assert repr(History()) == "History of 0 fits and 0 checks"
    assert "<b>" not in pz.Estimate(0, (0, 0), "exact", name)._repr_html_()
    posterior = pz.RBM(4, 30).posterior(ROWS.repeat(50, 1))
    assert len(repr(posterior).splitlines()) == 7
    assert "0.50" in posterior._repr_html_()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: diagnostics.gibbs(pz.Hopfield(4)), "machine"),
        (lambda: diagnostics.gibbs(pz.RBM(4, 2), chains=1), "chains"),
        (lambda: diagnostics.gibbs(pz.RBM(4, 2), ROWS, chains=2), "not both"),
        (lambda: diagnostics.gibbs(pz.RBM(4, 2), draws=10**9), "limit"),
        (lambda: diagnostics.gibbs(pz.RBM(4, 2, "multinomial")), "need start"),
        (lambda: diagnostics.tempering(pz.SBN([4, 2])), "tempering is for"),
        (lambda: diagnostics.tempering(pz.RBM(4, 2), [1, 0.5]), "rise"),
        (lambda: diagnostics.posterior(pz.RBM(4, 0), ROWS), "no hidden"),
        (lambda: diagnostics.ais(pz.SBN([4, 2])), "no log Z"),
        (lambda: diagnostics.ais(pz.RBM(4, 2), steps=[]), "at least one"),
        (lambda: diagnostics.check({"a": np.ones(50)}), "draw"),
        (lambda: diagnostics.check({"a": np.full((2, 50), np.nan)}), "finite"),
        (lambda: diagnostics.check([1, 2]), "Dataset"),
    ],
)
def test_bad_input_is_refused_by_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
