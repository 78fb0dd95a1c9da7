"""An imputer, which fills each gap from the rest of its row."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from pgmzoo.core.rows import Data, is_frame
from pgmzoo.sklearn import tables
from pgmzoo.sklearn.base import RBMEstimator


class RBMImputer(OneToOneFeatureMixin, TransformerMixin, RBMEstimator):
    """Each missing entry's expectation, or its likeliest category, under a `pgmzoo.RBM`.

    Args:
        n_components: The number of hidden units. The others are those of `ModelEstimator`.

    Example:
        >>> import pgmzoo as pz
        >>> imputer = pz.sklearn.RBMImputer(2, method="exact", epochs=500, random_state=0)
        >>> imputer.fit([[0, 0, 0], [1, 1, 1]]).transform([[1, float("nan"), 1]]).round().tolist()
        [[1.0, 1.0, 1.0]]
    """

    def fit(self, X: Data, y: Data = None) -> Self:
        """Fit a new model to `X`, shape (n_samples, n_features), gaps and all. `y` is ignored."""
        self.model_ = self._fitted_model(self._training_table(X))
        return self

    def transform(self, X: Data) -> Any:
        """`X` with its gaps filled, and every other entry as it was.

        It is an array, but a frame with text or categories stays a frame.
        """
        table = self._table(X)
        filled = self._answer(self.model_.impute, table)[0]
        if tables.is_numeric(table) and tables.is_numeric(filled):
            given = _floats(table)
            return np.where(np.isnan(given), tables.to_array(filled).astype(given.dtype), given)
        frame = tables.to_frame(table)
        for place in np.flatnonzero(frame.isna().any()):
            guesses = np.asarray(filled, object)[:, place]
            frame.isetitem(place, _completed(frame.iloc[:, place], guesses))
        return frame.set_axis(X.columns, axis=1) if is_frame(X) else frame.to_numpy(object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _floats(table: Data) -> Any:
    if is_frame(table):
        return table.to_numpy(np.float64, na_value=np.nan)
    array = table.toarray() if sparse.issparse(table) else table
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


def _completed(column: Any, guesses: Any) -> Any:
    whole = column.astype(object).where(column.notna(), guesses).infer_objects()
    if column.dtype != "category":
        return whole
    return whole.astype(column.dtype if whole.isin(column.cat.categories).all() else "category")
