import random

import numpy as np
import oracle
import pytest
import torch
from oracle import assert_follows, random_rbm, two_modes
from scipy.special import expit, softmax

import pgmzoo as pz
from pgmzoo.core.randomness import make_generator


@pytest.mark.parametrize("steps", [1, 3, 70])
def test_gibbs_follows_the_transition_matrix(on_path, steps):
    rbm = random_rbm(5, 4, 1.5)
    expected = np.linalg.matrix_power(oracle.transition_matrix(rbm), steps)[0]
    assert_follows(on_path(rbm).gibbs(np.zeros((40_000, 5)), steps=steps, seed=0).cpu(), expected)


def test_gibbs_keeps_the_means_of_a_model_of_many_words(on_path):
    rbm = random_rbm(200, 8, 0.15)
    weight, visible_bias, _ = oracle.arrays(rbm)
    hidden, scores = oracle.hidden_side(rbm)
    expected = softmax(scores) @ expit(hidden @ weight.T + visible_bias)
    rows = on_path(rbm).gibbs(np.zeros((5000, 200)), steps=80, seed=0).cpu().numpy()
    errors = (rows.mean(0) - expected) / np.sqrt(expected * (1 - expected) / len(rows))
    assert np.abs(errors).max() < 4.5


@pytest.mark.parametrize("field", [-12.0, -9.0, -0.3, 0.0, 2.0, 12.0])
def test_draws_have_the_right_rate_and_are_independent(field):
    rbm = pz.RBM.from_arrays(np.zeros((500, 1)), np.full(500, field), [0])
    rows = rbm.gibbs(np.zeros((8000, 500)), seed=1).double().numpy()
    standard = (rows - expit(field)) / np.sqrt(expit(field) * expit(-field))
    assert abs(standard.mean()) * np.sqrt(rows.size) < 4
    if abs(field) < 5:
        for pairs in (standard[1:] * standard[:-1], standard[:, 1:] * standard[:, :-1]):
            assert abs(pairs.mean()) * np.sqrt(pairs.size) < 4


def test_gibbs_returns_the_form_it_was_given_and_shares_no_state(on_path):
    rbm, start = on_path(random_rbm(30, 20, 0.1)), torch.zeros(6, 30)
    first = rbm.gibbs({"x": start}, seed=0)
    before = {layer: value.clone() for layer, value in first.items()}
    second = rbm.gibbs(first, seed=1)
    assert not start.any()
    assert second["h1"].shape == (6, 20)
    for layer in ("x", "h1"):
        assert torch.equal(first[layer], before[layer])
        assert not torch.equal(second[layer], first[layer])


@pytest.mark.parametrize("shape", [(6, 3), (3, 6), (4, 0)])
def test_exact_draws(on_path, shape):
    rbm = random_rbm(*shape)
    expected = np.exp(oracle.log_marginal(rbm))
    assert_follows(on_path(rbm).sample(30_000, seed=0).cpu(), expected)


def test_exact_draws_across_many_blocks():
    weight, visible_bias, hidden_bias = oracle.arrays(random_rbm(4, 3))
    padded = np.zeros((21, 300))
    padded[-4:, :3] = weight  # The last units count slowest, so they choose the block.
    wide = pz.RBM.from_arrays(
        padded, np.r_[np.zeros(17), visible_bias], np.r_[hidden_bias, np.zeros(297)]
    )
    assert_follows(
        wide.sample(20_000, seed=0)[:, -4:], np.exp(oracle.log_marginal(random_rbm(4, 3)))
    )


def test_tempered_draws(on_path):
    rbm = random_rbm(6, 5, 2.0)
    expected = np.exp(oracle.log_marginal(rbm))
    rows = on_path(rbm).sample(3000, method="tempered", budget=400_000, seed=0)
    assert_follows(rows.cpu(), expected)


@pytest.mark.parametrize(
    ("visible", "hidden", "strength", "lean"),
    [(100, 60, 0.5, 0.0), (784, 500, 0.05, 0.0), (300, 100, 2.0, 0.0), (200, 80, 0.3, 1.5)],
)
def test_default_draws_weigh_two_separate_modes(visible, hidden, strength, lean):
    rbm, pattern, _ = two_modes(visible, hidden, 0.8, strength, lean)
    stuck = rbm.gibbs(np.tile(~pattern, (50, 1)), steps=200, seed=0).numpy()
    assert ((stuck == pattern).mean(1) < 0.5).all()
    share = ((rbm.sample(2000, seed=0).numpy() == pattern).mean(1) > 0.5).mean()
    assert abs(share - 0.8) < 3 * np.sqrt(0.8 * 0.2 / 2000)


def test_sample_says_when_chains_have_not_mixed():
    weight = np.random.default_rng(0).normal(size=(300, 300))
    glass = pz.RBM.from_arrays(weight, -weight.sum(1) / 2, -weight.sum(0) / 2)
    with pytest.warns(pz.MixingWarning, match="have not mixed"):
        glass.sample(100, budget=100_000, seed=0)


def test_parallel_tempering_crosses_between_modes(on_path):
    rbm, pattern, _ = two_modes(6, 4, strength=3.0)
    expected = np.exp(oracle.log_marginal(rbm))
    energy = on_path(rbm).energy()
    begun = {"x": torch.tensor(~pattern).to(rbm.weight).repeat(4000, 1)}
    ladders = pz.inference.ParallelTempering(
        begun, torch.linspace(0, 1, 6), make_generator(0, rbm.weight.device)
    )
    start = {layer: torch.full_like(bias, 0.4) for layer, bias in energy.biases.items()}
    ladders.run(energy, start, 100)
    assert_follows(ladders.run(energy, start, 50)["x"].cpu(), expected)
    assert ((ladders.swap_rates > 0.1) & (ladders.swap_rates < 1)).all()


@pytest.mark.parametrize("chains", [1, 301])
def test_seeds_repeat_on_any_number_of_threads(threads, chains):
    rbm, results = random_rbm(500, 450, 0.08), []
    for count in (1, 2):
        threads(count)
        results.append(
            (
                rbm.gibbs(np.zeros((chains, 500)), steps=100, seed=3).tolist(),
                rbm.sample(chains, budget=60_000, seed=3).tolist(),
                rbm.log_partition(budget=60_000, seed=3).interval,
            )
        )
        assert torch.get_num_threads() == count
    assert results[0] == results[1]


def test_other_seeds_and_no_seed_give_other_draws():
    rbm = random_rbm(40, 5)
    draws = [str(rbm.sample(5, seed=seed).tolist()) for seed in (0, 1, -1, 2**32, None, None)]
    assert len(set(draws)) == len(draws)


@pytest.mark.parametrize("seed", [0, None])
def test_global_generators_are_left_alone(seed):
    def states():
        legacy = np.random.get_state()  # noqa: NPY002
        return torch.get_rng_state().tolist(), legacy[1].tolist(), legacy[2], random.getstate()

    before, rows = states(), oracle.noisy_prototypes(150, 40)
    rbm = pz.RBM(40, 35).fit(rows, epochs=3, seed=seed)
    rbm.sample(3, seed=seed)
    rbm.gibbs(rows, seed=seed)
    rbm.log_likelihood(rows, seed=seed)
    assert states() == before
