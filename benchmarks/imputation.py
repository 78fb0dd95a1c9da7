"""Log-loss and seconds, fit included, with a fifth of the training and test entries hidden."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, SimpleImputer
from threadpoolctl import threadpool_limits

import pgmzoo as pz
from benchmarks.common import header, row, splits, timed, warm_up

# The peer's rounds. One round of tmovie takes minutes, so it gets fewer than its default 10.
SETS = {"twenty/plants": 10, "uci_binary/mushrooms": 10, "twenty/tmovie": 1}
MARGINS = [0.001, 0.003, 0.01, 0.03]  # A regression's guesses must be kept inside (0, 1).


def log_loss(guesses: Any, truth: Any, margin: float) -> float:
    shares = np.clip(guesses, margin, 1 - margin)
    return float(-np.log(np.where(truth > 0, shares, 1 - shares)).mean())


def ours(train: Any, test: Any, **options: Any) -> Any:
    return pz.RBM(train.shape[1], 100).fit(train, seed=0, **options).impute(test).numpy()


def theirs(imputer: Any, train: Any, test: Any) -> Any:
    # Its many small regressions are several times quicker on one thread.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        return imputer.fit(train).transform(test)


def compare(name: str, rounds: int) -> None:
    rng, (train, _, truth) = np.random.default_rng(0), (part.numpy() for part in splits(name))
    train, test = (np.where(rng.random(p.shape) < 0.2, np.nan, p) for p in (train, truth))
    entrants: dict[str, Callable[[Any, Any], Any]] = {
        "column means": partial(theirs, SimpleImputer()),
        f"IterativeImputer, max_iter={rounds}": partial(theirs, IterativeImputer(max_iter=rounds)),
        "RBM-100": ours,
        "RBM-100, 3,000 updates, k=2": partial(ours, epochs=3000 * 200 / len(train), k=2),
    }
    for label, entrant in entrants.items():
        filled, seconds = timed(partial(entrant, train, test))
        hidden = filled[np.isnan(test)], truth[np.isnan(test)]
        # The peers get the margin that suits them best on these very entries.
        margins = [1e-7] if label.startswith("RBM") else MARGINS
        loss = min(log_loss(*hidden, margin) for margin in margins)
        row(name.split("/")[1], label, f"{loss:.4f}", f"{seconds:.1f}")


def main() -> None:
    warm_up()
    header("Data", "Method", "Log-loss", "Seconds")
    for name, rounds in SETS.items():
        compare(name, rounds)
