"""Results as tables, for a terminal and for a notebook. Whatever a cell holds stays text."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple


class Display(NamedTuple):
    """Lines of text, and under them a table whose first row is its heading."""

    lines: Sequence[str]
    table: Sequence[Sequence[object]] = ()

    def text(self) -> str:
        rows = [[printable(cell) for cell in row] for row in self.table]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        padded = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        return "\n".join([*map(printable, self.lines), *padded])

    def html(self) -> str:
        lines = "<br>".join(escape(printable(line)) for line in self.lines)
        rows = "".join(_row(row, "td" if n else "th") for n, row in enumerate(self.table))
        table = f"<table>{rows}</table>" if rows else ""
        # These classes keep a notebook from reading text between dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{lines}</p>{table}</div>'


class Displayed:
    """A result that prints as its `_display`."""

    def _display(self) -> Display:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._display().text()

    def _repr_html_(self) -> str:
        return self._display().html()


def printable(value: object) -> str:
    """With control characters spelt out, as a terminal would obey them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _row(cells: Sequence[object], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(printable(c))}</{tag}>" for c in cells) + "</tr>"
