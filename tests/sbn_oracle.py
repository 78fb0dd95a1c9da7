"""Brute force for sigmoid belief nets, on torch's own distributions so that it has gradients."""

import torch
from oracle import all_states
from torch.distributions import Bernoulli

import pgmzoo as pz


def random_sbn(sizes, scale=1.0, seed=0, **options):
    sbn, generator = pz.SBN(sizes, **options), torch.Generator().manual_seed(seed)
    for name, parameter in sbn.named_parameters():
        spread = 0.5 if name.startswith("recognition") else scale
        parameter.detach().copy_(spread * torch.randn(parameter.shape, generator=generator))
    return sbn


def hidden_states(sbn):
    return torch.tensor(all_states(sum(sbn.sizes[1:])))


def _layers(sbn, rows):
    hidden = hidden_states(sbn).unsqueeze(1).split(sbn.sizes[1:], dim=-1)
    return [torch.as_tensor(rows).double(), *hidden]


def _log_prob(logits, bits):
    return Bernoulli(logits=logits).log_prob(bits).sum(-1)


def log_joint(sbn, rows):
    """log p(x, h), shape (hidden states, rows)."""
    layers = _layers(sbn, rows)
    total = _log_prob(sbn.biases[-1].double(), layers[-1])
    for level, weight in enumerate(sbn.weights):
        total = total + _log_prob(
            layers[level + 1] @ weight.double() + sbn.biases[level], layers[level]
        )
    return total


def log_guide(sbn, rows):
    """log q(h | x) of the default guide, likewise."""
    layers, total = _layers(sbn, rows), 0
    for level, net in enumerate(sbn.recognition.layers):
        logits = (layers[level] - net.centre) @ net.weights[0].double() + net.biases[0]
        total = total + _log_prob(logits, layers[level + 1])
    return total


def elbo(sbn, rows):
    log_q = log_guide(sbn, rows)
    return (log_q.exp() * (log_joint(sbn, rows) - log_q)).sum(0)


def particle_sets(sbn, rows, count):
    """For every tuple of `count` hidden states: their log q and log w, and its probability."""
    log_q = log_guide(sbn, rows)
    tuples = torch.cartesian_prod(*[torch.arange(len(log_q))] * count)
    return log_q[tuples], (log_joint(sbn, rows) - log_q)[tuples], log_q[tuples].sum(1).exp()


def particle_bound(sbn, rows, count):
    _, log_w, chance = particle_sets(sbn, rows, count)
    return (chance * log_w.exp().mean(1).log()).sum(0)


def flat_gradient(value, parameters):
    parts = torch.autograd.grad(value, list(parameters), materialize_grads=True, retain_graph=True)
    return torch.cat([part.flatten() for part in parts])


def assert_mean_is(samples, expected, sigmas=4.5):
    samples = torch.stack(samples).double()
    error = samples.std(0) / len(samples) ** 0.5
    assert ((samples.mean(0) - expected).abs() <= sigmas * error + 1e-5).all()
    assert error.mean() < 0.2 * expected.abs().mean()
