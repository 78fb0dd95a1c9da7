"""Learning on general graphs, and iterative projection."""

import graph_oracle
import numpy as np
import pytest
from graph_oracle import joint, random_machine, states, visible_states
from oracle import all_states, log_marginal, noisy_prototypes, random_rbm

import pgmzoo as pz

PLAIN = {"centered": False, "weight_decay": 0, "valid": False, "schedule": "constant", "seed": 0}


def likelihood_gradient(machine, weights):
    """With respect to the biases and the edges' weights."""
    table, every = joint(machine), states(machine)
    data = table / table.sum(1, keepdims=True) * (weights / weights.sum())[:, None]
    first, second = machine.edges.T
    return (data - table).ravel() @ np.hstack([every, every[:, first] * every[:, second]])


def parameters(machine):
    return np.concatenate([part.detach().cpu() for part in (machine.bias, machine.edge_weights)])


@pytest.mark.parametrize("shape", [(4, 0, 1, "spin"), (3, 3, 1, "bernoulli"), (4, 3, 0.5, "spin")])
def test_an_exact_step_is_the_likelihoods_gradient(shape):
    machine = random_machine(*shape)
    rows, before = visible_states(machine), parameters(machine)
    expected = likelihood_gradient(machine, np.ones(len(rows)))
    machine.fit(rows, method="exact", epochs=1, learning_rate=0.1, **PLAIN)
    np.testing.assert_allclose(parameters(machine) - before, 0.1 * expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(3, 0, 1, "spin"), (3, 2, 1, "bernoulli")])
@pytest.mark.parametrize("method", ["cd", "pcd"])
def test_sampled_steps_are_that_gradient_on_average(shape, method):
    steps = []
    for seed in range(30):
        machine = random_machine(*shape)
        rows, before = visible_states(machine).repeat(25, 0), parameters(machine)
        options = PLAIN | {"seed": seed, "learning_rate": 1.0, "k": 20}
        steps.append(parameters(machine.fit(rows, method=method, epochs=1, **options)) - before)
    errors = np.mean(steps, 0) - likelihood_gradient(random_machine(*shape), np.ones(8))
    assert (np.abs(errors) < 4.5 * np.std(steps, 0) / 30**0.5).all()


@pytest.mark.parametrize("method", ["exact", "cd", "pcd", "pt", "pseudo-likelihood"])
@pytest.mark.parametrize("units", ["bernoulli", "spin"])
def test_every_method_recovers_a_visible_machine(method, units, on_path):
    truth = random_machine(4, units=units)
    machine, p = on_path(pz.BoltzmannMachine(4, units=units)), joint(truth).ravel()
    options = {"weights": p, "valid": False, "weight_decay": 0, "chains": 100, "k": 3, "seed": 0}
    machine.fit(visible_states(truth), method=method, epochs=250, **options)
    assert pz.geometry.kl(p, joint(machine).ravel()) < 0.01


@pytest.mark.parametrize("method", ["exact", "pcd"])
def test_hidden_units_learn_parity_which_pairs_cannot(method):
    rows = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]])
    pairs = pz.BoltzmannMachine(3).fit(rows, method="exact", epochs=100)
    assert pairs.log_likelihood(rows).value == pytest.approx(np.log(1 / 8), abs=1e-3)
    machine = random_machine(3, 4, scale=1.5).fit(
        rows.repeat(20, 0), method=method, epochs=800, seed=0
    )
    assert machine.log_likelihood(rows).value > np.log(1 / 8) + 0.3


def test_only_the_chosen_edges_learn():
    machine = pz.BoltzmannMachine.semi_restricted(5, 2, [(3, 0)])
    weight = machine.fit(noisy_prototypes(200, 5), epochs=20, seed=0).weight
    assert weight[:5, :5].nonzero().tolist() == [[0, 3], [3, 0]]
    assert weight[:5, 5:].all()
    assert not weight[5:, 5:].any()


def test_the_pseudo_likelihood_is_the_sum_of_the_conditionals():
    machine = random_machine(4, units="spin")
    p, codes = joint(machine).ravel(), np.arange(16)
    expected = sum(np.log(p / (p + p[codes ^ 1 << unit])) for unit in range(4))
    found = machine.pseudo_log_likelihood(graph_oracle.states(machine)).per_row
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_exact_projections_never_raise_the_divergence():
    rows, q = all_states(4), np.random.default_rng(0).dirichlet(np.ones(16))
    rbm, found = random_rbm(4, 3).double(), []
    for _ in range(12):
        found.append(q @ (np.log(q) - log_marginal(rbm)))
        rbm.fit(rows, weights=q, method="ip", epochs=1, **PLAIN)
    assert (np.diff(found) < 0).all()
    assert found[-1] < found[0] / 2


def test_sampled_projection_learns_a_model_too_large_to_enumerate_at_each_step():
    rows = noisy_prototypes(600, 20)
    scores = {
        method: pz.RBM(20, 16)
        .fit(rows, method=method, epochs=200, seed=0)
        .log_likelihood(rows)
        .value
        for method in ["ip", "pcd"]
    }
    assert (
        scores["ip"]
        > scores["pcd"] - 0.5
        > pz.RBM(20, 0).fit(rows, epochs=5).log_likelihood(rows).value + 2
    )
