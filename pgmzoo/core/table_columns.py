"""Real and categorical columns, alone or mixed with binary ones, in the tables that users give."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pgmzoo.core.columns import check_finite, locate
from pgmzoo.core.encoded_columns import EncodedColumns, holds_floats
from pgmzoo.core.levels import kind_of, levels_of, places_among
from pgmzoo.core.pinned import has_gaps
from pgmzoo.core.rows import Data, as_tensor, by_parts, chunks, is_frame, read_weights

_FARTHEST = 1e12  # Standard deviations; the square of much more would overflow.


@dataclass(frozen=True)
class TableColumns(EncodedColumns):
    single: bool = True  # Whether the training data was float32, as samples then are.

    def learned(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ["levels", "shifts", "scales", "single"]}

    def check_known(self) -> None:
        if not self._known:
            raise ValueError(
                "this model learns its columns' kinds or levels in fit; call that first"
            )

    def settled_by(self, data: Data, rescale: bool, weights: Data = None) -> Self:
        columns = self.named_after(data)
        if self._known and not rescale:
            return columns
        if not self._known:
            table = columns._table(data, "data")
            own = [(label, table.iloc[:, place]) for place, label in enumerate(columns.labels)]
            kinds = [kind_of(kind, *pair) for kind, pair in zip(self.kinds, own, strict=True)]
            levels = [levels_of(*own[p]) for p, kind in enumerate(kinds) if kind == "categorical"]
            columns = replace(columns, kinds=kinds, levels=levels)
        shifts, scales = columns._moments(data, weights)
        varies = scales > 1e-13 * shifts.abs()
        scales = scales.where(varies, scales[varies].median() if varies.any() else 1.0)
        return replace(
            columns, shifts=shifts.tolist(), scales=scales.tolist(), single=_single(data)
        )

    def read(
        self, data: Data, name: str = "data", grey: bool = False, missing: bool = False
    ) -> Tensor:
        if (rows := self._read_numbers(data, missing)) is not None:
            return rows
        rows = self.encode(self.numbers(data, name, missing))
        if (far := rows.abs() > _FARTHEST).any():
            where = locate(rows, far, self.unit_names)
            raise ValueError(f"{name} is too many standard deviations from the mean ({where})")
        return rows.float()

    def numbers(self, data: Data, name: str, missing: bool) -> Tensor:
        """Checked float64 rows of the columns, with each category as its place among the levels."""
        self.check_known()
        if not self._categories:
            values = as_tensor(self.in_order(data, name), name, precise=True)
            self.check_shape(values.shape, name)
        elif (units := self._read_numbers(data, missing)) is not None:
            values = as_tensor(data, name, precise=True).clone()
            one_hot = units.numpy()[:, -len(self._groups.groups) :] * self._own_places
            places = np.add.reduceat(one_hot, self._groups.firsts.numpy(), axis=1)
            values.numpy()[:, self._places("categorical")] = places
            return values
        else:
            table = self._table(data, name).copy(deep=False)
            for place, levels in self._categories:
                table.isetitem(
                    place, places_among(table.iloc[:, place], levels, name, self.labels[place])
                )
            values = as_tensor(table.set_axis(self.labels, axis=1), name, precise=True)
        check_finite(values, name, self.names, missing)
        bits = self._of_kind(values, "bernoulli")
        if bits.numel() and (wrong := bits * (1 - bits)).nan_to_num().any():
            labels = [self.labels[place] for place in self._places("bernoulli")]
            where = locate(bits, wrong.nan_to_num() != 0, labels)
            raise ValueError(f"{name} has {where}, whose values are 0 or 1")
        return values

    def wrap(self, rows: Tensor, like: Data = None, keep: bool = False) -> Any:
        single = self.single if like is None else _single(like)
        if keep:
            values = self.decode(rows)
            known = self.numbers(like, "data", missing=True).to(values)
            values = values.where(known.isnan(), known)
            values = values.float() if single else values
        else:  # In parts that stay in the cache.
            kind = torch.float32 if single else torch.float64
            values = by_parts(lambda part: self.decode(part).to(kind), rows, rows, 8 * self.width)
        texts = any(isinstance(level, str) for _, levels in self._categories for level in levels)
        if not (texts or is_frame(like) or (like is None and self.names is not None)):
            if self._categories:
                places, firsts = self._places("categorical"), self._groups.firsts.to(values.device)
                every = values.new_tensor([v for _, levels in self._categories for v in levels])
                values[:, places] = every[values[:, places].long() + firsts]
            return values
        frame = pd.DataFrame(values.cpu().numpy(), columns=list(self.labels))
        given = self.in_order(like, "data") if is_frame(like) else None
        for place, levels in self._categories:
            column: Any = pd.Series(pd.Index(levels).take(frame.iloc[:, place].astype(int)))
            if given is not None and given.dtypes.iloc[place] == "category":
                own = given.dtypes.iloc[place]
                column = column.astype(own if column.isin(own.categories).all() else "category")
            frame.isetitem(place, column)
        return self.arranged(frame, like)

    def _moments(self, data: Data, weights: Data) -> tuple[Tensor, Tensor]:
        """Each real column's mean and standard deviation, from its known entries."""
        if not (reals := self._places("gaussian")):
            return self._shifts, self.spreads
        if self._categories:
            values = self.numbers(data, "data", missing=True)
        else:
            values = as_tensor(self.in_order(data, "data"), "data", precise=not _single(data))
            self.check_shape(values.shape, "data")
        shares = read_weights(weights, len(values)).cpu().double()

        def mean(of: Callable[[Tensor], Tensor]) -> Tensor:
            sums, totals, first = torch.zeros(len(reals)).double(), 0 * shares[0], 0
            for part in chunks(values, 0, 2**17):
                check_finite(part, "data", self.names, True, first)
                own, first = shares[first : first + len(part)], first + len(part)
                part = of((part if len(reals) == self.count else part[:, reals]).cpu().double())
                gaps = has_gaps(part)
                sums += own @ (part.nan_to_num() if gaps else part)
                totals = totals + (own @ part.isfinite().double() if gaps else own.sum())
            return (sums / totals).where(totals > 0, 0)

        shifts = mean(lambda part: part)
        return shifts, mean(lambda part: (part - shifts).square_()).sqrt()

    def _read_numbers(self, data: Data, missing: bool) -> Tensor | None:
        """`read` by a kernel, for a sound table of numbers on the CPU; otherwise None."""
        plain = data.detach().numpy() if type(data) is Tensor and holds_floats(data) else data
        if is_frame(data) and all(
            isinstance(d, np.dtype) and d.kind in "fiub" for d in data.dtypes
        ):
            plain = data.to_numpy(np.float64) if self._is_named(data) else None
        numeric = type(plain) is np.ndarray and plain.dtype.kind in "fiub"
        if not (numeric and plain.shape[1:] == (self.count,) and len(plain) and self._plan):
            return None
        from pgmzoo.kernels.encoding import encode_rows

        table = np.require(
            plain, np.float32 if plain.dtype == np.float32 else np.float64, ["C", "W"]
        )
        units = encode_rows(table, *self._plan, missing)
        return None if units is None else torch.from_numpy(units)

    def _is_named(self, frame: Data) -> bool:
        return self.names is None or list(frame.columns) == list(self.names)

    @cached_property
    def _plan(self) -> tuple[Any, Any] | None:
        """For `encode_rows`, if the columns are settled and have no text."""
        levels = [level for own in self.levels or () for level in own]
        if not self._known or any(isinstance(v, str) or abs(v) > 2**53 for v in levels):
            return None
        return self._plan_for(levels)

    def _table(self, data: Data, name: str) -> Any:
        if isinstance(data, Tensor) or hasattr(data, "toarray") or np.ma.isMaskedArray(data):
            data = as_tensor(data, name, precise=True).cpu().numpy()
        self.check_shape(
            data.shape if hasattr(data, "shape") else np.array(data, object).shape, name
        )
        if isinstance(data, np.ndarray) and data.dtype.kind == "U":  # NumPy spells NaN out there.
            data = np.where(data == "nan", np.array(None), data)
        return self.in_order(data, name) if is_frame(data) else pd.DataFrame(data).infer_objects()


def _single(data: Data) -> bool:
    kinds = {
        str(kind) for kind in (data.dtypes if is_frame(data) else [getattr(data, "dtype", "")])
    }
    wide = any(wider in kind for kind in kinds for wider in ("64", "int32", "Int32", "object"))
    return any("float32" in kind for kind in kinds) and not wide
