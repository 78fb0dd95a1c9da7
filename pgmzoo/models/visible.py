"""The visible layer of any model: from users' data to units, and back."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import reduce
from operator import and_
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from pgmzoo.core.columns import Columns
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.kinds import columns_for
from pgmzoo.core.layouts import real_span
from pgmzoo.core.pinned import has_gaps
from pgmzoo.core.rows import Data, check_aligned, check_ordered, chunks
from pgmzoo.core.scales import Scales
from pgmzoo.core.streams import is_streamed, on_disk, read_rows, representative
from pgmzoo.core.units import Bernoulli, Multinomial
from pgmzoo.inference.batches import Sample
from pgmzoo.models.base import Model


class VisibleModel(Model):
    """A model whose columns may be of any kind."""

    def __init__(self, n_visible: int, visible: Any) -> None:
        super().__init__(n_visible)
        self.columns = columns_for(n_visible, visible)
        self.scales = Scales(real_span(self.columns.units, self.columns.width))

    @property
    def visible(self) -> Any:
        """The kind of its columns: after a fit with "auto", what they turned out to be."""
        return self.columns.kind

    @property
    def scale(self) -> Tensor:
        """Each real column's standard deviation given the hidden units, in the data's own units."""
        if not self.scales.span:
            return torch.zeros(0, dtype=torch.float64)
        return self.scales.logs.detach().exp().cpu() * self.columns.spreads

    @property
    def _counts_words(self) -> bool:
        return isinstance(self.columns.units, Multinomial)

    def _untrained(self) -> bool:
        raise NotImplementedError

    def _read(
        self, data: Data, name: str = "data", grey: bool = False, missing: bool = True
    ) -> Tensor:
        """Rows as the visible units hold them."""
        check_ordered(data, "results")
        rows = read_rows(self.columns, data, name, grey, missing)
        if not isinstance(rows, Tensor):
            return self._stretched(rows.to(rows.device) if has_gaps(rows) else rows)
        if not self.scales.span:
            return rows
        # Real columns are read into a new tensor, which may be changed.
        return self.scales.stretch_in_place(rows.to(self.scales.raw))

    def _stretched(self, rows: Tensor) -> Tensor:
        if not self.scales.span:
            return rows
        with torch.no_grad():
            return self.scales.stretch(rows.to(self.scales.raw))

    def _written(self, rows: Tensor, like: Data = None, keep: bool = False) -> Any:
        like = on_disk(like) if keep else like
        return self.columns.wrap(self.scales.stretch(rows, -1).detach(), like, keep)

    def _in_own_units(self, found: Estimate, rows: Tensor, standardised: bool = False) -> Estimate:
        """The likelihood of stretched `rows`, as that of the data or of its standard scores."""
        if not (self.scales.span or has_gaps(rows)):
            return found
        assert found.per_row is not None
        spreads = 1.0 if standardised else self.columns.spreads
        per_row = found.per_row + torch.as_tensor(
            self.scales.log_jacobian(rows, spreads)
        ).detach().to(found.per_row)
        if standardised or not has_gaps(rows):  # Standard scores may still lack their log Z.
            return found.with_rows(per_row)
        return found.with_rows(per_row.masked_fill(rows.isnan().all(1).to(per_row.device), 0))

    def _transcribed(self, distribution: Any) -> Any:
        """A distribution of the visible units, as one of the columns' own numbers."""
        from pgmzoo.core.sites import Transcribed

        if not self.columns.encodes:
            return distribution
        return Transcribed(distribution, self.columns, self.scales)

    def _one_row(self, given: Data) -> Data:
        """A dict, a series or a vector as a table of one row; a table as it is."""
        if hasattr(given, "to_frame"):
            whole = len(given) == self.n_visible
            return given.to_frame().T.infer_objects() if whole else self._one_row(given.to_dict())
        if isinstance(given, Mapping):
            import pandas as pd

            if unknown := given.keys() - set(self.columns.labels):
                raise ValueError(f"given names {unknown.pop()!r}, which is not a column")
            row = [given.get(label, torch.nan) for label in self.columns.labels]
            return (
                [row]
                if self.columns.names is None
                else pd.DataFrame([row], None, list(self.columns.labels))
            )
        flat = given.ndim == 1 if hasattr(given, "ndim") else np.array(given, object).ndim == 1
        return (given[None] if hasattr(given, "ndim") else [given]) if flat else given

    def _training_data(
        self,
        data: Data,
        valid: Data,
        weights: Data,
        hold_out: bool,
        labels: Tensor | None = None,
        missing: bool = True,
    ) -> tuple[Sample, Sample | None]:
        """Checked training and validation rows. Only if both are sound does the model change.

        One-hot `labels` stand beside the rows; those of `valid` are left at zero, for unknown.
        """
        check_aligned(data, weights, "weights")
        columns = self._settle(data := on_disk(data), weights)
        rows = read_rows(columns, data, "data", True, missing)
        if has_gaps(rows) and not self.history.fits:
            _refuse_empty_columns(rows, columns)

        def sample(rows: Tensor, weights: Data, labels: Tensor | None) -> Sample:
            if labels is not None:
                more, stand_in = labels.expand(len(rows), -1), getattr(rows, "beside", None)
                rows = stand_in(more) if stand_in else torch.cat([rows, more.to(rows)], dim=1)
            return Sample.of(
                rows, weights, columns.units == Bernoulli(), columns.units, self._stretched
            )

        train, held = sample(rows, weights, labels), None
        if valid is None and hold_out:
            train, held = train.split()
        elif valid is not None and valid is not False:
            unknown = None if labels is None else 0 * labels[:1]
            held = sample(read_rows(columns, valid, "valid", True, missing), None, unknown)
        self._adopt(columns)
        return train, held

    @contextmanager
    def _unchanged_if_refused(self) -> Iterator[None]:
        """Some checks can come only once the columns are settled."""
        before = {name: copy(own) if type(own) is dict else own for name, own in vars(self).items()}
        stages = len(self.history.fits)
        try:
            yield
        except (ValueError, OSError):
            if len(self.history.fits) == stages:
                vars(self).clear()
                vars(self).update(before)
            raise

    def _save_to_state_dict(self, state: Any, prefix: str, keep_vars: bool) -> None:
        """Parameters mean nothing without the real columns' scales, or under other levels."""
        super()._save_to_state_dict(state, prefix, keep_vars)
        if (learned := self.columns.learned()).get("shifts"):
            standard = learned["shifts"], learned["scales"]
            state[f"{prefix}standard"] = torch.tensor(standard, dtype=torch.float64)
        if learned.get("levels"):
            state[f"{prefix}levels"] = torch.tensor(self._levels_checksum, device="cpu")

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        if state.pop(f"{prefix}levels", self._levels_checksum) != self._levels_checksum:
            raise ValueError(
                "these parameters belong to a model with other categories; pgmzoo.load brings those"
            )
        if self.columns.encodes and f"{prefix}standard" in state:
            standard = dict(
                zip(["shifts", "scales"], state.pop(f"{prefix}standard").tolist(), strict=True)
            )
            self.columns = replace(self.columns, **standard)
        super()._load_from_state_dict(state, prefix, *rest)

    @property
    def _levels_checksum(self) -> int:
        levels = self.columns.learned().get("levels") or []
        # The level 1 is the level 1.0.
        plain = [[v if isinstance(v, str) else float(v) for v in own] for own in levels]
        return zlib.crc32(json.dumps(plain).encode())

    def _settle(self, data: Data, weights: Data) -> Columns:
        if self.columns.encodes and is_streamed(data):
            self.columns.check_shape(data.shape, "data")
            data, weights = representative(data, cast(Any, self.columns).kinds, weights)
        return self.columns.settled_by(data, self._untrained(), weights)

    def _adopt(self, columns: Columns) -> None:
        """Take settled columns. If they need other units, the model is built anew around them."""
        if (columns.width, type(columns.units)) == (self.columns.width, type(self.columns.units)):
            self.columns = columns
            return
        arguments: dict[str, Any] = self._arguments() | {"visible": columns}
        vars(self).update(vars(type(self)(**arguments).to(self._like)))

    def _arguments(self) -> dict[str, Any]:
        """For the constructor, to make a model like this one."""
        return self._config()

    def _check_finite(self) -> None:
        self.columns.check_known()
        super()._check_finite()


def _refuse_empty_columns(rows: Tensor, columns: Columns) -> None:
    if (empty := reduce(and_, (part.isnan().all(0) for part in chunks(rows)))).any():
        label = columns.unit_names[int(empty.nonzero()[0])]
        raise ValueError(f"column {label!r} is missing throughout, so nothing can be learned of it")
