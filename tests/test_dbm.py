import deep_oracle
import numpy as np
import pyro
import pytest
import torch
from deep_oracle import log_joint, log_marginal, random_dbm
from hypothesis import given
from hypothesis import strategies as st
from oracle import all_states, assert_follows, noisy_prototypes
from pyro.infer import MCMC
from sbn_oracle import assert_mean_is, flat_gradient

import pgmzoo as pz
from pgmzoo.core.energy import Energy
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.units import Bernoulli
from pgmzoo.inference import clamped, contrastive, exact, stacking
from pgmzoo.inference.compiled_learning import CompiledLearner

ROWS = torch.tensor(all_states(3)).float()
SHAPES = [[3, 2, 3], [3, 3, 2, 2]]
sizes = st.lists(st.integers(1, 3), min_size=1, max_size=4).map(lambda hidden: [3, *hidden])


def side_by_side(layers):
    return torch.cat(list(layers.values()), dim=-1).cpu()


@given(sizes, st.floats(0.1, 4), st.integers(0, 99))
def test_the_likelihood_and_the_bound_match_brute_force(sizes, scale, seed):
    dbm = random_dbm(sizes, scale, seed)
    found, bound = (dbm.log_likelihood(ROWS, method) for method in ("auto", "elbo"))
    assert (found.kind, bound.kind) == ("exact", "lower bound")
    torch.testing.assert_close(found.per_row, log_marginal(dbm))
    assert (bound.per_row <= found.per_row + 1e-9).all()
    means = side_by_side(dbm.posterior(ROWS, "mean-field").mean)
    torch.testing.assert_close(
        bound.per_row, deep_oracle.factorial_bound(dbm, means), atol=1e-3, rtol=0
    )


def test_mean_field_ends_where_no_one_unit_can_raise_the_bound():
    dbm = random_dbm([3, 3, 3])
    means = side_by_side(dbm.posterior(ROWS, "mean-field").mean).double().requires_grad_()
    (slope,) = torch.autograd.grad(deep_oracle.factorial_bound(dbm, means).sum(), means)
    assert slope.abs().max() < 0.01


def test_the_compiled_enumeration_serves_a_deep_machine():
    energy = random_dbm([40, 7, 30, 7], 0.3).energy().double()
    states = exact.decode(energy, torch.arange(2**14))
    torch.testing.assert_close(torch.cat(list(exact.scores(energy))), energy.score(states))


@pytest.mark.parametrize("sizes", SHAPES)
def test_ais_holds_the_likelihood(sizes, on_path):
    dbm = on_path(random_dbm(sizes, 1.5))
    found = dbm.log_likelihood(ROWS, "ais", budget=40_000, seed=0)
    low, high = found.interval
    assert found.kind == "estimate"
    assert low < log_marginal(dbm).mean() < high < low + 0.3


def test_many_rows_get_the_bound_and_the_slack_of_a_subset():
    dbm, rows = random_dbm([3, 3, 3], 2.0), ROWS.repeat(50, 1)
    found = dbm.log_likelihood(
        rows, "ais", budget=400_000, log_partition=dbm.log_partition(), seed=0
    )
    assert found.details["rows"] < len(rows)
    assert dbm.log_likelihood(rows, "elbo").value < found.interval[0]
    assert found.interval[0] < log_marginal(dbm).mean() < found.interval[1]


@pytest.mark.parametrize("sizes", SHAPES)
@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_posterior_draws_follow_the_posterior(sizes, method, on_path):
    dbm = on_path(random_dbm(sizes))
    found = dbm.posterior(ROWS, method, chains=3000, draws=1, seed=0)
    truth = deep_oracle.posterior_means(dbm)
    error = 1e-6 if method == "exact" else 4.5 * (truth * (1 - truth) / 3000).sqrt()
    assert ((side_by_side(found.mean) - truth).abs() <= error).all()
    for row in 0, 5:
        draws = [found.draws[layer].values[:, 0, row] for layer in found.mean]
        assert_follows(np.hstack(draws), log_joint(dbm)[row].softmax(0).detach().numpy())


@pytest.mark.parametrize("sizes", SHAPES)
def test_chains_and_samples_follow_the_model(sizes, on_path):
    dbm = on_path(random_dbm(sizes, 0.7))
    joint = log_joint(dbm).exp().detach().numpy()
    moved = dbm.gibbs({"x": torch.zeros(20_000, 3)}, steps=30, seed=0)
    assert_follows(side_by_side(moved), joint.ravel())
    held = dbm.gibbs({"x": torch.ones(20_000, 3)}, steps=20, clamped=True, seed=0)
    assert_follows(side_by_side(held)[:, 3:], joint[-1] / joint[-1].sum())
    for method in ["exact", "tempered"]:
        rows = dbm.sample(3000, method=method, budget=300_000, seed=0)
        assert_follows(rows.cpu(), joint.sum(1))


def test_chains_repeat_on_any_number_of_threads(threads):
    dbm, runs = random_dbm([70, 130, 65, 3], 0.2), []
    for count in 1, 2:
        threads(count)
        runs.append(side_by_side(dbm.gibbs({"x": torch.zeros(9, 70)}, steps=70, seed=0)))
    assert torch.equal(*runs)


@pytest.mark.parametrize("sizes", SHAPES)
def test_an_exact_update_follows_the_gradient_of_the_likelihood(sizes):
    dbm, weights = random_dbm(sizes).double(), torch.rand(8, generator=make_generator(0)).double()
    weights /= weights.sum()
    live = [*dbm.biases, *dbm.weights]
    expected = flat_gradient(log_joint(dbm).logsumexp(1) @ weights, live)
    before, energy = torch.nn.utils.parameters_to_vector(live), dbm.energy()
    centres = {layer: torch.zeros_like(bias) for layer, bias in energy.biases.items()}
    learner = contrastive.ContrastiveLearner(energy, contrastive.exact_phases, centres, 0.0)
    learner.learn(ROWS.double().unsqueeze(0), weights, 1.0, 0.0)
    torch.testing.assert_close(torch.nn.utils.parameters_to_vector(live) - before, expected)


@pytest.mark.parametrize("compiled", [False, True])
def test_pretraining_chains_scale_the_downward_weights_alone(compiled):
    """Two updates, as the kernel keeps a second copy of the weights for the way down."""
    weight = torch.randn(3, 2, generator=make_generator(0))
    biases = {"x": torch.zeros(3), "h1": torch.zeros(2)}
    energy = Energy(dict.fromkeys(biases, Bernoulli()), biases, {("x", "h1"): weight.clone()})
    x, hidden, bias, hidden_bias = torch.ones(3), torch.tensor(all_states(2)).float(), 0, 0
    for _ in range(2):
        up = (x @ weight + hidden_bias).sigmoid()
        down = (0.25 * hidden @ weight.T + bias).sigmoid()
        chances = torch.where(hidden > 0, up, 1 - up).prod(1)
        chances = chances @ torch.where(ROWS > 0, down[:, None], 1 - down[:, None]).prod(2)
        again = (ROWS @ weight + hidden_bias).sigmoid()
        weight = weight + torch.outer(x, up) - ROWS.T @ (chances[:, None] * again)
        bias, hidden_bias = bias + x - chances @ ROWS, hidden_bias + up - chances @ again
    phases = contrastive.ContrastiveDivergence(1, make_generator(0), downward=0.25)
    centres = {layer: torch.zeros_like(bias) for layer, bias in biases.items()}
    learner = contrastive.ContrastiveLearner(energy, phases, centres, 0.0)
    learner = CompiledLearner(learner) if compiled else learner
    learner.learn(torch.ones(2, 40_000, 3), torch.full((40_000,), 1 / 40_000), 1.0, 0.0)
    torch.testing.assert_close(
        energy.weights["x", "h1"], weight, atol=4 * 40_000**-0.5 * 0.75, rtol=0
    )


@pytest.mark.parametrize(
    ("recipe", "depth"), [("2009", 1), ("2009", 2), ("2009", 5), ("2012", 2), ("2012", 3)]
)
def test_each_layer_of_a_stack_gets_one_share_of_input_in_all(recipe, depth):
    stack = [pz.RBM.from_arrays(np.ones((2, 2)), np.ones(2), np.ones(2)) for _ in range(depth)]
    dbm, copies = pz.DBM([2] * (depth + 1)), stacking.copies(recipe, depth)
    stacking.compose([rbm.energy() for rbm in stack], copies, dbm.energy())
    for bias in dbm.biases:
        torch.testing.assert_close(bias.detach(), torch.ones(2))
    upward = {"2009": [1 / 2] * (depth - 1) + [1], "2012": [1 / 3, *[1 / 2] * (depth - 2), 1]}
    assert [weight[0, 0].item() for weight in dbm.weights] == pytest.approx(upward[recipe])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pretraining": "2009"},
        {"pretraining": "2012"},
        {"pretraining": None},
        {"method": "cd"},
        {"method": "pt"},
        {"method": "exact"},
        {"method": None, "pretraining": "2009"},
    ],
    ids=str,
)
def test_every_way_to_fit_learns(options):
    rows = noisy_prototypes(700, 10, noise=0.05)
    dbm = pz.DBM([10, 5, 3, 2]).fit(rows[:500], epochs=250, seed=0, **options)
    independent = pz.RBM(10, 0).fit(rows[:500], epochs=1).log_likelihood(rows[500:]).value
    assert dbm.log_likelihood(rows[500:]).value > independent + 1.5


def test_a_second_fit_goes_on_without_pretraining_and_a_seed_repeats():
    rows = noisy_prototypes(200, 6)
    first, second = (pz.DBM([6, 4, 3]).fit(rows, epochs=3, seed=0) for _ in range(2))
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)
    stages = [fit["stage"] for fit in first.fit(rows, epochs=1).history.fits]
    assert stages == ["h1", "h2", "joint", "joint"]
    assert first.transform(rows).shape == (200, 3)
    assert torch.equal(first.transform(rows, "h1"), first.posterior(rows, "mean-field").mean["h1"])
    assert first.reconstruct(rows).shape == (200, 6)


def test_the_distribution_is_normalised_and_has_the_exact_gradient():
    dbm = random_dbm([3, 2, 3])
    found, truth = dbm.distribution().log_prob(ROWS), log_joint(dbm).logsumexp(1)
    torch.testing.assert_close(found, truth.float())
    gradients = (flat_gradient(value[:3].sum(), dbm.parameters()) for value in (found, truth))
    torch.testing.assert_close(*gradients)


def test_the_distribution_anneals_a_posterior_that_it_cannot_enumerate(monkeypatch):
    monkeypatch.setattr(clamped, "CHEAP", 0)
    pyro.set_rng_seed(0)
    dbm, samples = random_dbm([3, 2, 3]), []
    truth = log_joint(dbm).logsumexp(1)[:3].mean()
    for _ in range(12):
        found = dbm.distribution(budget=20_000).log_prob(ROWS[:3].repeat(6, 1)).mean()
        samples.append(torch.cat([found.detach()[None], flat_gradient(found, dbm.parameters())]))
    assert_mean_is(
        samples, torch.cat([truth.detach()[None], flat_gradient(truth, dbm.parameters())])
    )


def test_the_gibbs_kernel_runs_it():
    mcmc = MCMC(pz.inference.GibbsKernel(random_dbm([3, 2, 4])), 5, 2, disable_progbar=True)
    mcmc.run(ROWS)
    assert mcmc.get_samples()["h2"].shape == (5, 8, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pz.DBM([4]), "at least one more"),
        (lambda: pz.DBM([4, 0, 2]), "layer's size"),
        (lambda: pz.DBM([4, 2, 2]).fit(ROWS), "3 columns; the model has 4"),
        (lambda: pz.DBM([3] * 5).fit(ROWS, pretraining="2012"), "two or three"),
        (lambda: pz.DBM([3, 2]).fit(ROWS, pretraining="2010"), "unknown pretraining"),
        (lambda: pz.DBM([3, 2]).fit(ROWS, method=None, pretraining=None), "only pretrains"),
        (lambda: pz.DBM([3, 60, 60]).fit(ROWS, method="exact"), "too large"),
        (lambda: pz.DBM([3, 60, 60]).posterior(ROWS, "exact"), "too large"),
        (lambda: pz.DBM([3, 2, 2]).log_likelihood(ROWS, log_partition=1.0), "log_partition"),
        (lambda: pz.DBM.from_arrays([np.ones((3, 2))], [[0] * 3, [0] * 4]), r"need \(3, 4\)"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
