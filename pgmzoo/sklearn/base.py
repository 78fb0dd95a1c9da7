"""What the estimators share: their parameters, their input, and the fit of the model inside."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from pgmzoo.core.checks import check_choice
from pgmzoo.core.rows import Data, is_frame
from pgmzoo.models.rbm import RBM
from pgmzoo.sklearn import tables

_FIT_OPTIONS = ["epochs", "batch_size", "learning_rate", "weight_decay", "early_stopping"]


def seed_from(random_state: Any) -> int:
    """A whole number is the seed itself, so that an estimator repeats the model's own call."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


# As a dataclass it has the constructor that scikit-learn asks for: one that only stores.
@dataclass(repr=False, eq=False)
class ModelEstimator(BaseEstimator):
    """An estimator around one of the package's models.

    Args:
        visible: The columns' kind, as for `pgmzoo.RBM`.
        method: The model's way of learning; None is its default.
        epochs, batch_size, learning_rate, weight_decay, early_stopping: As in the model's `fit`.
        fit_options: Any other options of that `fit`, such as `{"k": 5, "time_limit": 60}`.
        handle_unknown: For a value that a discrete column lacked in training: "warn", "ignore" or
            "error". Unless it is refused, a number is read as the nearest known one, and anything
            else as missing.
        random_state: An int, a `RandomState` or None.

    Attributes:
        model_: The fitted model, with all of its own methods.
        n_features_in_, feature_names_in_: As everywhere in scikit-learn.
    """

    _: KW_ONLY
    visible: Any = "auto"
    method: str | None = None
    epochs: float | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    early_stopping: bool = True
    fit_options: dict[str, Any] | None = None
    handle_unknown: str = "warn"
    random_state: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _new_model(self, columns: int, visible: Any) -> Any:
        raise NotImplementedError

    def _auto_kinds(self, table: Data) -> Any:
        """What "auto" stands for in a table that is not binary."""
        return "auto"

    def _training_table(self, X: Data) -> Data:
        """Forget any earlier fit, and read the rows for a new one."""
        check_choice("handle_unknown", self.handle_unknown, ["warn", "ignore", "error"])
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        return tables.without_empty_columns(self._table(X, reset=True))

    def _fitted_model(self, table: Data, **more: Any) -> Any:
        visible = self.visible
        if auto := isinstance(visible, str) and visible == "auto":
            visible = "bernoulli" if tables.is_binary(table) else self._auto_kinds(table)
        self._seed, width = seed_from(self.random_state), table.shape[1]
        options = {name: getattr(self, name) for name in _FIT_OPTIONS}
        options |= {} if self.method is None else {"method": self.method}
        options |= {"seed": self._seed} | (self.fit_options or {}) | more
        model = self._new_model(width, visible).fit(table, **options)
        asked = ["auto"] * width if auto else _each(visible, width)
        self._levels = _discrete_levels(model, asked)
        return model

    def _table(self, X: Data, reset: bool = False) -> Data:
        if not reset:
            check_is_fitted(self)
            if self._is_as_in_fit(X):
                return X
        if is_frame(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            # Only strings are names to scikit-learn; other columns count by their places.
            return X.set_axis(getattr(self, "feature_names_in_", range(X.shape[1])), axis=1)
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
            X = np.array(X, object)  # NumPy would turn the numbers beside a text into text.
        array = validate_data(
            self, X, reset=reset, accept_sparse="csr", dtype=None, ensure_all_finite=False
        )
        return tables.from_objects(array) if array.dtype.kind in "OU" else array

    def _is_as_in_fit(self, X: Data) -> bool:
        """Whether `validate_data`, which outlasts a small model's call, has nothing to do."""
        if type(X) is not np.ndarray or hasattr(self, "feature_names_in_"):
            return False
        return X.dtype.kind in "biuf" and X.shape[1:] == (self.n_features_in_,) and len(X) > 0

    def _answer(
        self, call: Callable[[Data], Any], table: Data, nearest: bool = True
    ) -> tuple[Any, dict[int, Any]]:
        """What `call` gives for the table's known values, and where it had others."""
        if self.model_.columns.encodes:
            with suppress(ValueError):  # Such a model refuses unknown values, and so finds them.
                return call(table), {}
        elif isinstance(table, np.ndarray):
            table = table.astype(np.float32, copy=False)  # As the model would; quicker to check.
        known, unknown = self._known(table, nearest)
        return call(known), unknown

    def _known(self, table: Data, nearest: bool) -> tuple[Data, dict[int, Any]]:
        if not (unknown := tables.find_unknown(table, self._levels)):
            return table, unknown
        place, rows = next(iter(unknown.items()))
        column = tables.to_frame(table).iloc[rows, place]
        found = (
            f"column {self.model_.columns.labels[place]!r} has {column.tolist()[0]!r}, which it "
            "lacked in training"
        )
        if self.handle_unknown == "error":
            raise ValueError(f'{found}; handle_unknown="ignore" accepts such values')
        if self.handle_unknown == "warn":
            advice = 'declare it in a pandas categorical, or set handle_unknown="ignore"'
            warnings.warn(f"{found}; {advice}", tables.UnknownValueWarning, stacklevel=2)
        return tables.replace_unknown(table, self._levels, unknown, nearest), unknown


@dataclass(repr=False, eq=False)
class RBMEstimator(ModelEstimator):
    """Around an RBM with `n_components` hidden units."""

    n_components: int = 64

    def _new_model(self, columns: int, visible: Any) -> Any:
        return RBM(columns, self.n_components, visible)


@dataclass(repr=False, eq=False)
class StackEstimator(ModelEstimator):
    """Around a deep model whose layers above the data have `hidden_layer_sizes`."""

    hidden_layer_sizes: Sequence[int] | int = (64, 32)
    _family: ClassVar[Any]

    def _new_model(self, columns: int, visible: Any) -> Any:
        return self._family([columns, *np.ravel(self.hidden_layer_sizes).tolist()], visible)


def in_data_precision(model: Any) -> Any:
    """A fitted model in float64 if it read real numbers of that type.

    In float32, the last digit of a row's result depends on the row's place among the others.
    """
    return model.double() if model.columns.encodes and not model.columns.single else model


def _each(visible: Any, width: int) -> Sequence[str]:
    return [visible] * width if isinstance(visible, str) else visible


def _discrete_levels(model: Any, asked: Sequence[str]) -> tables.Levels:
    """A column that the user declared binary is left out: other values there are a mistake."""
    categories, levels = iter(model.columns.learned().get("levels") or ()), {}
    for place, kind in enumerate(_each(model.visible, len(asked))):
        if kind == "categorical":
            levels[place] = next(categories)
        elif kind == "bernoulli" and asked[place] == "auto":
            levels[place] = tables.BITS
    return levels
