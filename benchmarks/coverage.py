"""How often the default AIS interval holds the exact log Z, over 100 enumerable RBMs."""

from collections.abc import Iterator

import numpy as np

import pgmzoo as pz
from benchmarks.common import header, row, splits

SETS = ["uci_binary/" + name for name in ("adult", "connect4", "dna", "mushrooms", "nips")]
SETS += ["twenty/" + name for name in ("plants", "tmovie")]
RECIPES = [("pcd", 10), ("pcd", 1), ("cd", 1), ("cd", 10), ("pt", 1)]


def trained(rng: np.random.Generator) -> Iterator[pz.RBM]:
    """With no weight decay or early stopping to keep them tame."""
    for name in SETS:
        rows = splits(name)[0]
        for method, k in RECIPES:
            epochs = (300 if method == "pt" else 3000) * 100 / len(rows)
            yield pz.RBM(rows.shape[1], int(rng.integers(14, 23))).fit(
                rows, valid=False, method=method, k=k, batch_size=100, epochs=epochs,
                weight_decay=0, seed=int(rng.integers(2**31)),
            )  # fmt: skip


def separate_modes(rng: np.random.Generator) -> Iterator[pz.RBM]:
    """Two to six patterns, each held by a group of hidden units, with comparable weights."""
    for _ in range(35):
        modes, group, visible = rng.integers(2, 7), rng.integers(2, 4), rng.integers(60, 400)
        signs = rng.choice([-1.0, 1.0], (visible, modes))
        weight = np.repeat(signs * rng.uniform(0.4, 1.5, modes), group, axis=1)
        weight += 0.05 * rng.normal(size=weight.shape)
        bias = rng.normal(size=visible) * rng.uniform(0, 1)
        alone = np.repeat(np.eye(modes), group, axis=1)
        gains = np.logaddexp(0, bias + alone @ weight.T).sum(1) - np.logaddexp(0, bias).sum()
        yield pz.RBM.from_arrays(
            weight, bias, np.repeat((rng.normal(size=modes) - gains) / group, group)
        )


def random_weights(rng: np.random.Generator) -> Iterator[pz.RBM]:
    for _ in range(30):
        visible, hidden = rng.integers(20, 500), rng.integers(10, 23)
        weight = rng.normal(size=(visible, hidden)) * np.exp(rng.uniform(-2.5, 1))
        centred = rng.integers(2)  # Centred ones are spin glasses, with many rival modes.
        biases = [
            rng.normal(size=n) - centred * weight.sum(axis) / 2
            for axis, n in [(1, visible), (0, hidden)]
        ]
        yield pz.RBM.from_arrays(weight, *biases)


def summarise(name: str, results: list[tuple[float, pz.Estimate]]) -> None:
    truth, value, low, high = np.array([(t, e.value, *e.interval) for t, e in results]).T
    held = ((low <= truth) & (truth <= high)).sum()
    width, error = high - low, np.abs(value - truth)
    row(name, len(truth), held, *(f"{x:.3f}" for x in (np.median(width), width.max(), error.max())))


def main(seed: int = 1) -> None:
    header("Models", "Count", "Held", "Median width", "Widest", "Largest error")
    rng, everything = np.random.default_rng(seed), []
    for family in (trained, separate_modes, random_weights):
        results = [
            (rbm.log_partition("exact").value, rbm.log_partition("ais", seed=index))
            for index, rbm in enumerate(family(rng))
        ]
        summarise(family.__name__.replace("_", " "), results)
        everything += results
    summarise("all", everything)
