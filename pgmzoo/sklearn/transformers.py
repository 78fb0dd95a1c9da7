"""Transformers, whose features are a model's top layer."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from pgmzoo.core.rows import Data
from pgmzoo.models.autoencoder import DeepAutoencoder
from pgmzoo.models.dbm import DBM
from pgmzoo.models.dbn import DBN
from pgmzoo.models.sbn import SBN
from pgmzoo.sklearn import tables
from pgmzoo.sklearn.base import ModelEstimator, RBMEstimator, StackEstimator, in_data_precision


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ModelEstimator):
    def fit(self, X: Data, y: Data = None) -> Self:
        """Fit a new model to `X`, shape (n_samples, n_features). `y` is ignored."""
        self.model_ = in_data_precision(self._fitted_model(self._training_table(X)))
        return self

    def transform(self, X: Data) -> Any:
        """The top layer's means, or an autoencoder's code, shape (n_samples, units)."""
        table = self._table(X)
        return tables.to_array(self._answer(self.model_.transform, table)[0])

    @property
    def _n_features_out(self) -> int:
        return self.model_.sizes[-1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class RBMTransformer(_Transformer, RBMEstimator):
    """The hidden means of a `pgmzoo.RBM`, for columns of any kind, with or without gaps.

    Args:
        n_components: The number of hidden units. The others are those of `ModelEstimator`.

    Example:
        >>> import pgmzoo as pz
        >>> rows = [[0.2, "a"], [1.7, "b"], [0.4, "a"]]
        >>> pz.sklearn.RBMTransformer(4, epochs=5).fit_transform(rows).shape
        (3, 4)
    """


class DBNTransformer(_Transformer, StackEstimator):
    """The top layer's means under the guide of a `pgmzoo.DBN`.

    Args:
        hidden_layer_sizes: From the lowest layer up. The others are those of `ModelEstimator`.
    """

    _family = DBN


class DBMTransformer(_Transformer, StackEstimator):
    """The top layer's mean field in a `pgmzoo.DBM`. The arguments are `DBNTransformer`'s."""

    _family = DBM


class SBNTransformer(_Transformer, StackEstimator):
    """The top layer's means under a `pgmzoo.SBN`'s guide. The arguments are `DBNTransformer`'s."""

    _family = SBN


@dataclass(repr=False, eq=False)
class AutoencoderTransformer(_Transformer, StackEstimator):
    """The linear code of a `pgmzoo.DeepAutoencoder`, for numbers without gaps.

    Args:
        hidden_layer_sizes: The encoder's layers, of which the last is the code.
        visible: "auto" is "bernoulli" for a table of 0 and 1, and otherwise "gaussian". The others
            are those of `ModelEstimator`, but `method` must be None.
    """

    hidden_layer_sizes: Any = (64, 2)
    _family = DeepAutoencoder

    def inverse_transform(self, X: Data) -> Any:
        """The rows that the codes `X` stand for, shape (n_samples, n_features)."""
        check_is_fitted(self)
        return tables.to_array(self.model_.inverse_transform(np.asarray(X)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = False
        return tags

    def _auto_kinds(self, table: Data) -> Any:
        return "gaussian"

    def _table(self, X: Data, reset: bool = False) -> Data:
        if self.method is not None:
            raise ValueError(
                f"an autoencoder has one way of learning, so no method {self.method!r}"
            )
        if tables.has_gaps(table := super()._table(X, reset)):
            raise ValueError("X has NaN, which an autoencoder cannot read; impute it first")
        return table
