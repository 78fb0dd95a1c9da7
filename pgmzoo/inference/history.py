"""The record of a model's fits."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass
class History:
    """The record of a model's fits.

    Attributes:
        checks: One entry per check, with its "fit", "update", "epoch", "seconds", "rate",
            "log_likelihood" and 95% "interval". `pandas.DataFrame(history.checks)` tabulates them.
        fits: One entry per call of `fit`, or per "stage" of a deep model's: its settings, how many
            "updates" it made, why it "stopped", and the update whose parameters it "kept".
    """

    checks: list[dict[str, Any]] = field(default_factory=list)
    fits: list[dict[str, Any]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.checks)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.checks)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.checks[index]
