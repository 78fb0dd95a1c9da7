"""A classifier and a regressor: a deep belief net, pretrained and then fine-tuned."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from pgmzoo.core.rows import Data
from pgmzoo.models.dbn import DBN
from pgmzoo.sklearn import tables
from pgmzoo.sklearn.base import StackEstimator, in_data_precision


@dataclass(repr=False, eq=False)
class _Predictor(StackEstimator):
    _: KW_ONLY
    method: str | None = "pcd"  # Backpropagation takes the place of generative fine-tuning.
    tuning_epochs: float | None = None
    tuning_rate: float | None = None
    dropout: float | None = None
    _family = DBN

    def _targets(self, y: Data, table: Data, dtype: Any) -> Any:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        targets = check_array(y, ensure_2d=False, dtype=dtype, input_name="y")
        check_consistent_length(table, targets)
        return targets

    def _tuned_model(self, table: Data, targets: Any, task: str) -> Any:
        model = self._fitted_model(table)
        self._usual = tables.usual_values(table, self._levels)
        model.fine_tune(
            tables.fill_gaps(table, self._usual),
            targets,
            task,
            epochs=self.tuning_epochs,
            learning_rate=self.tuning_rate,
            dropout=self.dropout,
            early_stopping=self.early_stopping,
            seed=self._seed,
        )
        return in_data_precision(model)

    def _prediction(self, method: str, X: Data) -> Any:
        table = self._table(X)
        call = getattr(self.model_, method)
        return self._answer(lambda rows: call(tables.fill_gaps(rows, self._usual)), table)[0]


class DBNClassifier(ClassifierMixin, _Predictor):
    """A `pgmzoo.DBN` that learns the rows, and then their classes by backpropagation.

    The classifier reads a missing entry as its column's mean or commonest level.

    Args:
        hidden_layer_sizes: From the lowest layer up.
        tuning_epochs, tuning_rate, dropout: `epochs`, `learning_rate` and `dropout` of `fine_tune`.
            The others are those of `ModelEstimator`, and apply to the pretraining.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.

    Example:
        >>> import pgmzoo as pz
        >>> rows, labels = [[0, 0, 0], [1, 1, 1]], ["dark", "light"]
        >>> net = pz.sklearn.DBNClassifier((4, 4), epochs=20, tuning_epochs=100, random_state=0)
        >>> net.fit(rows, labels).predict([[1, 1, 1]]).tolist()
        ['light']
    """

    def fit(self, X: Data, y: Data) -> Self:
        """Fit a new net to `X`, shape (n_samples, n_features), and `y`, shape (n_samples,)."""
        table = self._training_table(X)
        labels = column_or_1d(self._targets(y, table, None), warn=True)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("y has one class, and a classifier needs at least two")
        self.model_, self.classes_ = self._tuned_model(table, codes, "classification"), classes
        return self

    def predict_proba(self, X: Data) -> Any:
        """The probability of each of `classes_`, shape (n_samples, n_classes)."""
        return tables.to_array(self._prediction("predict_proba", X))

    def predict(self, X: Data) -> Any:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


class DBNRegressor(RegressorMixin, _Predictor):
    """As `DBNClassifier`, for one or several numbers in each row."""

    def fit(self, X: Data, y: Data) -> Self:
        """Fit a new net to `X` and to `y`, shape (n_samples,) or (n_samples, n_outputs)."""
        table = self._training_table(X)
        self.model_ = self._tuned_model(table, self._targets(y, table, np.float64), "regression")
        return self

    def predict(self, X: Data) -> Any:
        """Numbers in the shape of `y`."""
        return np.asarray(self._prediction("predict", X)).copy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
