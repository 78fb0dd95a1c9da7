"""Brute force for Boltzmann machines on any graph, from their dense weight matrix."""

import numpy as np
from oracle import all_states
from scipy.special import logsumexp

import pgmzoo as pz


def values(machine):
    return (-1.0, 1.0) if machine.units == "spin" else (0.0, 1.0)


def states(machine):
    return all_states(len(machine.bias), values(machine))


def visible_states(machine):
    return all_states(machine.n_visible, values(machine))


def scores(machine):
    weight, bias = (part.detach().double().cpu().numpy() for part in (machine.weight, machine.bias))
    s = states(machine)
    return machine.offset + s @ bias + (s @ weight * s).sum(1) / 2


def log_z(machine):
    return logsumexp(scores(machine))


def joint(machine):
    """p(x, h), with a row for each visible state."""
    return np.exp(scores(machine) - log_z(machine)).reshape(2**machine.n_visible, -1)


def marginals(machine):
    return joint(machine).ravel() @ (states(machine) > 0)


def random_machine(visible, hidden=0, share=1.0, units="bernoulli", scale=1.0, seed=0):
    rng, size = np.random.default_rng(seed), visible + hidden
    scale *= 0.4 if units == "spin" else 1
    half = np.triu(scale * rng.normal(size=(size, size)) * (rng.random((size, size)) < share), 1)
    bias = scale * rng.normal(size=size) / 2
    return pz.BoltzmannMachine.from_arrays(half + half.T, bias, visible, 1.5, units=units)


def ring(size, coupling):
    """Spins in a circle, and their log Z by the transfer matrix."""
    from scipy import sparse

    half = sparse.coo_array(([coupling] * size, (range(size), np.roll(range(size), 1))))
    exact = size * np.log(2 * np.cosh(coupling)) + np.log1p(np.tanh(coupling) ** size)
    return pz.BoltzmannMachine.from_ising(half + half.T), exact


def glass(side, scale, seed=0):
    """A square lattice of spins with random couplings and fields."""
    rng, index = np.random.default_rng(seed), np.arange(side**2).reshape(side, side)
    half = np.zeros((side**2,) * 2)
    for a, b in (index[1:], index[:-1]), (index[:, 1:], index[:, :-1]):
        half[a, b] = rng.uniform(-scale, scale, a.shape)
    return pz.BoltzmannMachine.from_ising(half + half.T, rng.uniform(-1, 1, side**2))
