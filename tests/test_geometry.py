import numpy as np
import pytest
from graph_oracle import random_machine
from hypothesis import given
from hypothesis import strategies as st
from oracle import random_rbm

import pgmzoo as pz
from pgmzoo import geometry

SYSTEMS = {
    "theta": (geometry.p_to_theta, geometry.theta_to_p, {}),
    "eta": (geometry.p_to_eta, geometry.eta_to_p, {}),
    "p": (np.copy, lambda p: np.append(1 - p[1:].sum(), p[1:]), {}),
    "mixed": (geometry.p_to_mixed, geometry.mixed_to_p, {"order": 2}),
    "fractional": (geometry.p_to_fractional, geometry.fractional_to_p, {"n_visible": 2}),
}
seeds = st.integers(0, 10**6)


def random_p(n, seed=0, concentration=2.0):
    return np.random.default_rng(seed).dirichlet(np.full(2**n, concentration))


@given(st.integers(1, 5), seeds)
def test_eta_and_theta_follow_their_definitions(n, seed):
    p, sets = random_p(n, seed), range(2**n)
    eta = [sum(p[k] for k in sets if k & i == i) for i in sets]
    theta = [
        sum((-1) ** (i ^ k).bit_count() * np.log(p[k]) for k in sets if k & i == k) for i in sets
    ]
    np.testing.assert_allclose(geometry.p_to_eta(p), eta)
    np.testing.assert_allclose(geometry.p_to_theta(p), theta, atol=1e-10)
    np.testing.assert_allclose(geometry.eta_to_theta(eta), theta, atol=1e-8)
    np.testing.assert_allclose(geometry.theta_to_eta(theta), eta)


@pytest.mark.parametrize("system", SYSTEMS)
@given(st.integers(2, 6), seeds, st.sampled_from([0.3, 2.0]))
def test_every_system_leads_back_to_p(system, n, seed, concentration):
    there, back, options = SYSTEMS[system]
    p = random_p(n, seed, concentration)
    np.testing.assert_allclose(back(there(p, **options), **options), p, atol=1e-8)


@pytest.mark.parametrize("system", SYSTEMS)
def test_fisher_matrices_are_the_scores_covariance_and_give_one_distance(system):
    there, back, options = SYSTEMS[system]
    p, steps = random_p(4), 1e-6 * np.eye(16)[1:]
    point, matrix = there(p, **options), geometry.fisher(p, system, **options)
    slopes = (
        np.array([back(point + s, **options) - back(point - s, **options) for s in steps]) / 2e-6
    )
    np.testing.assert_allclose(matrix, slopes / p @ slopes.T, rtol=1e-4, atol=1e-3)
    bound = geometry.cramer_rao(p, 10, system, **options)
    np.testing.assert_allclose(10 * bound @ matrix, np.eye(15), atol=1e-8)
    near = 0.9999 * p + 0.0001 * random_p(4, 1)
    step = (there(near, **options) - point)[1:]
    assert np.sqrt(step @ matrix @ step) == pytest.approx(geometry.fisher_rao(p, near), rel=1e-3)


@given(seeds)
def test_eta_holds_more_information_than_theta_in_mixed_coordinates(seed):
    diagonal = geometry.fisher(random_p(4, seed), "mixed", order=2).diagonal()
    low = geometry.orders(4)[1:] <= 2
    assert diagonal[low].min() >= 4
    assert diagonal[~low].max() <= 1 / 4


def test_sample_means_reach_the_cramer_rao_bound():
    p = random_p(2)
    shares = np.random.default_rng(0).multinomial(50, p, 4000) / 50
    found = np.cov([geometry.p_to_eta(q)[1:] for q in shares], rowvar=False)
    bound = geometry.cramer_rao(p, 50, "eta")
    errors = np.sqrt((bound**2 + np.outer(bound.diagonal(), bound.diagonal())) / 4000)
    assert (np.abs(found - bound) < 4 * errors).all()


@given(seeds, st.lists(st.integers(0, 3), min_size=1, unique=True))
def test_distances_follow_their_definitions_and_never_grow_under_marginalising(seed, kept):
    p, q = random_p(4, seed), random_p(4, seed + 1)
    assert geometry.fisher_rao(p, q) == pytest.approx(2 * np.arccos(np.sqrt(p * q).sum()))
    assert geometry.kl(p, q) == pytest.approx(p @ np.log(p / q))
    codes = geometry.states(4)[:, kept] @ 2 ** np.arange(len(kept))
    np.testing.assert_allclose(geometry.marginal(p, kept), np.bincount(codes, p))
    for distance in geometry.fisher_rao, geometry.kl:
        assert distance(*(geometry.marginal(r, kept) for r in (p, q))) <= distance(p, q) + 1e-12


def test_the_cut_to_order_2_is_the_maximum_likelihood_visible_machine():
    p, machine = random_p(4), pz.BoltzmannMachine(4).double()
    options = {"method": "exact", "epochs": 1500, "weight_decay": 0, "valid": False}
    machine.fit(geometry.states(4), weights=p, **options)
    np.testing.assert_allclose(geometry.cut(p, 2), geometry.probabilities(machine), atol=1e-5)
    theta = geometry.p_to_theta(geometry.cut(p, 2))
    assert theta[0b0101] == pytest.approx(float(machine.weight[0, 2]), abs=1e-3)


def test_sets_may_be_given_as_indices_tuples_or_a_mask():
    for keep in [(0,), (1,), (0, 1)], [0, 1, 1, 1, 0, 0, 0, 0]:
        np.testing.assert_allclose(*(geometry.cut(random_p(3), keep=k) for k in (keep, [1, 2, 3])))


def test_a_cut_takes_zeros_that_leave_theta_infinite():
    p = geometry.empirical([[0, 0, 1], [1, 1, 0], [1, 1, 1], [1, 1, 1]])
    assert p.tolist() == [0, 0, 0, 0.25, 0.25, 0, 0, 0.5]
    np.testing.assert_allclose(geometry.cut(p, 2), p, atol=1e-8)


def test_the_fractional_cut_keeps_its_eta_and_is_one_exact_projection():
    q, rbm = random_p(3), random_rbm(3, 2).double()
    table = geometry.probabilities(rbm, hidden=True).reshape(4, 8)
    completed = (q * table / table.sum(0)).ravel()
    cut, bits = geometry.fractional_cut(completed, 3), geometry.states(5)
    kept = (bits[:, :3].sum(1) <= 1) & (bits[:, 3:].sum(1) <= 1)
    np.testing.assert_allclose(geometry.p_to_eta(cut)[kept], geometry.p_to_eta(completed)[kept])
    np.testing.assert_allclose(geometry.p_to_theta(cut)[~kept], 0, atol=1e-9)
    rbm.fit(geometry.states(3), weights=q, method="ip", epochs=1, weight_decay=0, valid=False)
    np.testing.assert_allclose(geometry.probabilities(rbm, hidden=True), cut, atol=1e-5)


@pytest.fixture(scope="module")
def two_pairs():
    weight = np.zeros((6, 6))
    weight[0, 1], weight[2, 4] = 3, -2
    return pz.BoltzmannMachine.from_arrays(weight + weight.T, -weight.sum(1) / 2).sample(
        600, seed=0
    )


def test_confidence_follows_its_definition_and_ranks_the_true_edges_first(two_pairs):
    table = np.bincount((two_pairs[:, 2] + 2 * two_pairs[:, 4]).long()) / 600
    rho = np.log(table[0] * table[3] / table[1] / table[2]) ** 2 / (1 / table).sum()
    assert geometry.edge_confidence(two_pairs)[4, 2] == pytest.approx(rho)
    for rule in {"share": 2 / 15}, {"alpha": 1e-4}:
        assert sorted(geometry.select_edges(2 * two_pairs - 1, **rule).tolist()) == [[0, 1], [2, 4]]


def test_the_test_keeps_its_level_on_independent_columns():
    rows = np.random.default_rng(0).random((1000, 80)) < 0.4
    assert abs(len(geometry.select_edges(rows)) / 3160 - 0.05) < 4 * np.sqrt(0.05 * 0.95 / 3160)


def test_empty_cells_rank_a_copy_first_and_a_constant_last(two_pairs):
    rows = np.hstack([two_pairs, two_pairs[:, 5:], np.zeros((600, 1))])
    confidence = geometry.edge_confidence(rows)
    assert np.isfinite(confidence).all()
    assert not confidence[7].any()
    assert geometry.select_edges(rows)[0].tolist() == [5, 6]


@pytest.mark.parametrize("hidden", [0, 2])
def test_cross_validation_prefers_the_true_edges_to_none(two_pairs, hidden):
    options = {"share": [0, 2 / 15], "folds": 2, "epochs": 20, "valid": False, "seed": 0}
    machine = pz.BoltzmannMachine.with_confident_edges(two_pairs, hidden, **options)
    assert machine.weight[:6, :6].triu().nonzero().tolist() == [[0, 1], [2, 4]]
    assert len(machine.edges) == 2 + 6 * hidden


def test_a_machines_theta_are_its_parameters():
    machine = random_machine(3, 1)
    theta = geometry.p_to_theta(geometry.probabilities(machine, hidden=True))
    np.testing.assert_allclose(theta[[1, 2, 4, 8]], machine.bias.detach(), atol=1e-6)
    np.testing.assert_allclose(theta[geometry.orders(4) > 2], 0, atol=1e-9)


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda: geometry.p_to_theta([0.5, 0.5, 0, 0]), "state 2 has probability zero"),
        (lambda: geometry.fisher([0.5, 0.5, 0, 0], "eta"), "probability zero"),
        (lambda: geometry.p_to_eta([0.2, 0.3, 0.5]), "2ⁿ entries"),
        (lambda: geometry.p_to_eta([1, 1]), "sum to 1"),
        (lambda: geometry.eta_to_p([1, 0.2, 0.2, 0.5]), "no distribution"),
        (lambda: geometry.mixed_to_p([1, 1.5, 0.2, 0], 1), "no distribution"),
        (lambda: geometry.states(40), "limit"),
        (lambda: geometry.fisher(np.full(2**13, 2**-13)), "limit"),
        (lambda: geometry.fisher([0.5, 0.5], "mixed"), "order"),
        (lambda: geometry.kl([0.5, 0.5], [0.25] * 4), "2 states"),
        (lambda: geometry.select_edges([[0, 1]], share=2), "from 0 to 1"),
    ],
)
def test_bad_input_is_refused_with_its_cause(use, cause):
    with pytest.raises(ValueError, match=cause):
        use()
