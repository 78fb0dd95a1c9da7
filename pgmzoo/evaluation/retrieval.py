"""Finding documents by the cosine between their codes, and scoring what is found by its labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from pgmzoo.core.checks import check_count
from pgmzoo.core.labels import UNKNOWN, Classes
from pgmzoo.core.rows import Data, as_tensor, check_aligned, chunks, is_frame


class Neighbours(NamedTuple):
    """For each query, the documents' places and their cosines, the nearest first: (queries, k)."""

    places: Tensor
    cosines: Tensor


def nearest(queries: Data, documents: Data, k: int = 10) -> Neighbours:
    """The `k` rows of `documents` whose codes have the largest cosine with each of `queries`."""
    asked, stored = _both(queries, documents)
    k = check_count("k", k, most=len(stored))
    found = [(part @ stored.T).topk(k) for part in chunks(asked, len(stored), 2**23)]
    return Neighbours(torch.cat([f.indices for f in found]), torch.cat([f.values for f in found]))


def precision_recall(
    queries: Data,
    query_labels: Data,
    documents: Data,
    document_labels: Data,
    retrieved: Sequence[int] | None = None,
) -> Any:
    """A frame of the mean `precision` and `recall`, by the number of documents `retrieved`.

    A document is relevant if it has the query's label. The default numbers are 1, 2, 4, … to all.
    """
    import pandas as pd

    asked, stored = _both(queries, documents)
    check_aligned(queries, query_labels, "query_labels")
    check_aligned(documents, document_labels, "document_labels")
    classes = Classes.of(document_labels, "document_labels")
    labels = classes.encode(document_labels, len(stored), "document_labels")
    wanted = classes.encode(query_labels, len(asked), "query_labels")
    if (wanted == UNKNOWN).any():
        raise ValueError("query_labels has a missing label")
    usual = np.unique(np.minimum(2 ** np.arange(len(stored).bit_length() + 1), len(stored)))
    counts = torch.tensor(
        [check_count("retrieved", n) for n in (usual if retrieved is None else retrieved)]
    )
    parts, hits = list(chunks(asked, len(stored), 2**23)), []
    for part, own in zip(parts, wanted.split(len(parts[0])), strict=True):
        places = nearest(part, stored, int(counts.max())).places.cpu()
        hits.append((labels[places] == own.unsqueeze(1)).cumsum(1)[:, counts - 1])
    found, relevant = torch.cat(hits).double(), labels[labels != UNKNOWN].bincount()[wanted]
    table = {"precision": found.mean(0) / counts, "recall": (found / relevant[:, None]).mean(0)}
    return pd.DataFrame(table, pd.Index(counts.tolist(), name="retrieved"))


def _both(queries: Data, documents: Data) -> tuple[Tensor, Tensor]:
    if is_frame(queries) and is_frame(documents) and set(queries) == set(documents):
        queries = queries[documents.columns]
    asked, stored = _directions(queries, "queries"), _directions(documents, "documents")
    if asked.shape[1] != stored.shape[1]:
        raise ValueError(f"queries have {asked.shape[1]} columns, and documents {stored.shape[1]}")
    return asked, stored


def _directions(codes: Data, name: str) -> Tensor:
    rows = as_tensor(codes, name)
    if rows.ndim != 2 or not len(rows) or not rows.isfinite().all():
        raise ValueError(f"{name} must be finite codes of shape (rows, units)")
    return normalize(rows, dim=1)
