"""Brute force in NumPy, sharing no code with the package, and the models that tests use."""

import itertools

import numpy as np
from scipy import stats
from scipy.special import expit, gammaln, logsumexp

import pgmzoo as pz


def all_states(units, values=(0.0, 1.0)):
    return np.array(list(itertools.product(values, repeat=units))).reshape(
        len(values) ** units, units
    )


def arrays(rbm):
    return [p.detach().double().numpy() for p in (rbm.weight, rbm.visible_bias, rbm.hidden_bias)]


def joint_scores(rbm):
    """The score of every (visible, hidden) pair, in the order of `all_states`."""
    weight, visible_bias, hidden_bias = arrays(rbm)
    x, h = all_states(len(visible_bias)), all_states(len(hidden_bias))
    return (x @ visible_bias)[:, None] + h @ hidden_bias + x @ weight @ h.T


def log_z(rbm):
    return logsumexp(joint_scores(rbm))


def log_marginal(rbm):
    return logsumexp(joint_scores(rbm), axis=1) - log_z(rbm)


def hidden_side(rbm):
    """Every hidden state and its unnormalised log-probability, for a wide visible layer."""
    weight, visible_bias, hidden_bias = arrays(rbm)
    h = all_states(len(hidden_bias))
    return h, h @ hidden_bias + np.logaddexp(0, h @ weight.T + visible_bias).sum(1)


def transition_matrix(rbm):
    """P(x' | x) after drawing h and then x."""
    joint = np.exp(joint_scores(rbm) - log_z(rbm))
    return (joint / joint.sum(1, keepdims=True)) @ (joint / joint.sum(0)).T


def likelihood_gradient(rbm, rows, weights):
    """With respect to the visible bias, the hidden bias and the weight."""
    weight, _, hidden_bias = arrays(rbm)

    def moments(x, w):
        h = expit(x @ weight + hidden_bias)
        return w @ x, w @ h, x.T @ (w[:, None] * h)

    data = moments(rows, weights / weights.sum())
    model = moments(all_states(len(weight)), np.exp(log_marginal(rbm)))
    return [a - b for a, b in zip(data, model, strict=True)]


def codes(rows):
    rows = np.asarray(rows) > 0
    return rows @ 2 ** np.arange(rows.shape[1])[::-1]


def assert_follows(rows, probabilities, sigmas=4.0):
    """Pearson's statistic of independent rows, rare states pooled, in standard errors."""
    seen = np.bincount(codes(rows), minlength=len(probabilities))
    expected = probabilities * len(rows)
    common = expected >= 10
    seen = np.append(seen[common], seen[~common].sum())
    expected = np.append(expected[common], max(expected[~common].sum(), 1))
    statistic = ((seen - expected) ** 2 / expected).sum()
    assert stats.norm.isf(stats.chi2.sf(statistic, len(seen) - 1)) < sigmas


def random_rbm(visible, hidden, scale=1.0, seed=0):
    rng = np.random.default_rng(seed)
    weight = scale * rng.normal(size=(visible, hidden))
    return pz.RBM.from_arrays(weight, rng.normal(size=visible), rng.normal(size=hidden))


def two_modes(visible, hidden, share=0.8, strength=0.5, lean=0.0, seed=0):
    """An RBM with modes at a pattern and at its opposite, the pattern, and its exact log Z.

    All hidden units are alike, so only the number that are on matters, and any size can be summed.
    `lean` favours the pattern through the visible biases, which the hidden biases then undo, so
    that the modes balance only at β = 1.
    """
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], visible)
    weight = strength * np.outer(signs, np.ones(hidden))
    visible_bias = -weight.sum(1) / 2 + lean * signs
    on = np.arange(hidden + 1)
    ways = gammaln(hidden + 1) - gammaln(on + 1) - gammaln(hidden - on + 1)
    summed = np.logaddexp(0, visible_bias + strength * np.outer(on, signs)).sum(1)
    low, high = -1e3, 1e3
    for _ in range(60):
        bias = (low + high) / 2
        scores = ways + summed + bias * on
        upper = np.exp(logsumexp(scores[on > hidden / 2]) - logsumexp(scores))
        low, high = (bias, high) if upper < share else (low, bias)
    rbm = pz.RBM.from_arrays(weight, visible_bias, np.full(hidden, bias))
    return rbm, signs > 0, logsumexp(scores)


def noisy_prototypes(rows, columns, prototypes=4, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    centres = rng.random((prototypes, columns)) < 0.5
    flips = rng.random((rows, columns)) < noise
    return (centres[rng.integers(prototypes, size=rows)] ^ flips).astype(np.float32)
