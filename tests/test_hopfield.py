import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits

import pgmzoo as pz

METHODS = ["hebbian", "pseudo-inverse"]


def spins(rows, units, seed=0):
    return np.random.default_rng(seed).choice([-1.0, 1.0], (rows, units))


def flipped(patterns, share, seed=0):
    ranks = np.random.default_rng(seed).random(patterns.shape).argsort(1)
    return np.where(ranks < share * patterns.shape[1], -patterns, patterns)


def test_the_weights_are_the_two_rules():
    patterns, apart = spins(5, 30), 1 - np.eye(30)
    expected = [patterns.T @ patterns / 30, np.linalg.pinv(patterns) @ patterns]
    for method, weight in zip(METHODS, expected, strict=True):
        net = pz.Hopfield(30).fit(patterns[:2], method=method).fit(patterns[2:])
        np.testing.assert_allclose(net.weight, weight * apart, atol=1e-6)


@given(st.integers(8, 150), st.integers(1, 7), st.sampled_from(METHODS), st.integers(0, 99))
def test_the_energy_never_rises_and_recall_ends_at_rest(units, count, method, seed):
    net, probes = (
        pz.Hopfield(units).fit(spins(count, units, seed), method=method),
        spins(6, units, 100),
    )
    path = [probes, *(net.recall(probes, steps=steps) for steps in (1, 2, 3)), net.recall(probes)]
    assert (np.diff([net.energy(states) for states in path], axis=0) < 1e-5).all()
    assert (path[-1] * (path[-1] @ net.weight) > -1e-5).all()


def test_the_default_recalls_correlated_digits_and_hebbs_rule_does_not():
    digits = np.where(load_digits().data[:6] >= 8, 1.0, -1.0)
    probes = flipped(digits, 0.04)
    assert pz.Hopfield(64).fit(digits).recall(probes).tolist() == digits.tolist()
    assert (pz.Hopfield(64).fit(digits, method="hebbian").recall(probes).numpy() != digits).any()


def test_hebbs_rule_holds_a_tenth_of_n_and_loses_a_fifth():
    def overlap(count):
        patterns = spins(count, 1000)
        return (
            pz.Hopfield(1000).fit(patterns, method="hebbian").recall(patterns).numpy() * patterns
        ).mean()

    assert overlap(100) > 0.98
    assert overlap(200) < 0.6


def test_rows_come_back_as_they_were_given():
    patterns = spins(2, 40)
    net, bits = pz.Hopfield(40).fit(patterns), (patterns + 1) / 2
    assert net.recall(bits).tolist() == bits.tolist()
    assert net.recall(patterns).tolist() == net.patterns.tolist() == patterns.tolist()
    frame = pd.DataFrame(bits, index=["a", "b"]).add_prefix("unit ").astype("float32")
    pd.testing.assert_frame_equal(pz.Hopfield(40).fit(frame).recall(frame), frame)


def test_its_machine_scores_minus_the_energy_over_the_temperature():
    net, states = pz.Hopfield(12).fit(spins(3, 12)), spins(9, 12, 1)
    np.testing.assert_allclose(net.machine(0.5).score(states), -2 * net.energy(states), atol=1e-5)


def test_it_comes_back_whole_and_format_1_opens(tmp_path):
    net = pz.Hopfield(4).fit([[1, 1, 0, 0]], method="hebbian")
    net.save(tmp_path / "net")
    for path in tmp_path / "net", Path(__file__).parent / "formats" / "hopfield-1.safetensors":
        loaded = pz.load(path)
        assert (loaded.weight.tolist(), loaded.method) == (net.weight.tolist(), "hebbian")
        assert loaded.fit([[1, 0, 1, 0]]).patterns.tolist() == [[1, 1, 0, 0], [1, 0, 1, 0]]


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda net: net.recall([[1, 0, 1]]), "no patterns"),
        (lambda net: net.fit([[1, 0, -1]]), "−1 or 1"),
        (lambda net: net.fit([[1, 0.5, 0]]), "grey"),
        (lambda net: net.fit([[1, 0]]), "2 columns"),
        (lambda net: net.fit(np.eye(3)), "span all"),
        (lambda net: net.fit([[1, 0, 1]], method="oja"), "unknown method"),
    ],
)
def test_bad_input_is_refused_with_its_cause(use, cause):
    with pytest.raises(ValueError, match=cause):
        use(pz.Hopfield(3))


def length(distances, order):
    return sum(distances[a, b] for a, b in zip(order, np.roll(order, 1), strict=True))


@pytest.mark.parametrize("cities", [3, 5, 8])
def test_the_salesman_finds_the_shortest_tour_and_reads_it_from_the_state(cities):
    net = pz.TravellingSalesman.from_coordinates(np.random.default_rng(0).random((cities, 2)))
    tour = net.solve(seed=0)
    orders = ([0, *rest] for rest in itertools.permutations(range(1, cities)))
    assert tour.length == pytest.approx(min(length(net.distances, order) for order in orders))
    assert tour.length == pytest.approx(length(net.distances, tour.cities))
    stops = tour.state.numpy().argmax(0).tolist()
    assert tour.cities == stops[stops.index(0) :] + stops[: stops.index(0)]


def test_a_tours_energy_is_its_length_less_a_constant():
    net = pz.TravellingSalesman.from_coordinates(np.random.default_rng(0).random((5, 2)))
    orders = np.array(list(itertools.permutations(range(5))))
    states = np.eye(5)[orders].transpose(0, 2, 1).reshape(-1, 25)
    lengths = [length(net.distances, order) for order in orders]
    assert np.ptp(net.machine().score(states).numpy() * net.scale + lengths) < 1e-5


def test_the_salesman_says_when_it_found_no_tour():
    net = pz.TravellingSalesman.from_coordinates(np.random.default_rng(0).random((12, 2)))
    tour = net.solve(penalty=0.01, steps=100, seed=0)
    assert (bool(tour), tour.cities, tour.length) == (False, None, np.inf)


@pytest.mark.parametrize(
    ("distances", "cause"),
    [
        (np.triu(np.ones((4, 4))), "not symmetric"),
        (np.ones((4, 2)), "from_coordinates"),
        (-np.ones((4, 4)), "negative"),
        (np.ones((2, 2)), "at least 3"),
        (np.ones((200, 200)), "limit of 128"),
    ],
)
def test_bad_distances_are_refused(distances, cause):
    with pytest.raises(ValueError, match=cause):
        pz.TravellingSalesman(distances)
