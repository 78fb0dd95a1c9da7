"""The models as scikit-learn estimators, and a replacement for its `BernoulliRBM`."""

from pgmzoo.sklearn.bernoulli_rbm import BernoulliRBM, from_sklearn
from pgmzoo.sklearn.densities import DBMDensity, DBNDensity, RBMDensity, SBNDensity
from pgmzoo.sklearn.imputer import RBMImputer
from pgmzoo.sklearn.predictors import DBNClassifier, DBNRegressor
from pgmzoo.sklearn.tables import UnknownValueWarning
from pgmzoo.sklearn.transformers import (
    AutoencoderTransformer,
    DBMTransformer,
    DBNTransformer,
    RBMTransformer,
    SBNTransformer,
)

__all__ = [
    "AutoencoderTransformer",
    "BernoulliRBM",
    "DBMDensity",
    "DBMTransformer",
    "DBNClassifier",
    "DBNDensity",
    "DBNRegressor",
    "DBNTransformer",
    "RBMDensity",
    "RBMImputer",
    "RBMTransformer",
    "SBNDensity",
    "SBNTransformer",
    "UnknownValueWarning",
    "from_sklearn",
]
