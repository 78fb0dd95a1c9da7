"""The models under Pyro's own tools."""

import copy
import pickle

import numpy as np
import oracle
import pyro
import pyro.distributions as dist
import pytest
import sbn_oracle
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracle import all_states, assert_follows, noisy_prototypes, random_rbm
from pyro import poutine
from pyro.infer import (
    MCMC,
    SVI,
    Predictive,
    Trace_ELBO,
    TraceEnum_ELBO,
    TraceGraph_ELBO,
    config_enumerate,
)
from pyro.optim import Adam
from sbn_oracle import assert_mean_is, flat_gradient, random_sbn

import pgmzoo as pz
from pgmzoo.core.fused import affine
from pgmzoo.core.sites import Bits

ROWS = torch.tensor(all_states(3)).float()


@pytest.fixture(autouse=True)
def fresh_pyro():
    pyro.clear_param_store()
    pyro.set_rng_seed(0)


def step(model, guide, *args, steps=1, loss=None, rate=0.05):
    svi = SVI(model, guide, Adam({"lr": rate}), loss or Trace_ELBO())
    return [svi.step(*args) for _ in range(steps)]


def vector(model):
    return torch.nn.utils.parameters_to_vector(model.parameters()).detach()


@given(st.integers(1, 1100), st.sampled_from(["neither", "logits", "bits"]))
def test_the_fused_layer_matches_torch_with_its_gradients(units, shared):
    generator = torch.Generator().manual_seed(units)
    rows = 1 + 20_000 // min(units, 90)
    above = (torch.rand(3, rows, 90, generator=generator) < 0.3).float()
    bits = torch.rand(3, rows, units, generator=generator).round()
    above, bits = above[0] if shared == "logits" else above, bits[0] if shared == "bits" else bits
    weight = torch.randn(90, units, generator=generator).requires_grad_()
    bias, mix = torch.zeros(units, requires_grad=True), torch.rand(3, rows, generator=generator)
    fast = Bits(*affine(above, weight, bias)).log_prob(bits)
    slow = dist.Bernoulli(logits=above @ weight + bias).to_event(1).log_prob(bits)
    torch.testing.assert_close(fast, slow, rtol=1e-4, atol=1e-3)
    gradients = (flat_gradient((mix * value).mean(), [weight, bias]) for value in (fast, slow))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


def test_fused_draws_follow_their_logits_and_pyros_seed():
    logits = torch.tensor([-2.0, 0.3, 1.0, 4.0])
    rows = Bits(logits).sample((30_000,))
    assert_follows(rows, np.where(all_states(4), logits.sigmoid(), (-logits).sigmoid()).prod(1))
    pyro.set_rng_seed(0)
    assert torch.equal(Bits(logits).sample((30_000,)), rows)


@pytest.mark.parametrize("kind", [Trace_ELBO, TraceGraph_ELBO])
def test_stock_losses_give_the_gradient_of_the_elbo(kind):
    """So many particles that the compiled steps would be taken if they could be."""
    sbn, samples = random_sbn([3, 2, 2]), []
    loss = kind(num_particles=1500, vectorize_particles=True, max_plate_nesting=1)
    for _ in range(25):
        sbn.zero_grad()
        loss.loss_and_grads(sbn.model, sbn.guide, ROWS)
        samples.append(-torch.cat([parameter.grad.flatten() for parameter in sbn.parameters()]))
    assert_mean_is(samples, flat_gradient(sbn_oracle.elbo(sbn, ROWS).sum(), sbn.parameters()))


def test_enumeration_is_exact_in_the_guide_and_in_the_model():
    sbn, loss = random_sbn([3, 2, 2]), TraceEnum_ELBO(max_plate_nesting=1)
    for found, expected in [
        (
            loss.differentiable_loss(sbn.model, config_enumerate(sbn.guide), ROWS),
            sbn_oracle.elbo(sbn, ROWS),
        ),
        (
            loss.differentiable_loss(config_enumerate(sbn.model), lambda x: None, ROWS),
            sbn_oracle.log_joint(sbn, ROWS).logsumexp(0),
        ),
    ]:
        assert -found.item() == pytest.approx(expected.sum().item(), abs=1e-4)
        gradients = (flat_gradient(value, sbn.parameters()) for value in (-found, expected.sum()))
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=0)
    wide = pz.SBN([3, 40])
    with pytest.raises(ValueError, match="cannot enumerate a layer of 40"):
        loss.loss(wide.model, config_enumerate(wide.guide), ROWS)


@pytest.mark.parametrize("local", [False, True])
def test_models_copies_and_pickles_train_apart(local):
    first = random_sbn([3, 2])
    step(first.model, first.guide, ROWS)
    models = [
        first,
        random_sbn([3, 2], seed=1),
        copy.deepcopy(first),
        pickle.loads(pickle.dumps(first)),
    ]
    with pyro.settings.context(module_local_params=local):
        for trained in models:
            before = [vector(model) for model in models]
            step(trained.model, trained.guide, ROWS)
            changed = [
                not torch.equal(vector(m), old) for m, old in zip(models, before, strict=True)
            ]
            assert changed == [model is trained for model in models]
    assert not pyro.get_param_store().keys()


def test_two_named_nets_inside_a_larger_program():
    left, right = pz.SBN([3, 2], name="left"), pz.SBN([3, 2], name="right")

    def model(x):
        code = left.model(x)["h1"]
        right.model(1 - x)
        with pyro.plate("labels", len(x)):
            slope = pyro.param("slope", torch.zeros(2))
            pyro.sample("label", dist.Normal(code @ slope, 1.0), obs=x[:, 0])

    def guide(x):
        left.guide(x)
        right.guide(1 - x)

    losses = step(model, guide, ROWS[-1].repeat(20, 1), steps=60, loss=TraceGraph_ELBO())
    assert np.mean(losses[-10:]) < losses[0] - 40
    assert (left.biases[0] > 1).all()
    assert (right.biases[0] < -1).all()
    assert pyro.param("slope").sum() > 0.5


@pytest.mark.parametrize("parallel", [False, True])
def test_predictive_draws_new_rows(parallel):
    sbn = random_sbn([3, 2, 2])
    drawn = Predictive(sbn.model, num_samples=20, parallel=parallel)(rows=500)
    assert drawn["h2"].shape == (20, 500, 2)
    assert_follows(
        drawn["x"].reshape(-1, 3), sbn_oracle.log_joint(sbn, ROWS).exp().sum(0).detach().numpy()
    )
    assert Predictive(sbn.model, guide=sbn.guide, num_samples=5, parallel=parallel)(ROWS)[
        "h1"
    ].shape == (5, 8, 2)


def test_condition_do_and_render():
    sbn, cause = random_sbn([3, 2, 2]), torch.tensor([1.0, 0.0])
    rates = (cause @ sbn.weights[0] + sbn.biases[0]).sigmoid().detach()
    for handler in (poutine.condition, poutine.do):
        rows = handler(sbn.model, {"h1": cause})(rows=10_000)["x"]
        assert_follows(rows, np.where(all_states(3), rates, 1 - rates).prod(1))
    source = pyro.render_model(sbn.model, model_args=(ROWS,), render_params=True).source
    assert "h2 -> h1" in source
    assert "h1 -> x" in source
    assert "h2 -> x" not in source


@pytest.mark.parametrize("vectorised", [False, True])
def test_weights_with_a_prior_are_shared_by_the_rows(vectorised):
    sbn = random_sbn([3, 2, 2], weight_prior=dist.Laplace(0.0, 2.0))
    prior = sum(dist.Laplace(0.0, 2.0).log_prob(weight).sum() for weight in sbn.weights)
    loss = TraceEnum_ELBO(num_particles=8, vectorize_particles=vectorised, max_plate_nesting=1)
    found = loss.loss(sbn.model, config_enumerate(sbn.guide), ROWS, data_size=80)
    assert -found == pytest.approx((prior + 10 * sbn_oracle.elbo(sbn, ROWS).sum()).item(), rel=1e-5)
    drawn = Predictive(sbn.model, num_samples=8, parallel=vectorised)(rows=8)
    assert drawn["weights.0"].numel() == 8 * 6
    assert drawn["x"].shape == (8, 8, 3)


def test_a_narrow_prior_shrinks_the_weights_under_svi_and_fit():
    rows = torch.tensor(noisy_prototypes(60, 3))
    first, second = (random_sbn([3, 2], weight_prior=0.02) for _ in range(2))
    step(first.model, first.guide, rows, steps=150)
    second.fit(rows, epochs=400, seed=0)
    assert max(first.weights[0].abs().max(), second.weights[0].abs().max()) < 0.1


def test_an_rbms_distribution_is_normalised_and_draws_from_the_model():
    rbm = random_rbm(4, 3)
    np.testing.assert_allclose(
        rbm.distribution().log_prob(torch.tensor(all_states(4))).detach(),
        oracle.log_marginal(rbm),
        atol=1e-5,
    )

    def model():
        with pyro.plate("rows", 10_000):
            pyro.sample("z", rbm.distribution())

    assert_follows(Predictive(model, num_samples=1)()["z"][0], np.exp(oracle.log_marginal(rbm)))


@pytest.mark.parametrize("padding", [0, 17, 40], ids=["enumerated", "exact draws", "annealed"])
def test_an_rbms_distribution_has_the_likelihoods_gradient(padding):
    """Unconnected units make the model too large for the simpler ways, and change nothing."""
    small, rows = random_rbm(4, 3), all_states(4)[:5]
    rbm = pz.RBM.from_arrays(*(np.pad(part, (0, padding)) for part in oracle.arrays(small)))
    expected = torch.tensor(oracle.likelihood_gradient(small, rows, np.ones(5))[2]).flatten()
    padded, samples = torch.tensor(np.pad(rows, [(0, 0), (0, padding)])), []
    for _ in range(12):
        value = rbm.distribution(budget=200_000).log_prob(padded).mean()
        samples.append(torch.autograd.grad(value, rbm.weight)[0][:4, :3].flatten())
    assert value.item() == pytest.approx(
        oracle.log_marginal(small)[:5].mean() - padding * np.log(2), abs=0.05
    )
    assert_mean_is(samples, expected, sigmas=5.5)


def test_svi_on_an_rbm_likelihood_learns_and_reports_honestly():
    rows, rbm = torch.tensor(noisy_prototypes(100, 6, 2)), pz.RBM(6, 3)

    def model(x):
        with pyro.plate("rows", len(x)):
            pyro.sample("x", rbm.distribution(), obs=x)

    losses = step(model, lambda x: None, rows, steps=150, rate=0.1)
    assert -losses[-1] / 100 == pytest.approx(rbm.log_likelihood(rows).value, abs=0.02)
    assert losses[-1] < 0.8 * losses[0]


def test_a_frozen_rbm_is_an_enumerable_prior_whose_log_z_follows_its_weights():
    rbm, seen = random_rbm(3, 2).requires_grad_(False), torch.tensor([0.9, 0.2, 0.4])

    @config_enumerate
    def model():
        pyro.sample(
            "y", dist.Normal(pyro.sample("z", rbm.distribution()), 1.0).to_event(1), obs=seen
        )

    for _ in range(2):
        joint = dist.Normal(ROWS, 1.0).log_prob(seen).sum(1) + torch.tensor(
            oracle.log_marginal(rbm)
        )
        found = -TraceEnum_ELBO(max_plate_nesting=0).loss(model, lambda: None)
        assert found == pytest.approx(joint.logsumexp(0).item(), abs=1e-4)
        rbm.weight.mul_(2)


def test_the_gibbs_kernel_draws_the_joint_and_keeps_sites_apart():
    rbm = random_rbm(3, 2)
    mcmc = MCMC(
        pz.inference.GibbsKernel(rbm, steps=8),
        1500,
        20,
        disable_progbar=True,
        save_params=["x", "h1"],
    )
    mcmc.run()
    drawn = mcmc.get_samples()
    expected = np.exp(oracle.joint_scores(rbm) - oracle.log_z(rbm)).ravel()
    assert_follows(torch.cat([drawn["x"], drawn["h1"]], dim=1), expected)


def test_the_gibbs_kernel_draws_a_posterior_from_a_given_start():
    sbn = random_sbn([3, 2, 2])
    rows = ROWS[3].repeat(50, 1)
    start = {"h1": torch.zeros(50, 2), "h2": torch.zeros(50, 2)}
    mcmc = MCMC(
        pz.inference.GibbsKernel(sbn, steps=10), 200, 5, initial_params=start, disable_progbar=True
    )
    mcmc.run(rows)
    drawn = torch.cat([mcmc.get_samples()[layer] for layer in ("h1", "h2")], dim=-1)
    assert_follows(
        drawn.flatten(0, 1), sbn_oracle.log_joint(sbn, rows[:1])[:, 0].softmax(0).detach().numpy()
    )


def test_conditioning_on_rows_is_the_same_as_passing_them():
    sbn, loss = random_sbn([3, 2]), TraceEnum_ELBO(max_plate_nesting=1)
    guide = config_enumerate(lambda: sbn.guide(ROWS))
    found = loss.loss(poutine.condition(sbn.model, {"x": ROWS.bool()}), guide)
    assert -found == pytest.approx(sbn_oracle.elbo(sbn, ROWS).sum().item(), rel=1e-5)
    assert poutine.do(sbn.model, {"h1": torch.ones(5, 2, dtype=int)})()["x"].shape == (5, 3)
    with pytest.raises(ValueError, match="the guide has 8 rows, the model 1"):
        loss.loss(sbn.model, guide)


def test_optimisers_know_the_parameters_by_name():
    sbn = random_sbn([3, 2])
    before, optimiser = copy.deepcopy(sbn), Adam(lambda name: {"lr": 0.1 * (name == "biases.0")})
    SVI(sbn.model, sbn.guide, optimiser, Trace_ELBO()).step(ROWS)
    assert torch.equal(sbn.weights[0], before.weights[0])
    assert not torch.equal(sbn.biases[0], before.biases[0])
    assert optimiser.get_state().keys() == dict(sbn.named_parameters()).keys()


def test_the_gibbs_kernel_needs_no_hidden_units():
    mcmc = MCMC(pz.inference.GibbsKernel(pz.RBM(3, 0)), 5, disable_progbar=True)
    mcmc.run()
    assert mcmc.get_samples()["x"].shape == (5, 3)
