"""Bare fits of real-valued tables: log-likelihood of every fifth row, against single Gaussians."""

from functools import partial

import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits, make_moons
from sklearn.mixture import GaussianMixture

import pgmzoo as pz
from benchmarks.common import header, row, timed


def main() -> None:
    tables = {
        "digits, dithered": load_digits().data + np.random.default_rng(1).random((1797, 64)),
        "breast cancer": load_breast_cancer().data,
        "two moons": make_moons(2000, noise=0.05, random_state=1)[0],
    }
    header("Data", "Diagonal", "Full", "RBM-64", "RBM-16, Gaussian hidden units", "SBN-12")
    for name, rows in tables.items():
        train, test, width = np.delete(rows, np.s_[::5], 0), rows[::5], rows.shape[1]
        plain = [GaussianMixture(covariance_type=kind, reg_covar=1e-9) for kind in ("diag", "full")]
        cells = [f"{gaussian.fit(train).score(test):.2f}" for gaussian in plain]
        rbms = pz.RBM(width, 64, "gaussian"), pz.RBM(width, 16, "gaussian", "gaussian")
        for model in *rbms, pz.SBN([width, 12], "gaussian"):
            _, seconds = timed(partial(model.fit, train, seed=0))
            cells.append(f"{model.log_likelihood(test, seed=0):.2f} ({seconds:.0f} s)")
        row(name, *cells)
