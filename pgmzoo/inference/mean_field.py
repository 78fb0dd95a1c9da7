"""Mean field for an energy: the independent units q that are nearest to it in KL(q ‖ p).

Each layer, or each colour of a tangled one, in turn takes the field that the others' means give
it, which never lowers the bound

    log Z ≥ E_q[score] + H(q).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pgmzoo.core.energy import Energy, State

MOST_STEPS = 100
_SETTLED = 1e-4  # A mean change of the means per unit that is no longer worth a step.


class MeanField(NamedTuple):
    fields: State
    means: State


def mean_field(energy: Energy, start: State, steps: int | None = None) -> MeanField:
    """From the means `start`: `steps` sweeps from the bottom up, or until the means settle."""
    fields: State = {}
    means = {layer: start[layer] for layer in energy.units if layer in start}
    for step in range((steps or MOST_STEPS) if energy.weights else 1):
        before = dict(means)
        for layer, units in energy.units.items():
            fields[layer], means[layer] = energy.update(layer, means, units.mean)
        if steps is None and step and _change(before, means) < _SETTLED:
            break
    return MeanField(fields, means)


def bound(energy: Energy, fields: State) -> Tensor:
    """E_q[score] + H(q) for each row, in the energy's precision, where q has these fields."""
    fields = {layer: field.to(energy.biases[layer]) for layer, field in fields.items()}
    means = {layer: units.mean(fields[layer]) for layer, units in energy.units.items()}
    total = energy.score(means)
    for layer, units in energy.units.items():
        field, mean = fields[layer], means[layer]
        # E_q[log_base] stands in the score and in the entropy, with opposite signs.
        total = total - units.log_base(mean) + units.log_normalizer(field) - (mean * field).sum(-1)
    return total


def _change(before: State, after: State) -> float:
    return float(torch.stack([(after[a] - before[a]).abs().mean() for a in after]).max())
