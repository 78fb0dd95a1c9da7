"""The result of every diagnostic."""

from dataclasses import dataclass
from typing import Any

from pgmzoo.core.display import Display, Displayed


@dataclass(frozen=True, eq=False, repr=False)
class Report(Displayed):
    """What a run of a sampler shows. It prints its verdict and its summary.

    Attributes:
        sampler: What was run, in words.
        problems: One sentence for each sign that the sampler cannot be trusted.
        summary: A data frame of the figures behind them.
        dataset: The run, as an `xarray.Dataset`. ArviZ reads that of Markov chains.
    """

    sampler: str
    problems: list[str]
    summary: Any
    dataset: Any

    @property
    def ok(self) -> bool:
        """Whether there was no sign of trouble. A mode that no chain found leaves none."""
        return not self.problems

    def _display(self) -> Display:
        verdict = "no sign of trouble" if self.ok else "not to be trusted"
        lines = [f"{self.sampler}: {verdict}", *(f"- {problem}" for problem in self.problems)]
        frame = self.summary.reset_index()
        rows = [[_cell(value) for value in row] for row in frame.itertuples(index=False)]
        return Display(lines, [list(frame.columns), *rows])


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return "-" if value != value else f"{value:.3f}"
