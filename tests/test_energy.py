"""One sampler, AIS and learner serve other graphs and units than the RBM's."""

import numpy as np
import pytest
import torch
from oracle import all_states, assert_follows
from scipy.special import logsumexp

from pgmzoo.core.energy import Energy, only
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.units import Bernoulli, Spin
from pgmzoo.evaluation.likelihood import log_partition
from pgmzoo.inference import contrastive, exact
from pgmzoo.inference.gibbs import make_chains

SIZES = {"x": 3, "h1": 2, "h2": 2}
GRAPHS = {
    "deep": [("x", "h1"), ("h1", "h2")],
    "triangle": [("x", "h1"), ("h1", "h2"), ("x", "h2")],
    "no edges": [],
}


@pytest.fixture(params=[(graph, units) for graph in GRAPHS for units in (Bernoulli(), Spin())])
def case(request):
    """An energy, all its joint states, and their scores by the definition."""
    graph, units = request.param
    rng = np.random.default_rng(1)
    biases = {layer: 0.5 * rng.normal(size=size) for layer, size in SIZES.items()}
    weights = {(a, b): 0.6 * rng.normal(size=(SIZES[a], SIZES[b])) for a, b in GRAPHS[graph]}
    values = (0.0, 1.0) if units == Bernoulli() else (-1.0, 1.0)
    states = dict(zip(SIZES, np.split(all_states(7, values), [3, 5], axis=1), strict=True))
    scores = sum(states[a] @ bias for a, bias in biases.items())
    scores += sum(((states[a] @ w) * states[b]).sum(1) for (a, b), w in weights.items())

    def tensors(parts):
        return {key: torch.tensor(value) for key, value in parts.items()}

    energy = Energy(dict.fromkeys(SIZES, units), tensors(biases), tensors(weights))
    return energy, tensors(states), scores


def joined(state):
    return torch.cat([state[layer] for layer in SIZES], dim=1)


def test_score_and_exact_log_z(case):
    energy, states, scores = case
    np.testing.assert_allclose(energy.score(states), scores)
    assert exact.log_partition(energy).item() == pytest.approx(logsumexp(scores))


def test_absent_layers_are_summed_out(case):
    energy, states, scores = case
    expected = logsumexp(scores.reshape(-1, 4), axis=1).repeat(4)
    np.testing.assert_allclose(energy.score(only(states, ["x", "h1"])), expected)


def test_connected_layers_cannot_be_summed_out(case):
    energy, states, scores = case
    if energy.weights:
        with pytest.raises(ValueError, match="connected layers"):
            energy.score(only(states, ["x"]))
    else:
        assert energy.score({}).item() == pytest.approx(logsumexp(scores))


@pytest.mark.parametrize(("layers", "free_states"), [([], 128), (["x"], 16), (list(SIZES), 1)])
def test_nothing_something_and_everything_clamped(case, layers, free_states):
    energy, states, scores = case
    clamped = energy.clamp({layer: states[layer][-1] for layer in layers})
    assert exact.log_partition(clamped).item() == pytest.approx(logsumexp(scores[-free_states:]))


def test_tempering_interpolates_the_scores(case):
    energy, states, scores = case
    start = {layer: torch.full((size,), 0.3, dtype=torch.float64) for layer, size in SIZES.items()}
    tempered = energy.temper(torch.tensor(0.25, dtype=torch.float64), start)
    expected = 0.25 * scores + 0.75 * 0.3 * joined(states).sum(1).numpy()
    np.testing.assert_allclose(tempered.score(states), expected, atol=1e-12)


def test_gibbs_and_exact_draws_follow_the_joint(case):
    energy, states, scores = case
    generator, probabilities = make_generator(0), np.exp(scores - logsumexp(scores))
    begun = {layer: states[layer][:1].repeat(20_000, 1) for layer in ["h1", "h2"]}
    assert_follows(joined(make_chains(energy, begun, generator).sweep(60).state), probabilities)
    assert_follows(joined(exact.sample(energy, 20_000, generator)), probabilities)


@pytest.mark.parametrize("case", [("deep", Spin()), ("triangle", Spin())], indirect=True)
def test_ais_holds_the_truth(case):
    energy, _, scores = case
    low, high = log_partition(energy, None, make_generator(0), "ais", budget=50_000).interval
    assert low < logsumexp(scores) < high < low + 0.2


@pytest.mark.parametrize("case", [("deep", Spin())], indirect=True)
def test_model_statistics_are_the_gradient_of_log_z(case):
    energy, states, scores = case
    probabilities = torch.tensor(np.exp(scores - logsumexp(scores)))
    (phase,) = contrastive.exact_phases(energy, contrastive.Phase(states, probabilities))
    for (a, b), moment in contrastive.statistics(energy, phase).weights.items():
        torch.testing.assert_close(moment, states[a].T @ (probabilities[:, None] * states[b]))
