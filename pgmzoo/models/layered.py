"""What models with layers of units share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Generator, Tensor

from pgmzoo.core.checks import check_choice, check_count
from pgmzoo.core.energy import State, layer_names
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.kinds import columns_for
from pgmzoo.core.rows import Data, as_frame, as_tensor, by_parts, chunks, is_frame
from pgmzoo.core.units import MOST_WORDS, Multinomial
from pgmzoo.models.visible import VisibleModel

MOST_WEIGHTS = 2**30
_MOST_LAYERS = 1000
_MOST_DRAWN = 2**31  # Rows × units.


def stacked_layers(sizes: Sequence[int]) -> dict[str, int]:
    """The checked layers of a stack, from the visible one up."""
    if not hasattr(sizes, "__len__") or len(sizes) < 2:
        raise ValueError(f"sizes must list the visible layer and at least one more, not {sizes!r}")
    check_count("the number of layers", len(sizes), most=_MOST_LAYERS)
    sizes = [check_count("a layer's size", size) for size in sizes]
    check_count("the number of weights", sum(a * b for a, b in pairwise(sizes)), most=MOST_WEIGHTS)
    return dict(zip(layer_names(len(sizes)), sizes, strict=True))


class LayeredModel(VisibleModel, ABC):
    """`layers` gives the number of units in `x`, `h1`, `h2` and so on."""

    hidden = "bernoulli"  # The kind of the hidden units.

    def __init__(self, layers: dict[str, int], visible: Any = "bernoulli") -> None:
        super().__init__(layers["x"], visible)
        self.layers = layers | {"x": self.columns.width}
        if self.columns.width > self.n_visible:
            check_count("the number of weights", self.layers["x"] * layers["h1"], 0, MOST_WEIGHTS)

    @property
    def sizes(self) -> list[int]:
        """The layers' numbers of units. A categorical column has one for each level."""
        return list(self.layers.values())

    @abstractmethod
    def log_likelihood(self, x: Data, method: str = "auto") -> Estimate: ...

    def perplexity(self, x: Data, method: str = "auto", **options: Any) -> Estimate:
        """exp(−log p(the documents' word sequences) / their words). Options as `log_likelihood`.

        Its `per_row` holds each sequence's log-probability.
        """
        if not self._counts_words:
            raise ValueError('perplexity is for word counts: visible="multinomial"')
        rows = self._read(x)
        if not (words := float(rows.sum(1).double().mean())):
            raise ValueError("data has no words")
        found = self.log_likelihood(x, method, **options)
        assert found.per_row is not None
        orders = torch.cat([Multinomial().log_base(part.double()) for part in chunks(rows)])
        found = found.with_rows(found.per_row - orders.to(found.per_row))
        value, high, low = (math.exp(min(-v / words, 700)) for v in (found.value, *found.interval))
        kind = "upper bound" if found.kind == "lower bound" else found.kind
        details = found.details | {"unit": "perplexity"}
        return Estimate(value, (low, high), kind, found.method, found.per_row, details)

    def impute(self, x: Data, method: str = "mean", *, seed: int | None = None) -> Any:
        """`x` with its missing entries filled in, and the known ones as they were.

        It is exact where that is cheap, and otherwise uses annealed Gibbs chains.

        Args:
            method: "mean" gives each entry its expectation, or its likeliest category. "sample"
                draws a row's entries together.
            seed: Repeats the draws. The means are the same each time, unless it is given.
        """
        check_choice("method", method, ["mean", "sample"])
        rows = self._partly_known(x, "data").clone()
        if (gaps := rows.isnan().any(1)).any():
            draws, seed = (1, seed) if method == "sample" else (None, seed or 0)
            rows[gaps] = self._fill(rows[gaps], draws, self._generator(seed))[0].to(rows)
        return self._written(rows, x, keep=True)

    def gibbs(
        self, start: Data, *, steps: int = 1, clamped: bool = False, seed: int | None = None
    ) -> Any:
        """Run one chain from each row of `start`; a step draws the hidden layers and then `x`.

        Args:
            start: Visible rows, or a dict of layers to continue a chain. The same form comes back.
            steps: The number of sweeps.
            clamped: Whether to hold `x` fixed, so that the chains follow its posterior.
            seed: Repeats the chains on any number of threads. Continue a chain with another seed.
        """
        steps, like = check_count("steps", steps, most=10**9), self._like
        given = dict(start) if isinstance(start, Mapping) else {"x": start}
        if "x" not in given or not given.keys() <= self.layers.keys():
            raise ValueError(f"start must have the layers {list(self.layers)}, not {list(given)}")
        state = {"x": self._read(given["x"], "start", missing=False).to(like)}
        for layer in given.keys() - {"x"}:
            columns = columns_for(self.layers[layer], self.hidden)
            state[layer] = columns.read(given[layer], f"start[{layer!r}]").to(like)
            if len(state[layer]) != len(state["x"]):
                raise ValueError(f"start[{layer!r}] and start['x'] differ in their number of rows")
        state = self._gibbs(state, steps, clamped, self._generator(seed))
        state["x"] = self._written(state["x"], given["x"], keep=clamped)
        return state if isinstance(start, Mapping) else state["x"]

    def transform(self, x: Data, layer: str | None = None) -> Any:
        """The means of a hidden layer given `x`, shape (rows, units); by default the top one's."""
        hidden = list(self.layers)[1:]
        layer = layer or hidden[-1]
        check_choice("layer", layer, hidden)
        means = self._mean_of(layer, self._read(x, grey=True))
        if not is_frame(x):
            return means
        return as_frame(means, [f"{layer}_{n}" for n in range(self.layers[layer])], x.index)

    def reconstruct(self, x: Data) -> Any:
        """The visible means given the hidden means of `x`, shape (rows, n_visible).

        A categorical column gets its likeliest level.
        """
        return self._written(self._mean_of("x", self._read(x, grey=True)), x)

    @abstractmethod
    def _gibbs(self, state: State, steps: int, clamped: bool, generator: Generator) -> State: ...

    @abstractmethod
    def _hidden_means(self, rows: Tensor) -> State: ...

    @abstractmethod
    def _visible_means(self, h1: Tensor, x: Tensor) -> Tensor: ...

    @abstractmethod
    def _fill(self, rows: Tensor, draws: int | None, generator: Generator) -> Tensor:
        """Completions of rows with gaps, shape (draws, rows, units); for None, their one mean."""

    def _mean_of(self, layer: str, rows: Tensor) -> Tensor:
        def means(x: Tensor) -> Tensor:
            hidden = self._hidden_means(x)
            return self._visible_means(hidden["h1"], x) if layer == "x" else hidden[layer]

        return by_parts(means, rows, self._like, max(self.layers.values()))

    def _drawable(self, n: int) -> int:
        return check_count("n", n, most=_MOST_DRAWN // sum(self.layers.values()))

    def _partly_known(self, data: Data, name: str) -> Tensor:
        if self._counts_words:
            raise ValueError("word counts have no missing entries to fill in")
        self._check_finite()
        return self._read(data, name).to(self._like)

    def _sample_given(self, n: int, given: Data, generator: Generator) -> Any:
        given = self._one_row(given)
        rows = self._partly_known(given, "given")
        if len(rows) not in (1, n):
            raise ValueError(
                f"given has {len(rows)} rows; it must have one, or one for each of {n}"
            )
        drawn = rows.repeat(n // len(rows), 1, 1)
        if (gaps := rows.isnan().any(1)).any():
            drawn[:, gaps] = self._fill(rows[gaps], len(drawn), generator).to(drawn)
        if len(rows) < n and is_frame(given):
            given = given.iloc[[0] * n].reset_index(drop=True)
        return self._written(drawn.flatten(0, 1), given, keep=True)

    def _lengths(self, n: int, lengths: Data) -> Tensor | None:
        """The number of words in each of `n` documents to be drawn, if the model counts words."""
        if (lengths is None) == self._counts_words:
            raise ValueError(
                "a model of word counts, and no other, needs lengths: the words in each row"
            )
        if lengths is None:
            return None
        totals = as_tensor(lengths, "lengths").flatten().to(self._like)
        whole = (totals >= 0) & (totals <= MOST_WORDS) & (totals.frac() == 0)
        if len(totals) not in (1, n) or not whole.all():
            raise ValueError(f"lengths must be one or {n} whole numbers from 0 to {MOST_WORDS:,}")
        return totals.expand(n)

    def _stack_config(self) -> dict[str, Any]:
        return {"sizes": [self.n_visible, *self.sizes[1:]], "visible": self.visible}

    def _stack_repr(self) -> str:
        visible = f", visible={self.visible!r}" * (self.visible != "bernoulli")
        return f"{type(self).__name__}(sizes={[self.n_visible, *self.sizes[1:]]}{visible})"
