"""The compiled wake phase against the Pyro programs that it stands in for."""

import numpy as np
import pytest
import torch
from pyro import poutine
from scipy import sparse
from units_oracle import KINDS, assert_counts, random_model, table

from pgmzoo import SBN
from pgmzoo.core import fused
from pgmzoo.core.randomness import make_generator, seeded
from pgmzoo.core.sites import Bits
from pgmzoo.inference import guides, particles
from pgmzoo.inference.delta_wake import Layered

COUNT = 7


@pytest.fixture(autouse=True)
def always_compiled(monkeypatch):
    monkeypatch.setattr(fused, "_WORTH_COMPILING", 0)


def programs_of(model):
    return model._programs if model.family == "sbn" else model._below_top()


def gradients(model, awake, generator):
    terms = [*awake.model_terms.values(), *awake.guide_terms.values()]
    total = sum((term * torch.randn(term.shape, generator=generator)).sum() for term in terms)
    return torch.autograd.grad(total, list(model.parameters()), materialize_grads=True)


@pytest.mark.parametrize("family", ["sbn", "dbn"])
@pytest.mark.parametrize("kind", KINDS)
def test_terms_and_gradients_are_the_programs_own(family, kind, monkeypatch):
    net = random_model(family, kind)
    for layer in net.recognition.layers:
        layer.centre.uniform_(generator=make_generator(1))
    (model, guide), rows = programs_of(net), net.columns.read(table(kind)[:9])
    assert isinstance(model, Layered)
    assert model.ladder().takes(rows, COUNT)
    with seeded(make_generator(0)):
        quick = particles.wake(model, guide, COUNT, net.scales.stretch(rows))
    monkeypatch.setattr(fused, "_WORTH_COMPILING", 10**9)
    drawn = iter(quick.latents.values())
    monkeypatch.setattr(Bits, "sample", lambda _: next(drawn))
    plain = particles.run_awake(model, guide, COUNT, net.scales.stretch(rows))
    for part in ["model_terms", "guide_terms", "observed"]:
        assert list(getattr(quick, part)) == list(getattr(plain, part))
        torch.testing.assert_close(getattr(quick, part), getattr(plain, part))
    found = [gradients(net, awake, make_generator(2)) for awake in (quick, plain)]
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


def test_draws_and_means_follow_the_guide():
    net, count = random_model("sbn", "bernoulli"), 20_000
    (_, guide), rows = net._programs, net._read(table("bernoulli")[:2])
    with seeded(make_generator(0)):
        drawn, summed = guides.draw(guide, net.hidden_sites, rows, count)
    states = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * drawn.shape[2])
    layers = net.net().split(states).values()
    for place, row in enumerate(rows):
        chances, below = 1, row
        for layer, above in zip(net.recognition.layers, layers, strict=True):
            weight, bias = layer.first_layer()
            chances = chances * ((below @ weight + bias) * (2 * above - 1)).sigmoid().prod(1)
            below = above
        codes = drawn[:, place].long() @ 2 ** torch.arange(drawn.shape[2]).flip(0)
        assert_counts(codes.numpy(), chances.double().numpy())
        assert (summed[place] / count - chances @ states).abs().max() < 4 * 0.5 / count**0.5


@pytest.mark.parametrize("method", ["guide", "mean-field"])
def test_a_few_sparse_rows_have_the_posterior_of_dense_ones(method):
    counts = np.random.default_rng(0).poisson(1, (5, 60))
    sbn = SBN([60, 30], "multinomial")
    found = [sbn.posterior(x, method, seed=0).mean for x in (counts, sparse.csr_array(counts))]
    torch.testing.assert_close(*found)


def test_a_replaced_recognition_layer_is_trained():
    sbn, layer = SBN([60, 5]), torch.nn.Linear(60, 5)
    sbn.recognition.layers[0], before = layer, layer.weight.detach().clone()
    sbn.fit(torch.eye(60), epochs=2, early_stopping=False, seed=0)
    assert not torch.equal(layer.weight, before)


@pytest.mark.parametrize("width", [5, 7])
def test_an_observed_value_of_another_width_is_refused(width):
    rows = torch.randn(30, 7, generator=torch.Generator().manual_seed(0))
    sbn = SBN([6, 3], "gaussian").fit(rows[:, :6], epochs=1, seed=0)
    trace = poutine.trace(sbn.model).get_trace(observations={"x": rows[:, :width]})
    with pytest.raises(ValueError, match=f"the value of x .*{width}"):
        trace.compute_log_prob()
