"""The record of a model's fits."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pgmzoo.core.display import Display, Displayed, counted

_HEADING = "fit", "stage", "method", "updates", "kept", "score", "scored on", "stopped because"


@dataclass(repr=False)
class History(Displayed):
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

    def checks_of(self, fit: int) -> list[dict[str, Any]]:
        """The checks of one entry of `fits`."""
        return [check for check in self.checks if check["fit"] == fit]

    def _display(self) -> Display:
        title = f"History of {counted(len(self.fits), 'fit')} and {counted(len(self), 'check')}"
        lines = [self._line(fit) for fit in range(len(self.fits))]
        return Display([title], [_HEADING, *lines] if lines else [])

    def _line(self, fit: int) -> list[object]:
        """Its score is that of the parameters which were kept, if a check saw them."""
        record = self.fits[fit]
        scores = {check["update"]: check["log_likelihood"] for check in self.checks_of(fit)}
        score = f"{scores[record['kept']]:.3f}" if record.get("kept") in scores else ""
        known = record | {"fit": fit, "score": score}
        keys = "fit", "stage", "method", "updates", "kept", "score", "scored_on", "stopped"
        return [known.get(key, "") for key in keys]
