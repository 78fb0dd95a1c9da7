import math
from functools import partial

import pyro
import pyro.distributions as dist
import pytest
import sbn_oracle as oracle
import torch
from oracle import all_states
from pyro import poutine
from pyro.infer import SVI
from pyro.optim import Adam
from sbn_oracle import assert_mean_is, flat_gradient, random_sbn

from pgmzoo import SBN
from pgmzoo.inference import NVIL, RWS, VIMCO, WakeSleep

LOSSES = [WakeSleep, NVIL, RWS, VIMCO]


@pytest.fixture(autouse=True)
def fresh_pyro():
    pyro.clear_param_store()
    pyro.set_rng_seed(0)


def own_objective(name, sbn, rows):
    """What the model's parameters follow, and what the guide's do, by enumeration."""
    everything = all_states(sbn.n_visible)
    dreams = oracle.log_joint(sbn, everything).exp().detach() * oracle.log_guide(sbn, everything)
    asleep = len(rows) * dreams.sum()
    elbo, bound = oracle.elbo(sbn, rows).sum(), oracle.particle_bound(sbn, rows, 3).sum()
    log_q, log_w, chance = oracle.particle_sets(sbn, rows, 3)
    awake = (chance.detach() * (log_w.softmax(1).detach() * log_q).sum(1)).sum()
    return {
        "wake-sleep": (elbo, asleep),
        "nvil": (elbo, elbo),
        "layered nvil": (elbo, elbo),
        "rws": (bound, awake),
        "dreaming rws": (bound, (awake + 3 * asleep) / 4),
        "vimco": (bound, bound),
    }[name]


@pytest.mark.parametrize("batch", [1, 100])
@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("wake-sleep", lambda: WakeSleep(3)),
        ("nvil", lambda: NVIL(3)),
        ("layered nvil", lambda: NVIL(3, layered=True)),
        ("rws", lambda: RWS(3)),
        ("dreaming rws", lambda: RWS(3, insomnia=0.25)),
        ("vimco", lambda: VIMCO(3)),
    ],
)
def test_the_mean_gradient_is_that_of_its_own_objective(name, make, batch):
    sbn, loss = random_sbn([3, 2, 1]), make()
    rows = torch.tensor(all_states(3)).float()[(5 + torch.arange(batch)) % 8]
    generative, recognition = [*sbn.weights, *sbn.biases], list(sbn.recognition.parameters())
    for_model, for_guide = own_objective(name, sbn, rows)
    expected = torch.cat(
        [flat_gradient(for_model, generative), flat_gradient(for_guide, recognition)]
    )
    values = [
        -loss.differentiable_loss(sbn.model, sbn.guide, rows)
        for _ in range(500 if batch == 1 else 120)
    ]
    assert_mean_is([flat_gradient(value, generative + recognition) for value in values], expected)
    assert_mean_is([value.detach() for value in values], for_model.detach())


def coin_model(x, observations=None):
    bias = pyro.param("bias", torch.tensor(0.0))
    with pyro.plate("rows", len(x)):
        cause = pyro.sample("cause", dist.Bernoulli(logits=bias))
        pyro.sample("seen", dist.Bernoulli(0.1 + 0.8 * cause), obs=x)


def coin_guide(x, observations=None):
    x = observations["seen"] if observations else x
    slope, offset = pyro.param("slope", torch.tensor(0.0)), pyro.param("offset", torch.tensor(0.0))
    with pyro.plate("rows", x.shape[-1]):
        pyro.sample("cause", dist.Bernoulli(logits=slope * x + offset))


@pytest.mark.parametrize("loss", [RWS(2000), VIMCO(2000)])
def test_each_row_has_its_own_weights(loss):
    """One weight for the whole batch would read about −0.96 here."""
    value = -loss.loss(coin_model, coin_guide, torch.ones(100)) / 100
    assert value == pytest.approx(math.log(0.5), abs=0.01)


@pytest.mark.parametrize("kind", LOSSES)
def test_svi_trains_a_users_program_with_a_shorter_last_batch(kind):
    rows = (torch.arange(250) % 10 < 7).float()
    svi = SVI(coin_model, coin_guide, Adam({"lr": 0.05}), kind())
    for _ in range(80):
        for batch in rows.split(100):
            svi.step(batch)
    assert (0.1 + 0.8 * pyro.param("bias").sigmoid()).item() == pytest.approx(0.7, abs=0.05)
    assert pyro.param("slope") > 3


def row_losses(objective, *arguments, **options):
    awake = objective.explain(*arguments, **options)[1]
    return -awake.scale * objective._value(awake.log_weights)


def test_scale_stays_outside_the_bound_and_masks_drop_rows():
    rows = torch.ones(4)

    def loss(wrap):
        pyro.set_rng_seed(0)
        return VIMCO().loss(wrap(coin_model), wrap(coin_guide), rows)

    whole, first = loss(lambda f: f), rows.cumsum(0) < 3
    assert loss(lambda f: poutine.scale(f, 7.0)) == pytest.approx(7 * whole)
    parts = [loss(partial(poutine.mask, mask=mask)) for mask in (first, ~first)]
    assert min(parts) > 0
    assert sum(parts) == pytest.approx(whole)
    losses = []
    for wrap in lambda f: f, partial(poutine.scale, scale=7.0), partial(poutine.mask, mask=first):
        pyro.set_rng_seed(0)
        losses.append(row_losses(VIMCO(), wrap(coin_model), wrap(coin_guide), rows))
    torch.testing.assert_close(losses[1], 7 * losses[0])
    torch.testing.assert_close(losses[2], losses[0] * torch.tensor([1, 1, 0, 0]))


def test_a_reparameterised_latent_gets_the_right_gradient_too():
    centre = torch.tensor(0.3, requires_grad=True)

    def program(mean):
        with pyro.plate("rows", 200):
            return pyro.sample("z", dist.Normal(mean, 1.0))

    loss = NVIL()
    values = [
        loss.differentiable_loss(lambda: program(0.0), lambda: program(centre)) for _ in range(50)
    ]
    assert_mean_is([flat_gradient(value, [centre]) for value in values], torch.tensor([200 * 0.3]))


def global_latent(x, observations=None):
    pyro.sample("shared", dist.Normal(0.0, 1.0))
    coin_model(x)


def plate_over_units(x, observations=None):
    with pyro.plate("units", 3, dim=-3):
        coin_model(x)


def extra_latent(x, observations=None):
    coin_model(x)
    with pyro.plate("more", len(x)):
        pyro.sample("other", dist.Bernoulli(0.5))


@pytest.mark.parametrize("kind", LOSSES)
@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (global_latent, "'shared' must lie inside exactly one plate"),
        (plate_over_units, "exactly one plate"),
        (extra_latent, "guide has no latent site 'other'"),
        (poutine.scale(coin_model, 2.0), "differ in scale"),
    ],
)
def test_a_program_that_breaks_the_contract_is_refused(kind, model, cause):
    with pytest.raises(ValueError, match=cause):
        kind().loss(model, coin_guide, torch.ones(4))


@pytest.mark.parametrize(
    "guide", [lambda x: coin_guide(x), lambda x, observations=None: coin_guide(x)]
)
def test_a_sleep_phase_needs_a_guide_that_looks_at_dreams(guide):
    with pytest.raises(ValueError, match="`observations`"):
        WakeSleep().loss(coin_model, guide, torch.ones(4))


def test_a_bound_needs_two_particles():
    with pytest.raises(ValueError, match="num_particles"):
        VIMCO(1)


@pytest.mark.parametrize("kind", [RWS, VIMCO, NVIL])
def test_impossible_particles_count_for_nothing_or_are_named(kind):
    logits = torch.zeros(3, requires_grad=True)

    def program(scores):
        with pyro.plate("rows", 20):
            pyro.sample("z", dist.Categorical(logits=scores))

    programs = lambda: program(torch.tensor([0.5, 0.5, 0]).log()), lambda: program(logits)
    if kind is NVIL:
        with pytest.raises(ValueError, match="probability 0"):
            kind(50).loss(*programs)
    else:
        assert kind(50).loss_and_grads(*programs) / 20 == pytest.approx(0, abs=0.1)
        assert logits.grad.isfinite().all()


@pytest.mark.parametrize("kind", LOSSES)
def test_programs_run_directly_give_what_they_give_under_pyro(kind):
    sbn, rows, results = SBN([6, 4, 3]), torch.eye(5, 6), []
    for programs in sbn._programs, (sbn.layers_down, sbn.layers_up):
        pyro.set_rng_seed(0)
        loss = kind(3).differentiable_loss(*programs, rows, data_size=50)
        losses = row_losses(kind(3), *programs, rows, data_size=50)
        results.append([loss, losses, *torch.autograd.grad(loss, list(sbn.parameters()))])
    torch.testing.assert_close(*results)


def test_a_subclass_s_own_sites_count():
    class Penalised(SBN):
        def layers_down(self, x):
            values = super().layers_down(x)
            with pyro.plate("rows", len(x), dim=-1):
                pyro.factor("penalty", torch.full((len(x),), -2.0))
            return values

    plain, penalised = (
        kind([6, 4]).log_likelihood(torch.eye(6), "elbo", seed=0) for kind in (SBN, Penalised)
    )
    assert penalised.value == pytest.approx(plain.value - 2)
