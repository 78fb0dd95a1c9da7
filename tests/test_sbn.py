import warnings
from pathlib import Path

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import sbn_oracle as oracle
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import all_states, assert_follows, noisy_prototypes, random_rbm
from sbn_oracle import random_sbn

import pgmzoo as pz
from pgmzoo.inference import guides

ROWS = all_states(4)


@torch.no_grad()
def truth(sbn, rows=ROWS):
    """log p(x), and the posterior over all hidden states."""
    joint = oracle.log_joint(sbn, rows)
    return joint.logsumexp(0), joint.softmax(0)


def joined(layers):
    return torch.cat(list(layers.values()), dim=-1).double()


@given(
    st.lists(st.integers(1, 3), min_size=1, max_size=3),
    st.sampled_from([0.5, 5.0]),
    st.integers(0, 99),
)
def test_exact_likelihood_and_posterior_match_brute_force(hidden, scale, seed):
    sbn = random_sbn([4, *hidden], scale, seed)
    log_p, posterior = truth(sbn)
    estimate = sbn.log_likelihood(ROWS)
    assert estimate.kind == "exact"
    torch.testing.assert_close(estimate.per_row, log_p)
    means = joined(sbn.posterior(ROWS, draws=1).mean)
    torch.testing.assert_close(means, posterior.T @ oracle.hidden_states(sbn), atol=1e-6, rtol=0)


def test_samples_and_free_gibbs_chains_follow_the_model():
    sbn = random_sbn([4, 2, 2])
    expected = truth(sbn)[0].exp().numpy()
    assert_follows(sbn.sample(20_000, seed=0), expected)
    assert_follows(sbn.gibbs(np.zeros((10_000, 4)), steps=40, seed=0), expected)


@pytest.mark.parametrize("method", ["exact", "gibbs", "guide"])
def test_posterior_draws_follow_their_joint_distribution(method):
    sbn = random_sbn([4, 3, 2, 1], 1.5)
    draws = sbn.posterior(ROWS[[3, 12]], method, chains=10_000, draws=1, seed=0).draws
    expected = oracle.log_guide(sbn, ROWS).exp().detach() if method == "guide" else truth(sbn)[1]
    for row, index in enumerate([3, 12]):
        states = np.concatenate(
            [draws[layer].values[:, 0, row] for layer in ("h1", "h2", "h3")], axis=1
        )
        assert_follows(states, expected[:, index].numpy())


def test_gibbs_explains_away_where_mean_field_cannot():
    sbn = pz.SBN([1, 2])
    with torch.no_grad():
        sbn.weights[0].fill_(6), sbn.biases[0].fill_(-4), sbn.biases[1].fill_(-2)
    correlations = {}
    for method in ("exact", "gibbs", "mean-field"):
        causes = sbn.posterior([[1]], method, draws=4000, seed=0).draws["h1"].values.reshape(-1, 2)
        correlations[method] = np.corrcoef(causes.T)[0, 1]
    assert correlations["exact"] < -0.6
    assert correlations["gibbs"] == pytest.approx(correlations["exact"], abs=0.04)
    assert abs(correlations["mean-field"]) < 0.04


def test_mean_field_is_near_the_truth_under_weak_coupling():
    sbn = random_sbn([4, 3, 2], 0.5)
    exact, found, guessed = (
        joined(sbn.posterior(ROWS, m, seed=0).mean) for m in ("exact", "mean-field", "guide")
    )
    assert (found - exact).abs().max() < 0.02 < 0.1 < (guessed - exact).abs().max()


def test_chains_frozen_at_different_explanations_are_reported():
    sbn = pz.SBN([40, 2])
    with torch.no_grad():
        sbn.weights[0].fill_(10), sbn.biases[0].copy_(torch.tensor([-5.0, -15.0]).repeat(20))
    with pytest.warns(pz.MixingWarning, match="1 of 1 rows"):
        sbn.posterior([[1, 0] * 20], "gibbs", chains=16, seed=0)


@pytest.mark.parametrize("model", [random_sbn([4, 3, 2]), random_rbm(4, 3)], ids=["sbn", "rbm"])
def test_arviz_reads_the_draws(model):
    with warnings.catch_warnings(action="ignore"):
        import arviz
    posterior = model.posterior(ROWS[:2], "gibbs", seed=0)
    assert posterior.draws["h1"].dims[:3] == ("chain", "draw", "row")
    assert posterior.draws["h1"].shape == (4, 500, 2, 3)
    assert float(arviz.rhat(posterior.draws)["h1"].max()) < 1.05
    assert float(arviz.ess(posterior.draws)["h1"].min()) > 200
    exact = model.posterior(ROWS[:2], "exact").mean["h1"]
    np.testing.assert_allclose(posterior.draws["h1"].mean(("chain", "draw")), exact, atol=0.06)


@pytest.mark.parametrize("rows", [ROWS[5:6], ROWS], ids=["one row", "many"])
@pytest.mark.parametrize("method", ["elbo", "importance"])
def test_a_bounds_interval_surrounds_the_bound(method, rows):
    sbn, particles = (
        random_sbn([4, 2, 1]),
        {"elbo": 40, "importance": 5 if len(rows) > 1 else 500}[method],
    )
    if method == "elbo" or particles == 5:
        expected = (
            oracle.elbo(sbn, rows) if method == "elbo" else oracle.particle_bound(sbn, rows, 5)
        )
    else:
        expected = truth(sbn, rows)[0]
    found = [
        sbn.log_likelihood(rows, method, particles=particles, seed=seed) for seed in range(100)
    ]
    assert sum(low < expected.mean() < high for low, high in (f.interval for f in found)) >= 89
    assert np.mean([np.ptp(f.interval) for f in found]) < 8 * np.std([f.value for f in found])
    assert found[0].kind == "lower bound"


def test_particles_and_rows_stream_through_a_small_memory(monkeypatch):
    monkeypatch.setattr(guides, "_AT_A_TIME", 9 * 501)
    sbn = random_sbn([4, 3, 2])
    estimate = sbn.log_likelihood(ROWS[:3], "importance", particles=20_000, seed=0)
    log_p, posterior = truth(sbn, ROWS[:3])
    torch.testing.assert_close(estimate.per_row, log_p, atol=0.08, rtol=0)
    share = 1 / (posterior**2 / oracle.log_guide(sbn, ROWS[:3]).exp()).sum(0)
    assert estimate.details["effective_sample_size"] == pytest.approx(
        20_000 * share.mean().item(), rel=0.15
    )
    assert "effective sample size" in str(estimate)


@pytest.mark.parametrize(("count", "budget"), [(1, 10**6), (30, 10**6), (400, 300_000)])
def test_ais_holds_the_likelihood_that_a_poor_guide_misses(count, budget):
    held = 0
    for seed in range(10):
        sbn = random_sbn([30, 7, 4], 1.5, seed)
        rows = sbn.sample(count, seed=0)
        exact, estimate = (
            sbn.log_likelihood(rows).value,
            sbn.log_likelihood(rows, "ais", budget=budget, seed=0),
        )
        held += estimate.interval[0] < exact < estimate.interval[1]
        assert np.ptp(estimate.interval) < (0.3 if count < 400 else 4)
        assert estimate.per_row.mean().item() == pytest.approx(estimate.value)
    assert held >= 8
    assert (estimate.kind, "slack" in estimate.details) == ("estimate", count == 400)


@pytest.mark.parametrize("method", ["exact", "gibbs", "wake-sleep", "nvil", "rws", "vimco"])
def test_every_method_learns_the_model_and_its_guide(method):
    rows = noisy_prototypes(1500, 12, 2)
    best = -np.log(2) + 12 * (0.1 * np.log(0.1) + 0.9 * np.log(0.9))
    sbn = pz.SBN([12, 3, 2]).fit(rows[:1000], method=method, epochs=70, learning_rate=0.04, seed=0)
    assert sbn.log_likelihood(rows[1000:]).value > best - 0.25
    assert sbn.log_likelihood(rows[1000:], "elbo", seed=0).value > best - 1.2
    assert np.abs(sbn.reconstruct(rows).numpy() - rows).mean() < 0.22
    assert (sbn.transform(rows).shape, sbn.transform(rows, "h1").shape) == ((1500, 2), (1500, 3))


class OwnGuide(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(12, 3)

    def forward(self, x):
        with pyro.plate("data", x.shape[-2]):
            pyro.sample("h1", dist.Bernoulli(logits=self.linear(x)).to_event(1))


GUIDES = {"tanh": lambda: [8], "modules": lambda: [torch.nn.Linear(12, 3)], "program": OwnGuide}


@pytest.mark.parametrize("kind", GUIDES)
def test_other_guides_train_and_are_saved(kind, tmp_path):
    torch.manual_seed(0)
    rows = noisy_prototypes(600, 12, 2)
    sbn = pz.SBN([12, 3], guide=GUIDES[kind](), name="net" * (kind == "tanh"), weight_prior=10.0)
    bound = sbn.fit(rows, method="wake-sleep", epochs=100, seed=0).log_likelihood(
        rows, "elbo", seed=0
    )
    assert bound.value > max(sbn.log_likelihood(rows).value - 0.4, -5.3)
    sbn.save(path := tmp_path / "sbn.safetensors")
    if kind != "tanh":
        with pytest.raises(ValueError, match="pass one like it"):
            pz.load(path)
    loaded = pz.load(path, guide=None if kind == "tanh" else GUIDES[kind]())
    assert loaded.log_likelihood(rows, "elbo", seed=0).value == bound.value
    assert (loaded.name, loaded.weight_prior.scale, loaded.history) == (sbn.name, 10, sbn.history)
    assert len(loaded.fit(rows, epochs=1).history.fits) == 2


def test_format_1_opens():
    sbn = pz.load(Path(__file__).parent / "formats" / "sbn-1.safetensors")
    assert (sbn.sizes, sbn.name, sbn.weight_prior.scale) == ([3, 2, 1], "net", 2)
    assert sbn.weights[0].tolist() == [[1, 0.5, -1], [-2, 0, 3]]
    assert sbn.recognition.widths == [4]


def test_seeds_repeat_and_leave_the_global_generator_alone(threads):
    rows, before, results = noisy_prototypes(150, 200), torch.get_rng_state(), []
    for _ in range(2):
        sbn = pz.SBN([200, 60, 9]).fit(rows, method="nvil", particles=4, epochs=3, seed=1)
        results.append(
            [sbn.log_likelihood(rows, particles=10, seed=1).value, sbn.sample(2, seed=1).tolist()]
        )
    state = sbn.gibbs({"x": rows})
    for count, result in enumerate(results, start=1):
        threads(count)
        result.append(sbn.gibbs(state, steps=5, clamped=True, seed=1)["h1"].tolist())
    assert results[0] == results[1]
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: pz.SBN([4]), "at least one more"),
        (lambda: pz.SBN([4, 0]), "size"),
        (lambda: pz.SBN([4, 2, 2], guide=[torch.nn.Linear(4, 2)]), "1 modules for 2 hidden"),
        (lambda: pz.SBN([4, 2], weight_prior=dist.Gamma(1.0, 1.0)), "weight_prior"),
        (lambda: pz.SBN([4, 200]).log_likelihood(ROWS, "exact"), "too large for the exact"),
        (lambda: pz.SBN([4, 20, 20]).posterior(ROWS, "exact"), "too large for the exact"),
        (lambda: pz.SBN([4, 200]).fit(ROWS, method="exact"), "too large for the exact"),
        (lambda: pz.SBN([4, 2]).fit(ROWS, method="pcd"), "unknown method"),
        (lambda: pz.SBN([4, 2]).fit(ROWS, method="vimco", particles=1), "particles"),
        (lambda: pz.SBN([4, 2]).log_likelihood(ROWS / 2), "grey"),
        (lambda: pz.SBN([4, 2]).model(torch.zeros(3, 5)), "5 columns"),
        (
            lambda: pz.SBN([4, 2]).model(torch.zeros(3, 4), {"h7": torch.zeros(3)}),
            "unknown site 'h7'",
        ),
        (lambda: pz.SBN([4, 2]).transform(ROWS, "h2"), "unknown layer 'h2'"),
        (lambda: pz.SBN([4, 2]).posterior(ROWS, draws=10**10), "past the limit"),
        (lambda: pz.SBN([4, 2], guide=print).save("never-written"), "cannot be saved"),
    ],
)
def test_mistakes_name_their_cause(action, cause):
    with pytest.raises(ValueError, match=cause):
        action()
