"""What models with layers of binary units share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from pgmzoo.core.checks import check_choice, check_count
from pgmzoo.core.energy import State, layer_names
from pgmzoo.core.rows import Columns, Data, as_frame, chunks, is_frame
from pgmzoo.inference.batches import Sample
from pgmzoo.models.base import Model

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


class LayeredModel(Model, ABC):
    """`layers` gives the size of `x`, `h1`, `h2` and so on."""

    def __init__(self, layers: dict[str, int]) -> None:
        super().__init__(layers["x"])
        self.layers = layers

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
        steps, like = check_count("steps", steps, most=10**9), next(self.parameters())
        given = dict(start) if isinstance(start, Mapping) else {"x": start}
        if "x" not in given or not given.keys() <= self.layers.keys():
            raise ValueError(f"start must have the layers {list(self.layers)}, not {list(given)}")
        state = {"x": self.columns.read(given["x"], "start").to(like)}
        for layer in given.keys() - {"x"}:
            state[layer] = (
                Columns(self.layers[layer], low=self.columns.low)
                .read(given[layer], f"start[{layer!r}]")
                .to(like)
            )
            if len(state[layer]) != len(state["x"]):
                raise ValueError(f"start[{layer!r}] and start['x'] differ in their number of rows")
        state = self._gibbs(state, steps, clamped, self._generator(seed))
        state["x"] = self.columns.wrap(state["x"], given["x"])
        return state if isinstance(start, Mapping) else state["x"]

    def transform(self, x: Data, layer: str | None = None) -> Any:
        """The means of a hidden layer given `x`, shape (rows, units); by default the top one's."""
        hidden = list(self.layers)[1:]
        layer = layer or hidden[-1]
        check_choice("layer", layer, hidden)
        means, names = self._mean_of(layer, x), [f"{layer}_{n}" for n in range(self.layers[layer])]
        return as_frame(means, names, x.index) if is_frame(x) else means

    def reconstruct(self, x: Data) -> Any:
        """The visible means given the hidden means of `x`, shape (rows, n_visible)."""
        return self.columns.wrap(self._mean_of("x", x), x)

    @abstractmethod
    def _gibbs(self, state: State, steps: int, clamped: bool, generator: Generator) -> State: ...

    @abstractmethod
    def _hidden_means(self, rows: Tensor) -> State: ...

    @abstractmethod
    def _visible_means(self, h1: Tensor, x: Tensor) -> Tensor: ...

    def _mean_of(self, layer: str, x: Data) -> Tensor:
        self._check_finite()
        like, rows = next(self.parameters()), self.columns.read(x, grey=True)
        parts = (part.to(like) for part in chunks(rows, max(self.layers.values())))
        if layer != "x":
            return torch.cat([self._hidden_means(part)[layer] for part in parts])
        return torch.cat([self._visible_means(self._hidden_means(x)["h1"], x) for x in parts])

    def _drawable(self, n: int) -> int:
        return check_count("n", n, most=_MOST_DRAWN // sum(self.layers.values()))

    def _training_data(
        self, data: Data, valid: Data, weights: Data, hold_out: bool, labels: Tensor | None = None
    ) -> tuple[Sample, Sample | None]:
        """Checked training and validation rows. Only if both are sound are column names kept.

        One-hot `labels` stand beside the rows; those of `valid` are left at zero, for unknown.
        """
        columns = self.columns.named_after(data)
        rows = columns.read(data, grey=True)
        rows = rows if labels is None else torch.cat([rows, labels.to(rows)], dim=1)
        train, held = Sample.of(rows, weights), None
        if valid is None and hold_out:
            train, held = train.split()
        elif valid is not None and valid is not False:
            rows = columns.read(valid, "valid", grey=True)
            held = Sample.of(rows if labels is None else pad(rows, (0, labels.shape[1])))
        self.columns = columns
        return train, held
