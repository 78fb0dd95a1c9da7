"""An energy: layers of units, their biases, and weights between pairs of layers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pgmzoo.core.products import product
from pgmzoo.core.units import Units, side_by_side

State = dict[str, Tensor]  # For some layers, a tensor of shape (..., units).
Pair = tuple[str, str]


@dataclass(frozen=True)
class Energy:
    """The unnormalised log-probability

        score(s) = offset + Σ_a (s_a · bias_a + log_base(s_a)) + coupling × Σ_ab s_a · W_ab · s_b.

    A layer has no edges within itself, so its units are independent given the other layers.
    Biases, `coupling` (..., 1) and `offset` (...) may differ from row to row.
    """

    units: dict[str, Units]
    biases: State
    weights: dict[Pair, Tensor]
    coupling: Tensor | None = None
    offset: Tensor | float = 0.0

    def field(self, layer: str, state: State) -> Tensor:
        """The total input to `layer` from its bias and from its neighbours in `state`."""
        total = self.biases[layer]
        for other, weight in self.neighbours(layer):
            if other in state:
                drive = product(state[other], weight)
                total = total + (drive if self.coupling is None else self.coupling * drive)
        return total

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
            offset = offset + (value * self.field(layer, earlier)).sum(-1)
            offset = offset + self.units[layer].log_base(value)
            earlier[layer] = value
        free = {layer: units for layer, units in self.units.items() if layer not in state}
        biases = {layer: self.field(layer, state) for layer in free}
        weights = {pair: w for pair, w in self.weights.items() if set(pair) <= free.keys()}
        return Energy(free, biases, weights, self.coupling, offset)

    def temper(self, beta: Tensor, start: State) -> Energy:
        """The energy a share `beta` (...) of the way from independent units with fields `start`."""
        share = beta.unsqueeze(-1)
        biases = {a: start[a] + share * (bias - start[a]) for a, bias in self.biases.items()}
        coupling = share if self.coupling is None else share * self.coupling
        return Energy(self.units, biases, self.weights, coupling, beta * self.offset)

    def means(self, state: State) -> State:
        """The conditional means of the layers that `state` lacks, which must not be connected."""
        absent = (layer for layer in self.units if layer not in state)
        return {layer: self.units[layer].mean(self.field(layer, state)) for layer in absent}

    def neighbours(self, layer: str) -> Iterator[tuple[str, Tensor]]:
        """Each connected layer, with the weights from it to `layer`."""
        for (first, second), weight in self.weights.items():
            if second == layer:
                yield first, weight
            elif first == layer:
                yield second, weight.T

    def size(self, layers: Iterable[str]) -> int:
        return sum(self.biases[layer].shape[-1] for layer in layers)

    def split(self, joined: Tensor, layers: Sequence[str]) -> State:
        """These layers, from their units side by side."""
        sizes = [self.size([layer]) for layer in layers]
        return dict(zip(layers, joined.split(sizes, dim=-1), strict=True))

    @property
    def blocks(self) -> list[list[str]]:
        """The layers in groups with no edges inside: in a stack, the even and the odd ones."""
        blocks: list[list[str]] = [[] for _ in self.units]
        for layer in self.units:
            adjacent = {other for other, _ in self.neighbours(layer)}
            next(block for block in blocks if adjacent.isdisjoint(block)).append(layer)
        return [block for block in blocks if block]

    @property
    def kept(self) -> list[str]:
        """The layers that remain when the largest block is summed out."""
        return self.without(max(reversed(self.blocks), key=self.size, default=[]))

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
            blocks = {b: weight.T for b, weight in self.neighbours(a)}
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

    def double(self) -> Energy:
        return self._with_each(Tensor.double)

    def detached(self) -> Energy:
        return self._with_each(Tensor.detach)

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
    parts = [state[layer] for layer in layers]
    if len(parts) == 1:
        return parts[0]
    rows = torch.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return torch.cat([part.expand(*rows, -1) for part in parts], dim=-1)


def concatenate(states: list[State]) -> State:
    return {layer: torch.cat([state[layer] for state in states]) for layer in states[0]}
