"""Every model's calls on the mock device. `test_devices.py` runs this file."""

import numpy as np
import pytest
import torch
from mock_device import DEVICE, Device
from oracle import noisy_prototypes

import pgmzoo as pz

ROWS = noisy_prototypes(120, 6)
RNG = np.random.default_rng(0)
REALS = ROWS + RNG.normal(size=ROWS.shape) / 3
TABLE = np.column_stack([ROWS[:, :2], REALS[:, 2:4], RNG.integers(2, 5, (120, 2))])
COUNTS = RNG.poisson(1 + ROWS)
OPTIONS = {"epochs": 1, "batch_size": 60, "seed": 0}
MODELS = {
    "rbm": (lambda: pz.RBM(6, 3), ROWS),
    "rbm of a table": (lambda: pz.RBM(6, 3, "auto"), TABLE),
    "rbm of words": (lambda: pz.RBM(6, 3, "multinomial"), COUNTS),
    "machine": (lambda: pz.BoltzmannMachine(6, 2, units="spin"), 2 * ROWS - 1),
    "dbm": (lambda: pz.DBM([6, 3, 2]), ROWS),
    "sbn": (lambda: pz.SBN([6, 3, 2]), ROWS),
    "sbn of a table": (lambda: pz.SBN([6, 3], "auto"), TABLE),
    "dbn": (lambda: pz.DBN([6, 3, 2]), ROWS),
}
pytestmark = pytest.mark.filterwarnings("ignore::pgmzoo.MixingWarning")


@pytest.fixture(autouse=True)
def device():
    with Device():
        yield


def with_gaps(rows):
    return np.where(np.eye(*rows.shape), np.nan, rows)


@pytest.mark.parametrize("name", MODELS)
def test_every_call_runs_and_agrees_with_the_cpu(name, tmp_path):
    build, rows = MODELS[name]
    model, few, words = build().to(DEVICE), rows[:4], "words" in name
    for _ in range(2):
        model.fit(rows if words else with_gaps(rows), checkpoint=tmp_path / "run", **OPTIONS)
    twin, sizes = pz.load(tmp_path / "run"), {"lengths": 5} if words else {}
    exact = twin.log_likelihood(few, "exact").value
    assert model.log_likelihood(few, "exact").value == pytest.approx(exact, abs=1e-4)
    effort = {"budget": 300} if words else {"chains": 8, "steps": 16}
    assert model.log_likelihood(few, "ais", seed=0, **effort).value == pytest.approx(exact, abs=1)
    assert model.log_likelihood(few, "elbo", seed=0).value < exact + 0.3
    for call in ["transform", "reconstruct", *["impute"] * (not words)]:
        given = few if words else with_gaps(few)
        found = getattr(model, call)(given)
        assert found.device == DEVICE
        torch.testing.assert_close(found.cpu(), getattr(twin, call)(given), atol=1e-3, rtol=0)
    assert model.sample(3, **sizes).device == model.gibbs(few, steps=2).device == DEVICE
    for method in ["exact", "gibbs", "guide" if name == "dbn" else "mean-field"]:
        posterior = model.posterior(few, method, draws=4)
        assert posterior.mean["h1"].device == DEVICE
        assert posterior.draws["h1"].shape[:3] == (4, 4, 4)


def test_sampled_inference_runs(monkeypatch):
    monkeypatch.setattr("pgmzoo.inference.clamped.CHEAP", 0)
    monkeypatch.setattr("pgmzoo.inference.directed_exact.CHEAP", 0)
    for model in (pz.DBM([6, 3, 2]).to(DEVICE), pz.SBN([6, 3]).to(DEVICE)):
        assert model.impute(with_gaps(ROWS[:2])).isfinite().all()
    machine = pz.BoltzmannMachine(6, 2).to(DEVICE)
    assert machine.sample(4, method="tempered", budget=500).shape == (4, 6)
    assert machine.marginals("pt", draws=16).shape == machine.anneal(2, steps=3)[0].shape


def test_predictors_autoencoders_and_memories_run():
    labels = ROWS[:, 0].astype(int)
    dbn = pz.DBN([6, 3, 2]).to(DEVICE).fit(ROWS, labels=labels, method="up-down", **OPTIONS)
    assert dbn.predict(ROWS).shape == (120,)
    assert dbn.sample(2, label=1).device == DEVICE
    assert pz.DBM([6, 3, 2]).to(DEVICE).fine_tune(ROWS, labels, **OPTIONS).predict(ROWS).ndim == 1
    assert dbn.fine_tune(ROWS, REALS, "regression", **OPTIONS).predict(ROWS).shape == REALS.shape
    for kind, rows in [("bernoulli", ROWS), ("gaussian", REALS), ("multinomial", COUNTS)]:
        net = pz.DeepAutoencoder([6, 4, 2], kind).to(DEVICE).fit(rows, **OPTIONS)
        assert net.reconstruct(rows).device == DEVICE
    assert pz.Hopfield(6).to(DEVICE).fit(ROWS[:1]).recall(ROWS[:1]).tolist() == ROWS[:1].tolist()


def waits(work):
    before = Device.waits
    work()
    return Device.waits - before


@pytest.mark.parametrize("name", ["rbm", "rbm of a table", "machine", "dbm"])
def test_no_sweep_or_rung_waits_for_the_device(name):
    build, rows = MODELS[name]
    model = build().fit(rows, **OPTIONS).to(DEVICE)
    counts = [waits(lambda n=steps: model.gibbs(rows, steps=n)) for steps in (1, 2, 9)]
    assert counts[1] == counts[2]
    energy, start = model.energy(), model._anchors()
    chains = pz.inference.gibbs.make_chains(energy, start, model._generator(0))
    counts = [waits(lambda n=rungs: chains.anneal(torch.linspace(0, 1, n))) for rungs in (2, 2, 9)]
    assert counts[1] == counts[2]


@pytest.mark.parametrize(
    ("name", "method"),
    [
        *[("rbm", method) for method in ["pcd", "cd", "pt"]],
        *[("sbn", method) for method in ["rws", "vimco", "nvil", "wake-sleep"]],
        *[(name, "pcd") for name in ["rbm of a table", "machine", "dbm"]],
        ("dbn", "rws"),
    ],
)
def test_no_update_waits_for_the_device(name, method, monkeypatch):
    counts = []

    def probe(run, _):
        for updates in (1, 1, 3):
            batches = run._batches.take(updates)
            counts.append(
                waits(lambda b=batches: run._learner.learn(b, run._batches.weights, 0, 0))
            )

    monkeypatch.setattr("pgmzoo.inference.training._Run.complete", probe)
    build, rows = MODELS[name]
    build().to(DEVICE).fit(rows, method=method, **OPTIONS)
    assert counts[1::3] == counts[2::3]
