"""`Units.sample`, by a kernel where that pays."""

import torch
from torch import Generator, Tensor

from pgmzoo.core.layouts import Mixed, one_hot_groups, spans
from pgmzoo.core.pinned import Pinned
from pgmzoo.core.products import kernels_take
from pgmzoo.core.randomness import draw_key
from pgmzoo.core.units import Bernoulli, Gaussian, Multinomial, Spin, Units

_WORTH_COMPILING = 5000  # Units in all rows.


def draw(units: Units, field: Tensor, generator: Generator) -> Tensor:
    """Values for a `field` of shape (rows, units)."""
    if field.ndim != 2 or field.numel() < _WORTH_COMPILING or not kernels_take(field):
        return units.sample(field, generator)
    if isinstance(units, Pinned):
        return torch.where(units.open, draw(units.free, field, generator), units.values)
    if isinstance(units, Mixed):
        parts = [draw(kind, field[:, at], generator) for kind, at in spans(units, field.shape[1])]
        return torch.cat(parts, dim=1)
    if units == Spin():
        return 2 * draw(Bernoulli(), 2 * field, generator) - 1
    from pgmzoo.kernels.bernoulli import draw_rows
    from pgmzoo.kernels.draws import draw_counts, draw_normal

    fields, key = field.numpy(), draw_key(generator)
    if units in (Bernoulli(), Gaussian()):
        return torch.from_numpy((draw_rows if units == Bernoulli() else draw_normal)(fields, key))
    groups = one_hot_groups(units, field.shape[1]) or [(0, field.shape[1])]
    totals = torch.as_tensor(units.totals if isinstance(units, Multinomial) else 1)
    return torch.from_numpy(
        draw_counts(fields, groups, totals.expand(len(field), 1)[:, 0].numpy(), key)
    )
