"""Class labels as numbers, and back in the form in which they came."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pgmzoo.core.checks import check_count
from pgmzoo.core.rows import Data, is_frame

UNKNOWN = -1
_MOST_CLASSES = 10_000


@dataclass(frozen=True)
class Classes:
    """The distinct labels in order, their NumPy type, and whether they came as a tensor."""

    values: list[Any]
    dtype: str
    tensor: bool

    @classmethod
    def of(cls, labels: Data, name: str) -> "Classes":
        given = _series(labels, name).dropna()
        values = [v.item() if isinstance(v, np.generic) else v for v in given.unique().tolist()]
        if odd := [v for v in values if not isinstance(v, str | int | float)]:
            raise ValueError(f"{name} must be strings or numbers, not {type(odd[0]).__name__}")
        if odd := [v for v in values if isinstance(v, float) and not v.is_integer()]:
            raise ValueError(
                f"{name} has the fraction {odd[0]:g}, so these are not classes; "
                'fine_tune(task="regression") predicts numbers'
            )
        check_count(f"the number of classes in {name}", len(values), 2, _MOST_CLASSES)
        values.sort(key=lambda value: (isinstance(value, str), value))
        dtype = np.asarray(given.infer_objects()).dtype
        return cls(values, str(dtype), isinstance(labels, Tensor))

    def __len__(self) -> int:
        return len(self.values)

    def encode(self, labels: Data, rows: int, name: str) -> Tensor:
        """Each label's place among the classes; None and NaN are `UNKNOWN`."""
        given = _series(labels, name)
        if len(given) != rows:
            raise ValueError(f"there are {len(given):,} {name} for {rows:,} rows")
        codes, distinct = given.factorize()
        places = {value: place for place, value in enumerate(self.values)}
        if unseen := [value for value in distinct.tolist() if value not in places]:
            known = ", ".join(map(repr, self.values[:12])) + ", …" * (len(self) > 12)
            raise ValueError(f"unknown class {unseen[0]!r} in {name}; the known ones are {known}")
        return torch.tensor([*(places[value] for value in distinct.tolist()), UNKNOWN])[codes]

    def decode(self, codes: Tensor, like: Data) -> Any:
        """A series if the rows `like` are a frame, and otherwise an array or a tensor, as given."""
        labels = np.array(self.values, self.dtype)[codes.cpu().numpy()]
        if is_frame(like):
            return _series(labels, "labels").set_axis(like.index)
        return torch.from_numpy(labels).to(codes.device) if self.tensor else labels


def _series(labels: Data, name: str) -> Any:
    import pandas as pd

    if isinstance(labels, pd.Series):
        return labels.astype(object).where(labels.notna(), None)
    if isinstance(labels, Tensor):
        labels = labels.detach().cpu().numpy()
    array = np.asarray(labels, None if hasattr(labels, "shape") else object)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise ValueError(f"{name} must have one label for each row, not the shape {array.shape}")
    return pd.Series(array.ravel(), dtype=object if array.dtype.kind in "OU" else None)
