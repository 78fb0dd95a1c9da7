import json

import numpy as np
import oracle
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import all_states, random_rbm, two_modes
from scipy.special import logsumexp

import pgmzoo as pz
from pgmzoo.core.randomness import make_generator
from pgmzoo.evaluation import ais
from pgmzoo.inference.gibbs import draw_independent, make_chains


@given(
    st.integers(1, 7),
    st.integers(0, 7),
    st.sampled_from([0.1, 1.0, 10.0, 300.0]),
    st.integers(0, 99),
)
def test_exact_likelihood_matches_brute_force(visible, hidden, scale, seed):
    rbm = random_rbm(visible, hidden, scale, seed)
    estimate = rbm.log_likelihood(all_states(visible))
    np.testing.assert_allclose(estimate.per_row, oracle.log_marginal(rbm), atol=1e-9)
    assert estimate.value == pytest.approx(oracle.log_marginal(rbm).mean())
    assert (estimate.kind, estimate.interval) == ("exact", (estimate.value, estimate.value))
    assert rbm.log_partition().value == pytest.approx(oracle.log_z(rbm), abs=1e-9)


@pytest.mark.parametrize("scale", [0.1, 5.0, 100.0])
def test_exact_log_z_of_a_wide_model_from_either_side(scale):
    rbm = random_rbm(1001, 12, scale)
    weight, visible_bias, hidden_bias = oracle.arrays(rbm)
    expected = logsumexp(oracle.hidden_side(rbm)[1])
    for model in (rbm, pz.RBM.from_arrays(weight.T, hidden_bias, visible_bias)):
        assert model.log_partition("exact").value == pytest.approx(expected, rel=1e-12)


def test_auto_is_exact_only_where_that_is_cheap():
    assert random_rbm(100, 20, 0.1).log_partition().kind == "exact"
    estimate = random_rbm(100, 40, 0.1).log_partition(seed=0)
    assert (estimate.kind, estimate.method) == ("estimate", "ais")


@pytest.mark.parametrize("kept", ["x", "h1"])
def test_even_three_rungs_are_unbiased_for_z(on_path, kept):
    """So weights are averaged, chains move at the current rung, and summed layers are redrawn."""
    rbm = random_rbm(5, 4)
    truth, energy = oracle.log_z(rbm), on_path(rbm).energy()
    generator = make_generator(0, rbm.weight.device)
    start = {layer: torch.full_like(bias, 0.5) for layer, bias in energy.biases.items()}
    begun = draw_independent(energy, {kept: start[kept]}, 200_000, generator)
    chains = make_chains(energy, begun, generator, start)
    log_weights = ais.anneal(chains, ais.Schedule().betas(3)).sum(0) + 9 * np.logaddexp(0, 0.5)
    value, error = ais.log_mean(log_weights)
    assert abs(value - truth) < 4 * error < 0.05
    assert log_weights.mean() < truth - 0.2


def test_intervals_hold_the_truth_and_are_narrow():
    models = [random_rbm(60, 12, scale, seed) for scale in (0.2, 0.7, 2.0) for seed in range(5)]
    models += [two_modes(80, 12, 0.5, 1.5, lean, seed=1)[0] for lean in (0, 0.5, 1, 2, 3)]
    truths = np.array([logsumexp(oracle.hidden_side(rbm)[1]) for rbm in models])
    low, high = np.array([rbm.log_partition("ais", seed=0).interval for rbm in models]).T
    assert ((low <= truths) & (truths <= high)).sum() >= 18
    assert np.median(high - low) < 0.1


@pytest.mark.parametrize(("share", "lean"), [(0.8, 0.0), (0.5, 2.0), (0.001, 2.0)])
def test_a_mode_that_cooling_misses_is_counted(share, lean):
    rbm, _, truth = two_modes(400, 150, share, 0.2, lean)
    low, high = rbm.log_partition(seed=0).interval
    assert low < truth < high < low + 0.1


def test_a_short_run_gives_a_wide_interval_that_a_long_one_narrows():
    rbm = random_rbm(200, 14, 1.0)
    truth = logsumexp(oracle.hidden_side(rbm)[1])
    short, long = (rbm.log_partition("ais", chains=40, steps=n, seed=0) for n in (3, 3000))
    for estimate in (short, long):
        low, high = estimate.interval
        assert low < min(truth, estimate.details["forward"], estimate.details["reverse"])
        assert high > max(truth, estimate.details["forward"], estimate.details["reverse"])
    assert np.ptp(long.interval) < np.ptp(short.interval)
    assert (long.details["chains"], long.details["steps"]) == (40, 3000)


def test_lengthening_ends_at_the_budget():
    estimate = random_rbm(200, 200, 2.0).log_partition(budget=200_000, seed=0)
    assert estimate.details["sweeps"] < 1.1 * 200_000
    assert np.ptp(estimate.interval) > 0.1


def test_ais_on_the_torch_path_and_without_hidden_units(on_path):
    for rbm in (random_rbm(7, 5), random_rbm(7, 0)):
        truth = oracle.log_z(rbm)
        low, high = on_path(rbm).log_partition("ais", budget=60_000, seed=0).interval
        assert low < truth < high < low + 0.2


def test_a_likelihood_carries_the_interval_of_log_z():
    rbm, rows = random_rbm(7, 5), all_states(7)
    log_z, estimate = rbm.log_partition("ais", seed=0), rbm.log_likelihood(rows, "ais", seed=0)
    assert np.ptp(estimate.interval) == pytest.approx(np.ptp(log_z.interval))
    np.testing.assert_allclose(estimate.per_row, -rbm.free_energy(rows) - log_z.value, atol=1e-4)
    assert f"{estimate:.3f} nats, 95% interval" in str(estimate)
    assert "kind: estimate, method: ais" in str(estimate)
    assert json.loads(json.dumps(estimate.as_dict()))["value"] == float(estimate)


def test_pseudo_likelihood_goes_by_its_own_name():
    rbm, rows = random_rbm(5, 3), all_states(5)
    log_p = oracle.log_marginal(rbm)
    expected = sum(log_p - np.logaddexp(log_p, log_p[np.arange(32) ^ (1 << i)]) for i in range(5))
    estimate = rbm.pseudo_log_likelihood(rows)
    np.testing.assert_allclose(estimate.per_row, expected)
    assert estimate.method == "pseudo-likelihood"
    with pytest.raises(ValueError, match="unknown method"):
        rbm.log_likelihood(rows, "pseudo")


def test_transform_and_reconstruct_are_conditional_means():
    rbm = random_rbm(4, 3)
    joint = np.exp(oracle.joint_scores(rbm))
    hidden = joint / joint.sum(1, keepdims=True) @ all_states(3)
    np.testing.assert_allclose(rbm.transform(all_states(4)), hidden, atol=1e-6)
    weight, visible_bias, _ = oracle.arrays(rbm)
    expected = 1 / (1 + np.exp(-hidden @ weight.T - visible_bias))
    np.testing.assert_allclose(rbm.reconstruct(all_states(4)), expected, atol=1e-6)
