"""The slopes of mean field's bound, against autograd on that bound with every parent enumerated."""

from itertools import product

import pytest
import torch
from torch.nn.functional import logsigmoid
from units_oracle import KINDS, random_model, table, with_gaps

from pgmzoo.core.layouts import one_hot_groups, spans
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.units import Bernoulli, Gaussian, Spin
from pgmzoo.inference.directed_mean_field import Bound


def log_q(logits, states):
    return logsigmoid(logits.unsqueeze(1) * (2 * states - 1)).sum(2)


def children_term(units, values, fields, q, xi):
    """`fields` is (states, children), and `q` is (rows, states)."""
    known, values, mean = ~values.isnan(), values.nan_to_num(), q @ fields

    def expected_exp(tilt):
        return (q.unsqueeze(2) * (tilt.unsqueeze(1) * fields).exp()).sum(1)

    if units == Gaussian():
        terms = -(q.unsqueeze(2) * (values.unsqueeze(1) - fields) ** 2).sum(1) / 2
    elif units == Bernoulli():
        terms = (values - xi) * mean - (expected_exp(-xi) + expected_exp(1 - xi)).log()
    elif units == Spin():
        bits = ((values + 1) / 2).where(known, torch.nan)
        return children_term(Bernoulli(), bits, 2 * fields, q, xi)
    else:
        groups = one_hot_groups(units, fields.shape[1]) or [(0, fields.shape[1])]
        sums = [(q @ fields[:, a:b].exp()).sum(1, True).expand(-1, b - a) for a, b in groups]
        terms = values * (mean - torch.cat(sums, 1).log())
    return (terms * known).sum()


def enumerated_bound(net, x, free):
    sizes = list(net.sizes.values())
    logits, xis = free.split([sum(sizes[1:]), sum(sizes[:-1])], 1)
    logits, xis, total = logits.split(sizes[1:], 1), xis.sigmoid().split(sizes[:-1], 1), 0
    for level, parents in enumerate(logits):
        states = torch.tensor(list(product([0.0, 1.0], repeat=parents.shape[1]))).double()
        q, fields = log_q(parents, states).exp(), states @ net.weights[level] + net.biases[level]
        values = logits[level - 1].sigmoid() if level else x
        for units, at in spans(Bernoulli() if level else net.visible, values.shape[1]):
            total += children_term(units, values[:, at], fields[:, at], q, xis[level][:, at])
        total -= (q * q.log()).sum()
    return total + (q * log_q(net.biases[-1][None], states)).sum()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("precision", [torch.float32, torch.float64])
def test_the_slopes_are_those_of_the_bound(kind, precision):
    model, rows = random_model("sbn", kind).to(precision), table(kind)[:8]
    x = model._read(rows if kind == "multinomial" else with_gaps(rows)).to(precision)
    generator = make_generator(0)
    means = torch.rand(len(x), sum(model.sizes[1:]), generator=generator).to(x)
    bound = Bound(model.net(), x, means)
    free = bound.free.normal_(generator=generator).double().clone().requires_grad_()
    (slopes,) = torch.autograd.grad(enumerated_bound(model.net().double(), x.double(), free), free)
    torch.testing.assert_close(bound.slopes(), slopes, check_dtype=False, atol=2e-5, rtol=1e-4)
    assert slopes.abs().max() > 0.1
