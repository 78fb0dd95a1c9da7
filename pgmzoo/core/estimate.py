"""The result of every likelihood and partition function."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import torch
from torch import Tensor

from pgmzoo.core.display import Display

Kind = Literal["exact", "estimate", "lower bound", "upper bound"]


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """A number in nats, and how far it can be trusted.

    Attributes:
        value: The number; for a likelihood, the mean over the rows.
        interval: A 95% interval for the estimator's own error, that of log Z included. It says
            nothing of how the value would vary over other rows.
        kind: "exact", "estimate" or "lower bound"; for a perplexity, "upper bound".
        method: How it was computed.
        per_row: For a likelihood, each row's value, shape (rows,).
        details: What the method reports of its run.
    """

    value: float
    interval: tuple[float, float]
    kind: Kind
    method: str
    per_row: Tensor | None = None
    details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def exact(cls, value: float) -> "Estimate":
        return cls(value, (value, value), "exact", "exact")

    @classmethod
    def exact_mean(cls, per_row: Tensor) -> "Estimate":
        return replace(cls.exact(float(per_row.mean())), per_row=per_row)

    @classmethod
    def joined(cls, parts: list["Estimate"], places: list[Tensor]) -> "Estimate":
        """One estimate of all rows, from independent ones of the rows at these places."""
        if len(parts) == 1:
            return parts[0]
        order = torch.cat(places).argsort()
        per_row = torch.cat([part.per_row for part in parts if part.per_row is not None])[order]
        shares = [(part, len(at) / len(order)) for part, at in zip(parts, places, strict=True)]
        below, above = (
            math.hypot(*(share * (part.interval[end] - part.value) for part, share in shares))
            for end in (0, 1)
        )
        value, source = float(per_row.mean()), max(parts, key=lambda part: part.kind != "exact")
        return replace(
            source, value=value, interval=(value - below, value + above), per_row=per_row
        )

    def with_rows(self, per_row: Tensor) -> "Estimate":
        """These values for the rows, as uncertain as the present ones."""
        value = float(per_row.mean())
        low, high = (end - self.value + value for end in self.interval)
        return replace(self, value=value, interval=(low, high), per_row=per_row)

    def reweighted(self, weights: Tensor) -> "Estimate":
        """The same likelihood as a weighted mean over the rows."""
        assert self.per_row is not None
        value = float(self.per_row @ weights.to(self.per_row) / weights.sum())
        low, high = (end + value - self.value for end in self.interval)
        return replace(self, value=value, interval=(low, high))

    def less(self, log_z: "Estimate") -> "Estimate":
        """These unnormalised log-probabilities as a likelihood, with both parts' errors."""
        assert self.per_row is not None
        value, (low, high) = self.value - log_z.value, self.interval
        below = math.hypot(self.value - low, log_z.interval[1] - log_z.value)
        above = math.hypot(high - self.value, log_z.value - log_z.interval[0])
        source = log_z if self.kind == "exact" else self
        details = {"log_partition": log_z.value, **source.details}
        if not log_z.details.get("agreed", True):
            details["agreed"] = False
        each = log_z.value if log_z.per_row is None else log_z.per_row
        interval, per_row = (value - below, value + above), self.per_row - each
        return Estimate(value, interval, source.kind, source.method, per_row, details)

    def as_dict(self) -> dict[str, Any]:
        """Everything but `per_row`, ready for JSON."""
        return {name: item for name, item in vars(self).items() if name != "per_row"}

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else repr(self)

    def __repr__(self) -> str:
        low, high = self.interval
        unit = self.details.get("unit", "nats")
        text = f"{self.value:.3f} {unit}, 95% interval [{low:.3f}, {high:.3f}]"
        caveat = "" if self.details.get("agreed", True) else "; forward and reverse runs disagree"
        if size := self.details.get("effective_sample_size"):
            caveat = f", effective sample size {size:.1f} of {self.details['particles']}{caveat}"
        return f"{text} (kind: {self.kind}, method: {self.method}{caveat})"

    def _repr_html_(self) -> str:
        return Display([repr(self)]).html()
