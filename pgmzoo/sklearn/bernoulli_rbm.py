"""A replacement for `sklearn.neural_network.BernoulliRBM`, and the way from one to an `RBM`."""

import math
import time
import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import assert_all_finite, check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from pgmzoo.core.checks import check_count, check_number
from pgmzoo.core.count_columns import SparseRows
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.rows import Data, as_tensor
from pgmzoo.inference.batches import Batches, Sample
from pgmzoo.models.layered import MOST_WEIGHTS
from pgmzoo.models.rbm import RBM
from pgmzoo.sklearn import conditionals
from pgmzoo.sklearn.conditionals import next_key
from pgmzoo.sklearn.resident import Arrays, ResidentRBM

_FLOATS = (np.float64, np.float32)
_ROUNDING = 1e-6  # How far a scaler may overshoot 0 or 1.
_BLOCK = 2**20  # Entries in the batches of one call of the kernel.


@dataclass(repr=False, eq=False)
class BernoulliRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A binary RBM that learns by PCD-1, with the interface of scikit-learn's.

    Args:
        n_components: The number of hidden units.
        learning_rate: The constant step.
        batch_size: Rows per update, and the number of persistent chains.
        n_iter: Passes over the data.
        verbose: Whether to print the pseudo-likelihood after each pass.
        random_state: An int, a `RandomState` or None.

    Attributes:
        components_: The weights, shape (n_components, n_features).
        intercept_hidden_, intercept_visible_: The biases.
        h_samples_: The chains' hidden states, shape (batch_size, n_components).
        n_features_in_, feature_names_in_: As everywhere in scikit-learn.

    Example:
        >>> from pgmzoo.sklearn import BernoulliRBM
        >>> BernoulliRBM(n_components=2).fit([[0, 0, 1], [1, 1, 0]]).components_.shape
        (2, 3)
    """

    n_components: int = 256
    _: KW_ONLY
    learning_rate: float = 0.1
    batch_size: int = 10
    n_iter: int = 10
    verbose: int = 0
    random_state: Any = None

    def fit(self, X: Data, y: Data = None) -> Self:
        """Learn anew from `X`, shape (n_samples, n_features), whose values run from 0 to 1."""
        self._check_parameters()
        X, stream = self._read(X, reset=True, strict=True), check_random_state(self.random_state)
        self._begin(X, stream)
        batches = Batches(
            _sample(X), self.batch_size, torch.zeros(()), make_generator(next_key(stream))
        )
        machine = ResidentRBM(self._arrays(), batches.size)
        updates, block = math.ceil(batches.per_epoch), max(1, _BLOCK // (batches.size * X.shape[1]))
        for number in range(1, self.n_iter + 1):
            began = time.monotonic()
            for done in range(0, updates, block):
                bits = batches.take(min(block, updates - done)).flatten(0, 1).numpy()
                machine.learn(bits, self.learning_rate, next_key(stream))
            if self.verbose:
                self._keep(machine)
                self._report(number, X, began)
        self._keep(machine)
        return self

    def partial_fit(self, X: Data, y: Data = None) -> Self:
        """Make one update from all of `X`, going on from the present weights and chains."""
        self._check_parameters()
        first = not hasattr(self, "components_")
        X = self._read(X, reset=first, strict=True)
        stream, rows = self._stream(), X.toarray() if sparse.issparse(X) else X
        if first:
            self._begin(X, stream)
        arrays, machine = self._arrays(), vars(self).get("_machine")
        if machine is None or not machine.holds(arrays, len(rows)):
            machine = self._machine = ResidentRBM(arrays, len(rows))
        bits = (stream.random_sample(rows.shape) < rows).astype(np.float32)
        machine.learn(bits, self.learning_rate, next_key(stream))
        self._keep(machine)
        return self

    def transform(self, X: Data) -> Any:
        """P(h = 1 | row), shape (n_samples, n_components)."""
        return conditionals.means(self._read(X), self.components_.T, self.intercept_hidden_)

    def gibbs(self, v: Data) -> Any:
        """The rows `v` after one Gibbs step, as booleans. Each call draws anew."""
        if not sparse.issparse(v) and np.ndim(v) == 1:
            return self.gibbs(np.asarray(v)[None])[0]
        rows, stream = self._read(v, names=False), self._stream()
        hidden = conditionals.draws(rows, self.components_.T, self.intercept_hidden_, stream)
        visible = conditionals.draws(hidden, self.components_, self.intercept_visible_, stream)
        return visible.astype(bool, copy=False)

    def score_samples(self, X: Data) -> Any:
        """Each row's pseudo-likelihood, estimated from one column chosen at random.

        It is not a likelihood: `from_sklearn(self).log_likelihood(X)` is.
        """
        return self._pseudo_likelihoods(self._read(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __getstate__(self) -> dict[str, Any]:
        # The kernel's layout is made anew from the attributes.
        return {name: item for name, item in super().__getstate__().items() if name != "_machine"}

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _pseudo_likelihoods(self, X: Data) -> Any:
        count, width = X.shape
        columns = check_random_state(self.random_state).randint(0, width, count)
        logs = conditionals.log_conditionals(
            X, columns, self.components_.T, self.intercept_visible_, self.intercept_hidden_
        )
        return width * logs.astype(np.result_type(X.dtype, self.components_.dtype))

    def _check_parameters(self) -> None:
        check_count("n_components", self.n_components)
        check_count("batch_size", self.batch_size)
        check_count("n_iter", self.n_iter, 0)
        check_number("learning_rate", self.learning_rate)

    def _read(self, X: Data, reset: bool = False, strict: bool = False, names: bool = True) -> Data:
        """Checked rows. Past 0..1 they only warn unless `strict`, as a test fold may overshoot."""
        if not reset and not hasattr(self, "components_"):
            check_is_fitted(self, "components_")
        options = {"accept_sparse": "csr", "dtype": _FLOATS, "ensure_all_finite": False}
        named = names and hasattr(self, "feature_names_in_")
        # scikit-learn's validation takes longer than a small batch's update.
        plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"
        if plain and not (reset or named):
            X = X if X.dtype in _FLOATS else X.astype(np.float64)
        else:
            X = (
                validate_data(self, X, reset=reset, **options)
                if names
                else check_array(X, **options)
            )
        if not reset and X.shape[1] != (width := self.components_.shape[1]):
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {width} "
                "features as input"
            )
        _check_range(X.data if sparse.issparse(X) else X, strict)
        return X

    def _stream(self) -> Any:
        if not hasattr(self, "random_state_"):
            self.random_state_ = check_random_state(self.random_state)
        return self.random_state_

    def _begin(self, X: Data, stream: Any) -> None:
        shape = self.n_components, X.shape[1]
        check_count("the number of weights", shape[0] * shape[1], most=MOST_WEIGHTS)
        self.components_ = np.asarray(stream.normal(0, 0.01, shape), X.dtype, order="F")
        self.intercept_hidden_, self.intercept_visible_ = (np.zeros(n, X.dtype) for n in shape)
        self.h_samples_ = np.zeros((self.batch_size, self.n_components), X.dtype)

    def _arrays(self) -> Arrays:
        """From the attributes, which users may set or change, as they may in scikit-learn."""
        if not hasattr(self, "h_samples_"):
            self.h_samples_ = np.zeros((self.batch_size, len(self.components_)))
        weight = self.components_.T
        return Arrays(weight, self.intercept_visible_, self.intercept_hidden_, self.h_samples_)

    def _keep(self, machine: ResidentRBM) -> None:
        arrays = machine.arrays(self.components_.dtype)
        self.components_, self.h_samples_ = arrays.weight.T, arrays.chains
        self.intercept_visible_, self.intercept_hidden_ = arrays.visible_bias, arrays.hidden_bias

    def _report(self, number: int, X: Data, began: float) -> None:
        seconds, score = time.monotonic() - began, self._pseudo_likelihoods(X).mean()
        print(
            f"[{type(self).__name__}] Iteration {number}, pseudo-likelihood = {score:.2f}, "
            f"time = {seconds:.2f}s"
        )


def from_sklearn(rbm: Any) -> RBM:
    """An `RBM` with copies of a fitted `BernoulliRBM`'s parameters, scikit-learn's or this one's.

    Example:
        >>> import pgmzoo as pz
        >>> from sklearn.neural_network import BernoulliRBM
        >>> rows = [[0, 0, 1], [1, 1, 0]]
        >>> pz.sklearn.from_sklearn(BernoulliRBM(2).fit(rows)).log_likelihood(rows).kind
        'exact'
    """
    if not hasattr(rbm, "intercept_visible_"):
        raise ValueError(f"rbm must be a fitted BernoulliRBM, which {rbm!r} is not")
    model = RBM.from_arrays(rbm.components_.T, rbm.intercept_visible_, rbm.intercept_hidden_)
    if hasattr(rbm, "feature_names_in_"):
        model.columns = replace(model.columns, names=rbm.feature_names_in_.tolist())
    return model


def _check_range(values: Any, strict: bool) -> None:
    low, high = (values.min(), values.max()) if values.size else (0, 0)
    if low >= -_ROUNDING and high <= 1 + _ROUNDING:
        return
    assert_all_finite(values, input_name="X")
    message = "Negative values in data: " * bool(low < -_ROUNDING) + (
        f"binary units take values from 0 to 1, but X runs from {low:g} to {high:g}; rescale it, "
        "or use RBMTransformer, which takes any numbers"
    )
    if strict:
        raise ValueError(message)
    warnings.warn(message, stacklevel=4)


def _sample(X: Data) -> Sample:
    """Sparse rows become dense only a batch at a time."""
    rows: Any = SparseRows(X.astype(np.float32)) if sparse.issparse(X) else as_tensor(X, "X")
    return Sample.of(rows)
