"""Density estimators, whose scores are normalised log-likelihoods."""

import math
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from pgmzoo.core.estimate import Estimate
from pgmzoo.core.rows import Data, is_frame, read_weights
from pgmzoo.inference import clamped, directed_exact
from pgmzoo.models.dbm import DBM
from pgmzoo.models.dbn import DBN
from pgmzoo.models.sbn import SBN
from pgmzoo.sklearn import tables
from pgmzoo.sklearn.base import ModelEstimator, RBMEstimator, StackEstimator, seed_from

# A column that is categorical in one fold and real in the next has a probability there and a
# density here. With this many whole numbers it is wide enough for the two to be nearly the same.
_MOST_COUNTS = 32
_ROW_WORK = 2**20  # States × units, up to which a machine's row is enumerated.
_ROW_SWEEPS = 2**16  # The budget of a row that is annealed.
_PARTICLES = 1000


class _Density(DensityMixin, ModelEstimator):
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Fit a new model to `X`, shape (n_samples, n_features). `y` is ignored.

        `sample_weight`, shape (n_samples,), says how much each row counts.
        """
        if isinstance(self.visible, str) and self.visible == "multinomial":
            raise ValueError("word counts have no one density; see the model's own perplexity")
        table = self._training_table(X)
        weights = None if sample_weight is None else _checked(sample_weight, table.shape[0])
        self.model_ = self._fitted_model(table, weights=weights)
        self._log_unseen = -math.log(table.shape[0] + 2)  # Laplace's rule of succession.
        return self

    def score_samples(self, X: Data) -> Any:
        """log p(row) in nats, shape (n_samples,), with missing entries summed out.

        A row's score is the same on every call, whatever rows are beside it. A value that its
        column lacked in n training rows is summed out too, and costs log(n + 2).
        """
        scores, unknown = self._answer(self._known_scores, self._table(X), nearest=False)
        return scores + self._log_unseen * sum(unknown.values())

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """The mean of `score_samples`."""
        scores = self.score_samples(X)
        weights = None if sample_weight is None else _checked(sample_weight, len(scores))
        return float(np.average(scores, weights=weights))

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Rows from the model: a frame if it has names or text, and otherwise an array.

        Without `random_state`, the estimator's own is used.
        """
        check_is_fitted(self)
        seed = seed_from(self.random_state if random_state is None else random_state)
        rows = self.model_.sample(n_samples, seed=seed)
        plain = tables.is_numeric(rows) and not hasattr(self, "feature_names_in_")
        return tables.to_array(rows) if plain else rows

    def _auto_kinds(self, table: Data) -> Any:
        return tables.counts_as_categories(table, _MOST_COUNTS)

    def _known_scores(self, table: Data) -> Any:
        scores, alone = np.empty(table.shape[0]), self._needs_draws(table)
        if not alone.all():
            scores[~alone] = self._exact_scores(_take(table, ~alone) if alone.any() else table)
        if alone.any():
            scores[alone] = self._sampled_scores(_take(table, alone))
        return scores

    def _needs_draws(self, table: Data) -> Any:
        """A mask of the rows that are too dear to enumerate, each judged by itself."""
        raise NotImplementedError

    def _scores(self, rows: Data, method: str, seed: int | None = None) -> Any:
        raise NotImplementedError

    def _exact_scores(self, table: Data) -> Any:
        size = clamped.LIMIT // _ROW_WORK
        parts = (_take(table, slice(n, n + size)) for n in range(0, table.shape[0], size))
        return np.concatenate([self._scores(part, "exact") for part in parts])

    def _sampled_scores(self, table: Data) -> Any:
        """Each distinct row is scored alone, from a random stream that its own values seed."""
        units = self.model_.columns.read(table, missing=True).nan_to_num(math.inf) + 0.0
        rows, scores = [row.tobytes() for row in units.numpy()], {}
        for n, row in enumerate(rows):
            if row not in scores:
                seed = self._seed + zlib.crc32(row)
                scores[row] = self._scores(_take(table, slice(n, n + 1)), "auto", seed)
        return np.concatenate([scores[row] for row in rows])


class _NormalisedDensity(_Density):
    @cached_property
    def log_partition_(self) -> Estimate:
        """log Z with its interval, found at the first need and then kept."""
        check_is_fitted(self)
        return self.model_.log_partition(seed=self._seed)


class _MachineDensity(_NormalisedDensity):
    def _needs_draws(self, table: Data) -> Any:
        whole, partial = self._dear_
        return np.full(table.shape[0], whole) if whole or not partial else tables.gappy_rows(table)

    @cached_property
    def _dear_(self) -> tuple[bool, bool]:
        """For complete rows, and for rows with gaps. The last underscore has `fit` forget it."""
        return self._is_dear(0.0), self._is_dear(math.nan)

    def _is_dear(self, entry: float) -> bool:
        """Whether a row that has this entry throughout is past enumeration."""
        energy, row = self.model_.energy(), torch.full((1, self.model_.sizes[0]), entry)
        return not clamped.factorises(energy, row) and clamped.work(energy, row) > _ROW_WORK

    def _scores(self, rows: Data, method: str, seed: int | None = None) -> Any:
        if self._dear_[0]:  # For a single row, "auto" would enumerate far too much.
            method = "ais"
        found = self.model_.log_likelihood(
            rows, method, budget=_ROW_SWEEPS, log_partition=self.log_partition_, seed=seed
        )
        return found.per_row.numpy()


class RBMDensity(_MachineDensity, RBMEstimator):
    """The likelihood under a `pgmzoo.RBM`.

    Args:
        n_components: The number of hidden units. The others are those of `ModelEstimator`.

    Attributes:
        log_partition_: log Z, exact or by AIS. Its error is shared by all scores.

    Example:
        >>> import pgmzoo as pz
        >>> rows = [[0, 0, 0], [1, 1, 1]]
        >>> density = pz.sklearn.RBMDensity(2, method="exact", epochs=1000, random_state=0)
        >>> round(density.fit(rows).score(rows), 1)  # The best possible is log ½.
        -0.7
    """


@dataclass(repr=False, eq=False)
class DBMDensity(_MachineDensity, StackEstimator):
    """The likelihood under a `pgmzoo.DBM`: enumerated if its layers allow, and otherwise by AIS.

    Args:
        hidden_layer_sizes: From the lowest layer up. The others are those of `ModelEstimator`.

    Attributes:
        log_partition_: As for `RBMDensity`.
    """

    hidden_layer_sizes: Any = (64, 8)
    _family = DBM


class DBNDensity(_NormalisedDensity, StackEstimator):
    """The likelihood under a `pgmzoo.DBN`: enumerated, or else a bound from 1000 particles.

    The arguments and attributes are those of `DBMDensity`.
    """

    _family = DBN

    def _needs_draws(self, table: Data) -> Any:
        if len(self.model_.sizes) == 2:  # It is an RBM, whose gaps alone may need draws.
            return tables.gappy_rows(table)
        work = directed_exact.work(self.model_._lower_net())
        return np.full(table.shape[0], work > directed_exact.CHEAP)

    def _scores(self, rows: Data, method: str, seed: int | None = None) -> Any:
        options = {"particles": _PARTICLES, "budget": _ROW_SWEEPS, "seed": seed}
        found = self.model_.log_likelihood(
            rows, method, log_partition=self.log_partition_, **options
        )
        return found.per_row.numpy()


class SBNDensity(_Density, StackEstimator):
    """The likelihood under a `pgmzoo.SBN`: enumerated, or else a bound from 1000 particles.

    The arguments are those of `DBMDensity`.
    """

    _family = SBN

    def _needs_draws(self, table: Data) -> Any:
        work = directed_exact.work(self.model_.net())
        return np.full(table.shape[0], work > directed_exact.CHEAP)

    def _scores(self, rows: Data, method: str, seed: int | None = None) -> Any:
        found = self.model_.log_likelihood(rows, method, particles=_PARTICLES, seed=seed)
        return found.per_row.numpy()


def _take(table: Data, rows: Any) -> Data:
    return table.iloc[rows] if is_frame(table) else table[rows]


def _checked(sample_weight: Data, rows: int) -> Any:
    """As an array, which pairs with the rows by place, as everything in scikit-learn does."""
    weights = np.asarray(sample_weight)
    if not weights.any():
        raise ValueError("sample_weight must have a weight that is not zero")
    read_weights(weights, rows)
    return weights
