"""Deep models from a stack of RBMs, each of which models the hidden layer of the one below."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor

from pgmzoo.core.draws import draw
from pgmzoo.core.energy import Energy
from pgmzoo.inference.completion import complete


def lift(stack: list[Energy], rows: Tensor, generator: Generator, downward: float = 1.0) -> Tensor:
    """The top hidden layer, with each layer drawn given the one below.

    `downward` is the lowest RBM's, by which it fills in missing entries.
    """
    for rbm in stack:
        rows = complete(rbm, rows.to(rbm.biases["x"]), generator, downward)
        rows = draw(rbm.units["h1"], rbm.field("h1", {"x": rows}), generator)
    return rows


def transpose(below: Energy, above: Energy) -> None:
    """Make `above` the RBM `below` upside down, with no weights to any further units.

    Its visible layer then has the distribution that `below` gives its hidden one, so the new layer
    changes nothing, and all that it learns raises the bound (Hinton, Osindero, Teh 2006).
    """
    (visible, hidden), weight = below.weights["x", "h1"].shape, above.weights["x", "h1"]
    weight.zero_()[:hidden, :visible] = below.weights["x", "h1"].T
    above.biases["x"][:hidden] = below.biases["h1"]
    above.biases["h1"][:visible] = below.biases["x"]


class Copies(NamedTuple):
    """An RBM that uses up × W upwards and down × W downwards, and gives a DBM taken × W."""

    up: int
    down: int
    taken: int


def copies(recipe: str, depth: int) -> list[Copies]:
    """For each RBM under a DBM with `depth` hidden layers (Salakhutdinov, Hinton 2009, 2012).

    A middle layer of a DBM has input from both sides, so each RBM must give only a share of what it
    gave that layer alone. The "naive" stack gives both in full, and counts the evidence twice.
    """
    if recipe == "bottom":
        return [Copies(1, 1, 1)]
    if recipe == "naive" or depth == 1:
        return [Copies(1, 1, 1)] * depth
    if recipe == "2009":
        return [Copies(2, 1, 1), *[Copies(2, 2, 1)] * (depth - 2), Copies(1, 2, 1)]
    if depth > 3:
        raise ValueError(f'pretraining="2012" is for two or three hidden layers, not {depth}')
    upper = [Copies(2, 3, 2)] if depth == 2 else [Copies(4, 3, 2), Copies(2, 4, 2)]
    return [Copies(3, 1, 1), *upper]


def compose(stack: list[Energy], recipe: list[Copies], dbm: Energy) -> None:
    """Give a DBM's lowest layers their parameters from RBMs that hold their upward weights."""
    biases = list(dbm.biases.values())[: len(stack) + 1]
    totals = [torch.zeros_like(bias) for bias in biases]
    for level, (rbm, (up, down, taken)) in enumerate(zip(stack, recipe, strict=True)):
        list(dbm.weights.values())[level].copy_(rbm.weights["x", "h1"] * taken / up)
        totals[level] += rbm.biases["x"] * taken / down
        totals[level + 1] += rbm.biases["h1"] * taken / up
    for bias, total in zip(biases, totals, strict=True):
        bias.copy_(total)
