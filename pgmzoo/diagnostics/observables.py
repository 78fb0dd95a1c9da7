"""What is watched of a chain: its energy, and each unit's mean given all the others.

Such a mean has the unit's own expectation, but is smooth where the unit is a bit.
"""

from typing import Any

import torch
from torch import Tensor

from pgmzoo.core.energy import Energy, State
from pgmzoo.core.layouts import sized_like
from pgmzoo.core.sigmoid_net import SigmoidNet
from pgmzoo.core.units import Bernoulli, Units, log_prob
from pgmzoo.models.directed import DirectedModel
from pgmzoo.models.undirected import EnergyModel

Sampled = EnergyModel | DirectedModel


def check_sampled(model: Any) -> None:
    if not isinstance(model, Sampled):
        raise ValueError(
            f"there are diagnostics for an RBM, DBM, BoltzmannMachine, SBN or DBN, not for a "
            f"{type(model).__name__}; a Hopfield net has them as net.machine(temperature)"
        )


def observe(model: Sampled, state: State) -> tuple[Tensor, State]:
    """The energy and the conditional means of states of every layer, shape (states, units)."""
    state = {layer: values.double() for layer, values in state.items()}
    if isinstance(model, EnergyModel):
        return _undirected(model.energy().double().sized_like(state), state)
    return _directed(model.net().double(), state)


def _undirected(energy: Energy, state: State) -> tuple[Tensor, State]:
    means = {
        layer: units.mean(energy.field(layer, state).expand_as(state[layer]))
        for layer, units in energy.units.items()
    }
    return -energy.score(state), means


def _directed(net: SigmoidNet, state: State) -> tuple[Tensor, State]:
    values = [state[layer] for layer in net.sizes]
    units = [sized_like(net.visible, values[0]), *(Bernoulli() for _ in net.hidden)]
    fields = [net.field(level, above) for level, above in enumerate(values[1:])]
    fields.append(net.biases[-1].expand_as(values[-1]))
    scores = list(map(log_prob, units, fields, values))
    given_rest = [fields[0]] + [
        fields[level + 1]
        + _evidence(units[level], fields[level], values[level], values[level + 1], w)
        for level, w in enumerate(net.weights)
    ]
    if net.top_score is not None:  # The top two layers are an RBM.
        scores[-1] = net.top_score(values[-1])
        given_rest[-1] = net.biases[-1] + values[-2] @ net.weights[-1].T
    means = [own.mean(field) for own, field in zip(units, given_rest, strict=True)]
    return -torch.stack(scores).sum(0), dict(zip(net.sizes, means, strict=True))


def _evidence(units: Units, field: Tensor, below: Tensor, above: Tensor, weight: Tensor) -> Tensor:
    """log p(below | a unit above is on) − log p(below | it is off), for each such unit."""
    signs = 1 - 2 * above
    flipped = [units.log_normalizer(field + signs[:, [n]] * row) for n, row in enumerate(weight)]
    change = torch.stack(flipped, dim=1) - units.log_normalizer(field).unsqueeze(1)
    return below @ weight.T - signs * change
