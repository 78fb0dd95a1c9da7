"""Inference in general Boltzmann machines."""

import copy
import warnings
from pathlib import Path

import numpy as np
import pyro
import pytest
import torch
from graph_oracle import (
    glass,
    joint,
    log_z,
    marginals,
    random_machine,
    ring,
    scores,
    states,
    visible_states,
)
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_follows, random_rbm
from scipy import sparse

import pgmzoo as pz
from pgmzoo.core.energy import join
from pgmzoo.evaluation.ais import Schedule
from pgmzoo.evaluation.populations import anneal_populations
from pgmzoo.inference import thin
from pgmzoo.inference.gibbs import make_chains

KINDS = ["bernoulli", "spin"]
machines = st.builds(
    random_machine,
    visible=st.integers(1, 5),
    hidden=st.integers(0, 4),
    share=st.sampled_from([0.0, 0.3, 0.6, 1.0]),
    units=st.sampled_from(KINDS),
    seed=st.integers(0, 10**6),
)


@pytest.fixture(params=[(5, 0, 1, "bernoulli"), (3, 3, 1, "spin"), (4, 3, 0.5, "bernoulli")])
def machine(request):
    return random_machine(*request.param)


@given(machines)
def test_exact_inference_matches_brute_force(machine):
    rows, table = visible_states(machine), joint(machine)
    assert machine.log_partition().value == pytest.approx(log_z(machine), abs=1e-6)
    np.testing.assert_allclose(machine.score(states(machine)), scores(machine), atol=1e-6)
    np.testing.assert_allclose(machine.marginals(), marginals(machine), atol=1e-6)
    np.testing.assert_allclose(machine.log_likelihood(rows).per_row, np.log(table.sum(1)), 0, 1e-6)
    hidden = states(machine)[: table.shape[1], machine.n_visible :]
    expected = table @ hidden / table.sum(1, keepdims=True)
    np.testing.assert_allclose(machine.posterior(rows).mean["h1"], expected, atol=1e-5)
    assert machine.transform(rows).shape == expected.shape
    assert machine.reconstruct(rows).shape == rows.shape


@given(machines.filter(lambda machine: machine.energy().graphs))
def test_elimination_matches_brute_force(machine):
    energy, low = machine.energy(), machine.columns.low
    assert float(thin.log_partition(energy)) == pytest.approx(log_z(machine), abs=1e-6)
    found = (join(thin.means(energy), machine.layers) - low) / (1 - low)
    np.testing.assert_allclose(found, marginals(machine), atol=1e-6)


@given(machines)
def test_other_units_and_ising_couplings_keep_the_scores(machine):
    for other in (
        *map(machine.with_units, KINDS),
        pz.BoltzmannMachine.from_ising(*machine.to_ising()),
    ):
        np.testing.assert_allclose(scores(other), scores(machine), atol=1e-5)


@given(machines)
def test_mean_field_bounds_from_below(machine):
    bound, rows = machine.log_partition("mean-field", seed=0), visible_states(machine)
    assert bound.kind == "lower bound"
    assert log_z(machine) - 2 < bound.value <= log_z(machine) + 1e-6
    elbo = machine.log_likelihood(rows, "elbo").per_row.numpy()
    assert (elbo <= np.log(joint(machine).sum(1)) + 1e-5).all()


def test_an_rbm_is_a_machine_with_no_edges_in_its_layers():
    rbm = random_rbm(4, 3)
    half = np.zeros((7, 7))
    half[:4, 4:] = rbm.weight.detach()
    bias = torch.cat([rbm.visible_bias, rbm.hidden_bias])
    machine = pz.BoltzmannMachine.from_arrays(sparse.csr_array(half + half.T), bias, 4)
    assert machine.log_partition().value == pytest.approx(rbm.log_partition().value)


def test_every_sampler_follows_the_model(machine, on_path):
    machine, table = on_path(machine), joint(machine)
    for method in ["exact", "tempered"]:
        drawn = machine.sample(5000, method=method, budget=500_000, seed=0)
        assert_follows(drawn.cpu(), table.sum(1))
    moved = machine.gibbs({"x": torch.ones(10_000, machine.n_visible)}, steps=30, seed=0)
    assert_follows(join(moved, machine.layers).cpu(), table.ravel())
    eliminated = thin.sample(machine.energy(), 10_000, machine._generator(0))
    assert_follows(join(eliminated, machine.layers).cpu(), table.ravel())


@pytest.mark.parametrize("method", ["exact", "gibbs"])
@pytest.mark.parametrize("units", KINDS)
def test_posterior_draws_follow_the_posterior(method, units, on_path):
    machine = on_path(random_machine(2, 4, units=units))
    draws = machine.posterior([[1, 1]], method, chains=5000, draws=1, seed=0).draws
    assert_follows(draws["h1"].values[:, 0, 0], joint(machine)[-1] / joint(machine)[-1].sum())


@pytest.mark.parametrize("size", [70, 700])
def test_lists_of_edges_give_a_rings_correlation(size, on_path):
    spins = on_path(ring(size, 0.5)[0]).gibbs(torch.ones(200, size), steps=40, seed=0)
    products = (spins * spins.roll(1, 1)).mean(1)
    assert abs(products.mean() - np.tanh(0.5)) < 4 * products.std() / 200**0.5


def test_a_small_machine_spread_over_a_large_sparse_one_keeps_its_distribution():
    small, places = random_machine(6), [3, 4, 63, 64, 500, 999]
    weight, bias = np.zeros((1000, 1000)), np.zeros(1000)
    weight[np.ix_(places, places)], bias[places] = small.weight, small.bias.detach()
    moved = pz.BoltzmannMachine.from_arrays(weight, bias).gibbs(
        torch.zeros(10_000, 1000), steps=25, seed=0
    )
    assert_follows(moved[:, places], joint(small).ravel())


def test_the_kernel_weighs_states_as_the_energy_does(machine):
    energy, generator = machine.energy(), machine._generator(0)
    start = {layer: torch.full_like(bias, 0.3) for layer, bias in energy.biases.items()}
    begun = energy.split(torch.tensor(states(machine)).float(), ["x", "h1"])
    chains, betas = make_chains(energy, begun, generator, start), torch.tensor([0.2, 0.9])
    chains.sweep(200)
    old, new = (energy.temper(beta, start).score(chains.state) for beta in betas)
    found = chains.log_ratio(*betas[:, None])
    torch.testing.assert_close(found, (new - old).double(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("method", ["tempered", "pt", "gibbs"])
def test_sampled_marginals_are_within_their_error(machine, method):
    truth = marginals(machine)
    errors = machine.marginals(method, draws=2000, seed=0).numpy() - truth
    assert (np.abs(errors) < 4.5 * np.sqrt(truth * (1 - truth) / 2000)).all()


def test_tempering_crosses_between_modes_that_hold_plain_chains():
    magnet = pz.BoltzmannMachine.from_ising(0.6 * (1 - np.eye(10)), 0.04)
    truth = marginals(magnet)[0]
    assert magnet.marginals("pt", seed=0)[0] == pytest.approx(truth, abs=0.05)
    assert magnet.marginals("tempered", seed=0)[0] == pytest.approx(truth, abs=0.05)
    with pytest.warns(pz.MixingWarning):
        magnet.marginals("gibbs", seed=0)


def test_ais_intervals_hold_log_z_and_the_likelihood(machine):
    rows, truth = visible_states(machine), np.log(joint(machine).sum(1)).mean()
    held = 0
    for seed in range(10):
        found = machine.log_partition("ais", budget=100_000, seed=seed)
        held += found.interval[0] <= log_z(machine) <= found.interval[1]
        scored = machine.log_likelihood(rows, "ais", log_partition=found, budget=50_000, seed=seed)
        held += scored.interval[0] <= truth <= scored.interval[1]
    assert held >= 17


def test_populations_are_unbiased_for_z(on_path):
    machine = on_path(random_machine(5, 3, units="spin", scale=3))
    generator, energy = machine._generator(0), machine.energy()
    runs = [anneal_populations(energy, 3000, Schedule(), generator).log_zs for _ in range(10)]
    ratios = np.exp(np.concatenate(runs) - log_z(machine))
    assert abs(ratios.mean() - 1) < 4 * ratios.std() / len(ratios) ** 0.5


def test_populations_take_over_on_a_spin_glass():
    machine = glass(12, 8)
    found, truth = machine.log_partition("ais", budget=3 * 10**6, seed=0), machine.log_partition()
    assert (truth.kind, found.details["populations"]) == ("exact", 12)
    assert found.interval[0] < truth.value < found.interval[1] < found.interval[0] + 2


def test_a_seed_repeats_on_any_number_of_threads(threads):
    machine, results = glass(10, 6), []
    for count in 1, 2:
        threads(count)
        value = machine.log_partition("ais", budget=300_000, seed=0).value
        results.append((value, machine.anneal(5, steps=20, seed=0).tolist()))
    assert results[0] == results[1]


def test_annealing_finds_the_best_state(on_path):
    machine = on_path(random_machine(10, 4, units="spin"))
    found = machine.score(machine.anneal(steps=100, seed=0)).cpu()
    assert found[0] == pytest.approx(scores(machine).max())
    assert (found.diff() <= 0).all()


def test_a_long_ring_is_exact_and_a_huge_one_is_sampled():
    machine, truth = ring(2000, 0.7)
    assert machine.log_partition().value == pytest.approx(truth)
    huge = ring(100_000, 0.3)[0]
    with warnings.catch_warnings(action="error", category=pz.MixingWarning):
        spins = huge.sample(3, seed=0)
    assert (spins * spins.roll(1, 1)).mean() == pytest.approx(np.tanh(0.3), abs=4 / 300_000**0.5)
    assert huge.weight.is_sparse


def test_the_distribution_is_normalised_and_has_the_likelihoods_gradient(machine):
    rows, table = torch.tensor(visible_states(machine)).float(), joint(machine)
    log_p = machine.distribution().log_prob(rows)
    np.testing.assert_allclose(log_p.detach(), np.log(table.sum(1)), atol=1e-5)
    log_p[-1].backward()
    every = states(machine)
    expected = table[-1] @ every[-table.shape[1] :] / table[-1].sum() - table.ravel() @ every
    np.testing.assert_allclose(machine.bias.grad, expected, atol=1e-5)
    pyro.set_rng_seed(0)
    assert_follows(machine.distribution().sample((5000,)), table.sum(1))


def test_svi_trains_it_and_mcmc_draws_from_it():
    machine, rows = pz.BoltzmannMachine(3, units="spin"), torch.tensor([[1.0] * 3, [-1.0] * 3])

    def program():
        with pyro.plate("rows", 2):
            pyro.sample("x", machine.distribution(), obs=rows)

    svi = pyro.infer.SVI(
        program, lambda: None, pyro.optim.Adam({"lr": 0.1}), pyro.infer.Trace_ELBO()
    )
    for _ in range(100):
        svi.step()
    assert machine.log_likelihood(rows).value == pytest.approx(np.log(0.5), abs=0.02)
    pyro.set_rng_seed(0)
    other = random_machine(3, units="spin")
    mcmc = pyro.infer.MCMC(pz.inference.GibbsKernel(other, 10), 400, disable_progbar=True)
    mcmc.run()
    assert_follows(mcmc.get_samples()["x"], joint(other).ravel())


def test_it_comes_back_whole_from_a_file_and_a_copy(machine, tmp_path):
    machine.fit(visible_states(machine), epochs=2, seed=0).save(tmp_path / "m")
    for other in pz.load(tmp_path / "m"), copy.deepcopy(machine):
        torch.testing.assert_close(other.state_dict(), machine.state_dict(), rtol=0, atol=0)
        assert (other.columns, other.history) == (machine.columns, machine.history)
        assert other.log_partition().value == machine.log_partition().value


def test_format_1_opens():
    machine = pz.load(Path(__file__).parent / "formats" / "boltzmann-machine-1.safetensors")
    assert machine.weight.tolist() == [[0, 1, 0], [1, 0, -2], [0, -2, 0]]
    assert (machine.bias.tolist(), machine.offset) == ([0.5, 0, -1], 3)
    assert (machine.n_visible, machine.units) == (2, "spin")


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda kind: kind.from_arrays([[0, 1], [2, 0]], 0), r"not symmetric: \[0, 1\] is 1"),
        (lambda kind: kind.from_arrays([[0, 1], [1, 3]], 0), "self-connection at unit 1"),
        (lambda kind: kind.from_arrays([[0, np.nan], [np.nan, 0]], 0), "missing"),
        (lambda kind: kind.from_arrays(np.zeros((2, 3)), 0), "square"),
        (lambda kind: kind.from_arrays(np.zeros((2, 2)), [1, 2, 3]), "bias has shape"),
        (lambda kind: kind(3, edges=[(1, 1)]), "self-connection"),
        (lambda kind: kind(3, edges=[(0, 3)]), "from 0 to 2"),
        (lambda kind: kind(3, edges=[(0, 1, 2)]), "index pairs"),
        (
            lambda kind: kind(3, 0, [(0, 1)]).load_state_dict(kind(3, 0, [(1, 2)]).state_dict()),
            "other edges",
        ),
        (lambda kind: kind(3).anneal(temperatures=2.0), "pair"),
        (lambda kind: kind(3).save("machine.uai"), "safetensors"),
        (lambda kind: kind(100_000), "edges is .* past the limit"),
        (lambda kind: kind(3, units="potts"), "unknown units"),
        (lambda kind: kind(80).log_partition("exact"), "too large"),
        (lambda kind: kind(2, 80).posterior([[0, 1]], "exact"), "too large"),
        (lambda kind: kind(2, units="spin").fit([[0, 1]]), "spins are −1 or 1"),
        (lambda kind: kind(2, 1).fit([[0, 1]], method="pseudo-likelihood"), "no hidden units"),
    ],
)
def test_bad_input_is_refused_with_its_cause(build, cause):
    with pytest.raises(ValueError, match=cause):
        build(pz.BoltzmannMachine)
