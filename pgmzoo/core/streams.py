"""Rows that stay on disk: a memory map, or what a `DataLoader` gave."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from pgmzoo.core.columns import Columns
from pgmzoo.core.pinned import has_gaps
from pgmzoo.core.randomness import numpy_generator
from pgmzoo.core.rows import Data, as_tensor, read_weights

_SAMPLED = 5000  # Rows from which real columns get their means and deviations.
_AT_A_TIME = 2**20  # Entries. A smaller map is simply read.


@dataclass(frozen=True)
class StreamedRows:
    """Stands in for a tensor of rows. Only those that are asked for are read."""

    fetch: Callable[[Any], Tensor]  # From a slice or an array of places.
    shape: tuple[int, int]
    gaps: bool

    device = torch.device("cpu")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, tuple):
            return self.fetch(index.cpu().numpy() if isinstance(index, Tensor) else index)
        shape = len(self), self[:1][index].shape[1]  # Some columns of all rows.
        return replace(self, fetch=lambda at: self.fetch(at)[index], shape=shape)

    def to(self, like: Any) -> Tensor:
        return self[:].to(like)

    def index_select(self, _: int, rows: Tensor) -> Tensor:
        return self[rows]

    def split(self, size: int) -> Iterator[Tensor]:
        return (self[first : first + size] for first in range(0, len(self), size))

    def sum(self, _: int) -> Tensor:
        return torch.cat([part.sum(1) for part in self.split(_rows_at_a_time(self))])

    def beside(self, more: Tensor) -> "StreamedRows":
        shape = len(self), self.shape[1] + more.shape[1]
        return replace(self, fetch=lambda at: torch.cat([self.fetch(at), more[at]], 1), shape=shape)


def is_streamed(data: Data) -> bool:
    return isinstance(data, np.memmap) and data.ndim == 2 and data.size > _AT_A_TIME


def read_rows(columns: Columns, data: Data, name: str, grey: bool, missing: bool) -> Tensor:
    """`columns.read`; a large memory map is checked in one pass, and stays on disk."""
    if not is_streamed(data := on_disk(data)):
        return columns.read(data, name, grey, missing)

    def fetch(at: Any, name: str = name) -> Tensor:
        if not len(part := np.array(data[at])):
            return torch.empty(0, columns.width)
        return columns.read(part, name, grey, missing).to("cpu")

    gaps = [
        has_gaps(fetch(at, f"{name}[{at.start}:]" if at.start else name)) for at in _parts(data)
    ]
    return cast(Tensor, StreamedRows(fetch, (len(data), columns.width), any(gaps)))


def on_disk(data: Data) -> Data:
    """A `DataLoader`'s rows in a temporary file, which goes when they do. Other data as it is."""
    if not isinstance(data, DataLoader):
        return data
    rows, width = 0, None
    # A loader that shuffles then gives every call and every process the same order.
    with tempfile.TemporaryFile() as file, torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        for batch in data:
            part = as_tensor(batch[0] if isinstance(batch, list | tuple) else batch, "a batch")
            part = part.reshape(len(part), -1).cpu()
            if (width := width or part.shape[1]) != part.shape[1]:
                raise ValueError(f"the loader's rows have {width} and {part.shape[1]} columns")
            file.write(part.numpy().tobytes())
            rows += len(part)
        if not rows or not width:
            raise ValueError("the loader gives no rows")
        file.flush()
        return np.memmap(file, np.float32, "r", shape=(rows, width))


def blank(count: int, like: Tensor, on_disk: bool) -> Tensor:
    """So many NaN on the CPU, perhaps in a temporary file."""
    if not on_disk:
        return torch.full((count,), torch.nan, dtype=like.dtype)
    with tempfile.TemporaryFile() as file:
        kind = torch.empty(0, dtype=like.dtype).numpy().dtype
        return torch.from_numpy(np.memmap(file, kind, "w+", shape=count)).fill_(torch.nan)


def representative(data: Any, kinds: list[str], weights: Data) -> tuple[Any, Any]:
    """Few rows of a memory map that settle its columns, and their weights.

    They are a random sample, and with next to no weight each level's first row.
    """
    from pgmzoo.core.levels import MOST_LEVELS  # It brings in pandas.

    shares = read_weights(weights, len(data)).cpu().double().numpy()
    if len(data) > _SAMPLED:
        shares = numpy_generator(0).multinomial(_SAMPLED, shares / shares.sum())
    chosen = set(np.flatnonzero(shares).tolist())
    seen: dict[int, Any] = {p: [] for p, kind in enumerate(kinds) if kind != "bernoulli"}
    for at in _parts(data):
        part = np.array(data[at]).T
        for place in list(seen):
            new = np.flatnonzero(~np.isin(part[place], seen[place]) & ~np.isnan(part[place]))
            most = MOST_LEVELS if kinds[place] == "categorical" else 20
            values, firsts = (
                found[: most + 1] for found in np.unique(part[place, new], return_index=True)
            )
            chosen.update((at.start + new[firsts]).tolist())
            seen[place] = np.append(seen[place], values)
            if len(seen[place]) > most:
                del seen[place]
    places = sorted(chosen)
    return np.array(data[places]), shares[places] + 1e-20


def _rows_at_a_time(data: Any) -> int:
    return max(1, _AT_A_TIME // data.shape[1])


def _parts(data: Any) -> list[slice]:
    step = _rows_at_a_time(data)
    return [slice(first, first + step) for first in range(0, len(data), step)]
