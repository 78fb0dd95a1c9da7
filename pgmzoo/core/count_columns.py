"""Columns that count words, from dense or sparse matrices."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from pgmzoo.core.columns import Columns
from pgmzoo.core.products import are_counts
from pgmzoo.core.rows import Data, as_matrix, as_tensor, is_frame
from pgmzoo.core.units import MOST_WORDS, Multinomial, Units


@dataclass(frozen=True)
class SparseRows:
    """Stands in for a tensor of rows. Only the parts that are asked for become dense."""

    matrix: Any
    device = torch.device("cpu")

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> "SparseRows":
        return SparseRows(self.matrix[index.cpu().numpy() if isinstance(index, Tensor) else index])

    def to(self, like: Any) -> Tensor:
        return torch.from_numpy(self.matrix.toarray()).to(like)

    def index_select(self, _: int, rows: Tensor) -> Tensor:
        return self[rows].to(self.device)

    def split(self, size: int) -> Iterator[Tensor]:
        return (self[first : first + size].to(self.device) for first in range(0, len(self), size))

    def sum(self, _: int) -> Tensor:
        return torch.from_numpy(self.matrix.sum(1))

    def beside(self, more: Tensor) -> "SparseRows":
        return SparseRows(sparse.hstack([self.matrix, sparse.csr_array(more.numpy())], "csr"))


@dataclass(frozen=True)
class CountColumns(Columns):
    @property
    def kind(self) -> Any:
        return "multinomial"

    @property
    def units(self) -> Units:
        return Multinomial()

    def read(
        self, data: Data, name: str = "data", grey: bool = False, missing: bool = False
    ) -> Tensor:
        data = self.in_order(data, name)
        labels = data.columns if is_frame(data) else self.labels
        if is_frame(data) and hasattr(data, "sparse"):
            data = data.sparse.to_coo()
        data = as_matrix(data, name)
        self.check_shape(data.shape, name)
        if isinstance(data, np.ndarray) and _are_counts(rows := as_tensor(data, name)):
            return rows
        matrix = sparse.csr_array(data, dtype=np.float32, copy=True)
        matrix.sum_duplicates()
        counts = matrix.data
        for wrong, cause in [
            (np.isnan(counts), "a missing value, which word counts cannot have"),
            (counts < 0, "a negative count"),
            (counts > MOST_WORDS, f"a count past the limit of {MOST_WORDS:,}"),
            (counts != counts.round(), "a count that is not a whole number"),
        ]:
            if wrong.any():
                at = wrong.argmax()
                row, label = (
                    np.searchsorted(matrix.indptr, at, "right") - 1,
                    labels[matrix.indices[at]],
                )
                raise ValueError(
                    f"{name} has {cause} ({counts[at]:g} at row {row}, column {label!r})"
                )
        if (totals := matrix.sum(1)).max() > MOST_WORDS:
            raise ValueError(f"row {totals.argmax()} of {name} has over {MOST_WORDS:,} words")
        return cast(Tensor, SparseRows(matrix))


def _are_counts(rows: Tensor) -> bool:
    return are_counts(rows.numpy()) and bool(rows.sum(1).max() <= MOST_WORDS)
