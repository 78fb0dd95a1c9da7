"""An energy: layers of units, their biases, and the weights between and within layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pgmzoo.core.graphs import Edges, Graph, Matrix, times
from pgmzoo.core.layouts import beside, is_discrete, side_by_side, sized_like
from pgmzoo.core.pinned import Pinned, has_gaps, unpinned
from pgmzoo.core.products import product
from pgmzoo.core.units import Multinomial, Units

State = dict[str, Tensor]  # For some layers, a tensor of shape (..., units).
Pair = tuple[str, str]


@dataclass(frozen=True)
class Energy:
    """The unnormalised log-probability

        score(s) = offset + Σ_a (s_a · bias_a + log_base(s_a)) + coupling × Σ_ab s_a · W_ab · s_b.

    A weight is a matrix or, for a pair of layers in `graphs`, has one number for each listed edge.
    A layer with edges listed within itself is *tangled*. The units of any other are independent
    given the other layers, so they can be drawn at once and summed out.
    Biases, `coupling` (..., 1) and `offset` (...) may differ from row to row.
    """

    changing = ("biases", "weights")

    units: dict[str, Units]
    biases: State
    weights: dict[Pair, Tensor]
    coupling: Tensor | None = None
    offset: Tensor | float = 0.0
    graphs: dict[Pair, Graph] = field(default_factory=dict)

    def field(self, layer: str, state: State) -> Tensor:
        """The total input to `layer` from its bias and from its neighbours in `state`."""
        total = self.biases[layer]
        for other, weight in self.neighbours(layer):
            if other in state and self.coupling is None:
                total = times(state[other], weight, total)
            elif other in state:
                total = total + self._coupled(times(state[other], weight))
        return total

    def update(
        self, layer: str, state: State, rule: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The fields that a layer's units meet, and the values that `rule` gives them for those.

        In a tangled layer one colour follows another, and meets its new values.
        """
        outer = self.field(layer, {a: value for a, value in state.items() if a != layer})
        known = [own.values] if isinstance(own := self.units[layer], Pinned) else []
        shapes = {v.shape[:-1] for v in (outer, *known, *state.values())}
        fields = outer if len(shapes) == 1 else outer.expand(*np.broadcast_shapes(*shapes), -1)
        if layer not in self.tangled:
            return fields, rule(fields)
        edges = Edges(self.graphs[layer, layer], self.weights[layer, layer])
        fields = fields.clone()
        values = state.get(layer, torch.zeros_like(fields)).expand_as(fields).clone()
        for units, drive in edges.drives_by_colour(values):
            fields[..., units] += self._coupled(drive)
            # Pinned units know each other by their places in the whole layer.
            values[..., units] = rule(fields)[..., units] if known else rule(fields[..., units])
        return fields, values

    def score(self, state: State) -> Tensor:
        """The score of `state`, with the layers that it lacks summed out."""
        rest = self.clamp(state)
        if rest.weights:
            raise ValueError(f"cannot sum out the connected layers {next(iter(rest.weights))}")
        normalizers = [units.log_normalizer(rest.biases[a]) for a, units in rest.units.items()]
        return torch.as_tensor(sum(normalizers, rest.offset))

    def clamp(self, state: State, scored: bool = True) -> Energy:
        """The energy of the other layers, with those in `state` held at its values.

        Unless it is `scored`, it lacks their own score, which no conditional distribution needs.
        """
        offset = self.offset
        earlier: State = {}
        for layer, value in state.items() if scored else ():
            # Counting only the earlier neighbours counts each edge once.
            field = self.field(layer, earlier)
            plain = field.ndim == 1 and field.dtype == value.dtype
            offset = offset + (value @ field if plain else (value * field).sum(-1))
            offset = offset + self.units[layer].log_base(value)
            if layer in self.tangled:
                inner = self._coupled(times(value, self.matrix((layer, layer))))
                offset = offset + (value * inner).sum(-1)
            earlier[layer] = value
        free = {layer: units for layer, units in self.units.items() if layer not in state}
        biases = {layer: self.field(layer, state) for layer in free}
        weights = {pair: w for pair, w in self.weights.items() if set(pair) <= free.keys()}
        graphs = {pair: graph for pair, graph in self.graphs.items() if pair in weights}
        return Energy(free, biases, weights, self.coupling, offset, graphs)

    def given(self, rows: Tensor, scored: bool = True, gaps: bool = False) -> Energy:
        """The energy of all that these visible rows leave open.

        That includes the layer "x" if they have entries that are NaN, or if `gaps` says so.
        """
        if not (gaps or has_gaps(rows)):
            return self.clamp({"x": rows}, scored)
        return replace(self, units=self.units | {"x": Pinned(self.units["x"], rows)})

    def pins(self, layers: Collection[str]) -> Tensor | None:
        """The known values of these layers side by side, and NaN elsewhere; None if none are."""
        if "x" not in layers or not isinstance(units := self.units["x"], Pinned):
            return None
        unknown = {a: units.values.new_full((self.size([a]),), math.nan) for a in layers}
        return join(unknown | {"x": units.values}, layers)

    def sized_like(self, state: State) -> Energy:
        """The same energy. If "x" counts words, it draws as many in each row as `state` has."""
        if not self.counts_words or "x" not in state:
            return self
        return replace(self, units=self.units | {"x": sized_like(self.units["x"], state["x"])})

    def temper(self, beta: Tensor, start: State) -> Energy:
        """The energy a share `beta` (...) of the way from independent units with fields `start`."""
        share = beta.unsqueeze(-1)
        biases = {a: start[a] + share * (bias - start[a]) for a, bias in self.biases.items()}
        coupling = share if self.coupling is None else share * self.coupling
        return replace(self, biases=biases, coupling=coupling, offset=beta * self.offset)

    def means(self, state: State) -> State:
        """The conditional means of the layers that `state` lacks, which must not be connected."""
        absent = (layer for layer in self.units if layer not in state)
        return {layer: self.units[layer].mean(self.field(layer, state)) for layer in absent}

    def matrix(self, pair: Pair, weight: Tensor | None = None) -> Matrix:
        """A pair's weights, or other numbers of their shape, as a factor for `times`."""
        weight = self.weights[pair] if weight is None else weight
        return Edges(self.graphs[pair], weight) if pair in self.graphs else weight

    def products(self, pair: Pair, left: Tensor, right: Tensor) -> Tensor:
        """`left.T @ right`, in the shape of a pair's weights."""
        if pair in self.graphs:
            return self.graphs[pair].products(left, right)
        return product(left.T, right)

    def neighbours(self, layer: str) -> Iterator[tuple[str, Matrix]]:
        """Each connected layer, with the weights from it to `layer`: twice for `layer` itself."""
        for pair in self.weights:
            if pair[1] == layer:
                yield pair[0], self.matrix(pair)
            if pair[0] == layer:
                yield pair[1], self.matrix(pair).T

    def size(self, layers: Iterable[str]) -> int:
        return sum([self.biases[layer].shape[-1] for layer in layers])

    def split(self, joined: Tensor, layers: Sequence[str]) -> State:
        """These layers, from their units side by side."""
        sizes = [self.size([layer]) for layer in layers]
        return dict(zip(layers, joined.split(sizes, dim=-1), strict=True))

    @property
    def zero_fields(self) -> State:
        """The start under which every state is equally likely."""
        return {layer: torch.zeros_like(bias) for layer, bias in self.biases.items()}

    @property
    def counts_words(self) -> bool:
        return isinstance(self.units.get("x"), Multinomial)

    @cached_property
    def discrete(self) -> bool:
        return all(is_discrete(unpinned(units)) for units in self.units.values())

    @cached_property
    def tangled(self) -> list[str]:
        return [a for a, b in self.graphs if a == b]

    @cached_property
    def blocks(self) -> list[list[str]]:
        """Untangled layers in groups with no edges inside: in a stack, the even and odd ones."""
        blocks: list[list[str]] = [[] for _ in self.units]
        for layer in self.without(self.tangled):
            adjacent = {other for other, _ in self.neighbours(layer)}
            next(block for block in blocks if adjacent.isdisjoint(block)).append(layer)
        return [block for block in blocks if block]

    @cached_property
    def kept(self) -> list[str]:
        """The layers that remain when the block with the most states is summed out."""

        def extent(block: Iterable[str]) -> tuple[float, bool, int]:
            bits = sum(math.log2(self.units[a].count_states(self.size([a]))) for a in block)
            return (
                bits,
                not all(is_discrete(unpinned(self.units[a])) for a in block),
                self.size(block),
            )

        return self.without(max(reversed(self.blocks), key=extent, default=[]))

    @cached_property
    def visible_side(self) -> list[str]:
        """The layers that remain when the last block is summed out, unless that holds "x"."""
        return self.without([a for block in self.blocks[-1:] if "x" not in block for a in block])

    def without(self, layers: Iterable[str]) -> list[str]:
        return [layer for layer in self.units if layer not in layers]

    def separates(self, layers: Collection[str]) -> bool:
        """Whether every edge runs between one of `layers` and one of the others."""
        return all((a in layers) != (b in layers) for a, b in self.weights)

    def folded(self, layers: Collection[str]) -> Energy:
        """The same energy as an RBM, with `layers`, which must separate it, side by side as "x"."""
        sides = {"x": list(layers), "h1": self.without(layers)}
        units = {
            name: side_by_side([(self.units[a], self.size([a])) for a in side])
            for name, side in sides.items()
        }
        biases = {name: join(self.biases, side) for name, side in sides.items()}
        rows = []
        for a in sides["x"]:
            blocks = {b: weight.T.to_dense() for b, weight in self.neighbours(a)}
            for b in sides["h1"] - blocks.keys():
                blocks[b] = biases["x"].new_zeros(self.size([a]), self.size([b]))
            rows.append(join(blocks, sides["h1"]))
        weight = torch.cat(rows) if len(rows) > 1 else rows[0]
        return Energy(units, biases, {("x", "h1"): weight}, self.coupling, self.offset)

    @property
    def connections(self) -> int:
        return sum(weight.numel() for weight in self.weights.values())

    @property
    def parameters(self) -> list[Tensor]:
        return [*self.biases.values(), *self.weights.values()]

    def absorbed(self) -> Energy:
        """Replicated Softmax: h1's bias counts once for each word, so it joins their weights."""
        weight = self.weights["x", "h1"] + self.biases["h1"]
        biases = self.biases | {"h1": 0 * self.biases["h1"]}
        return replace(self, biases=biases, weights=self.weights | {("x", "h1"): weight})

    def double(self) -> Energy:
        return self._with_each(Tensor.double)

    def copy(self) -> Energy:
        return self._with_each(Tensor.clone)

    def detached(self) -> Energy:
        return self._with_each(Tensor.detach)

    def _coupled(self, drive: Tensor) -> Tensor:
        return drive if self.coupling is None else self.coupling * drive

    def _with_each(self, change: Callable[[Tensor], Tensor]) -> Energy:
        biases = {layer: change(bias) for layer, bias in self.biases.items()}
        weights = {pair: change(weight) for pair, weight in self.weights.items()}
        return replace(self, biases=biases, weights=weights)


def layer_names(count: int) -> list[str]:
    return ["x", *(f"h{level}" for level in range(1, count))]


def count_rows(state: State) -> int:
    return len(next(iter(state.values())))


def select(state: State, rows: Tensor | slice) -> State:
    return {layer: value[rows] for layer, value in state.items()}


def only(state: State, layers: Iterable[str]) -> State:
    return {layer: state[layer] for layer in layers}


def join(state: State, layers: Iterable[str]) -> Tensor:
    """These layers side by side. One that is the same for all rows is repeated."""
    return beside([state[layer] for layer in layers])


def concatenate(states: list[State]) -> State:
    if len(states) == 1:
        return dict(states[0])
    return {layer: torch.cat([state[layer] for state in states]) for layer in states[0]}
