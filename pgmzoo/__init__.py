"""Boltzmann machines and belief nets, with likelihoods that can be trusted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pgmzoo import datasets, diagnostics, geometry, inference, plots, sklearn
    from pgmzoo.core.checks import DivergenceWarning, MixingWarning
    from pgmzoo.core.estimate import Estimate
    from pgmzoo.core.posterior import Posterior
    from pgmzoo.core.team import alone
    from pgmzoo.evaluation.comparison import compare
    from pgmzoo.evaluation.retrieval import nearest, precision_recall
    from pgmzoo.io.data import read_data
    from pgmzoo.io.models import load
    from pgmzoo.models.autoencoder import DeepAutoencoder
    from pgmzoo.models.bayes_net import BayesNet
    from pgmzoo.models.boltzmann import BoltzmannMachine
    from pgmzoo.models.checkpoints import Checkpoint
    from pgmzoo.models.dbm import DBM
    from pgmzoo.models.dbn import DBN
    from pgmzoo.models.hopfield import Hopfield
    from pgmzoo.models.rbm import RBM
    from pgmzoo.models.salesman import Tour, TravellingSalesman
    from pgmzoo.models.sbn import SBN

__all__ = [
    "DBM",
    "DBN",
    "RBM",
    "SBN",
    "BayesNet",
    "BoltzmannMachine",
    "Checkpoint",
    "DeepAutoencoder",
    "DivergenceWarning",
    "Estimate",
    "Hopfield",
    "MixingWarning",
    "Posterior",
    "Tour",
    "TravellingSalesman",
    "alone",
    "compare",
    "datasets",
    "diagnostics",
    "geometry",
    "inference",
    "load",
    "nearest",
    "plots",
    "precision_recall",
    "read_data",
    "sklearn",
]

# Names are imported on first use, so that `pgmzoo --help` need not wait for torch.
_HOMES = {
    "RBM": "models.rbm",
    "SBN": "models.sbn",
    "DBN": "models.dbn",
    "DBM": "models.dbm",
    "BoltzmannMachine": "models.boltzmann",
    "Hopfield": "models.hopfield",
    "TravellingSalesman": "models.salesman",
    "DeepAutoencoder": "models.autoencoder",
    "nearest": "evaluation.retrieval",
    "precision_recall": "evaluation.retrieval",
    "Tour": "models.salesman",
    "compare": "evaluation.comparison",
    "BayesNet": "models.bayes_net",
    "Posterior": "core.posterior",
    "DivergenceWarning": "core.checks",
    "Checkpoint": "models.checkpoints",
    "alone": "core.team",
    "Estimate": "core.estimate",
    "MixingWarning": "core.checks",
    "load": "io.models",
    "read_data": "io.data",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"pgmzoo.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"pgmzoo.{name}")
    raise AttributeError(f"module 'pgmzoo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
