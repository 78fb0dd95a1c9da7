"""Questions put to a guide of binary layers, in bounded memory."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import torch
from pyro import poutine
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from pgmzoo.core.recording import Direct, record
from pgmzoo.core.sites import unlisted_params
from pgmzoo.inference.delta_wake import Layered, guess
from pgmzoo.inference.particles import Program, run_particles

_AT_A_TIME = 2**21  # Particles × rows × units.


class _AtMeans(Messenger):
    def _pyro_sample(self, site: Any) -> None:
        if not site["is_observed"] and not site_is_subsample(site):
            site["value"], site["done"] = site["fn"].mean, True


def portions(rows: Tensor, particles: int, units: int) -> Iterator[tuple[Tensor, list[int]]]:
    """Parts of the rows, each with counts of particles that add up to `particles`."""
    most = max(1, min(particles, _AT_A_TIME // units))
    counts = [min(most, particles - first) for first in range(0, particles, most)]
    for part in rows.split(max(1, _AT_A_TIME // (most * units))):
        yield part, counts


@torch.no_grad()
@unlisted_params()
def propagate(guide: Program, sites: list[str], rows: Tensor) -> list[Tensor]:
    """Each site's means, with each layer given the means of the one below."""
    if isinstance(guide, Direct):
        nodes: dict[str, Any] = record(lambda: guide(rows), (), lambda _, site: site.mean)
    else:
        with _AtMeans():
            nodes = poutine.trace(guide).get_trace(rows).nodes
    return [nodes[site]["value"] for site in sites]


@torch.no_grad()
@unlisted_params()
def draw(guide: Program, sites: list[str], rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`count` draws of the sites side by side, and the sum of their conditional means."""
    if isinstance(guide, Layered) and (ladder := guide.ladder()).takes(rows, count):
        values, logits = guess(ladder, rows, count)
        means = [field.sigmoid_().expand(count, -1, -1) for field in logits]
    else:
        found = run_particles(guide, count, [rows], {}).sites
        values, means = [found[s]["value"] for s in sites], [found[s]["fn"].mean for s in sites]
    return torch.cat(values, dim=-1), torch.cat([mean.sum(0) for mean in means], dim=-1)


def sample(
    guide: Program, sites: list[str], rows: Tensor, count: int, units: int
) -> tuple[Tensor, Tensor]:
    """Draws as int8, shape (count, rows, hidden units), and the guide's marginal means."""
    if isinstance(rows, Tensor) and count * len(rows) * units <= _AT_A_TIME:
        drawn, summed = draw(guide, sites, rows, count)
        return drawn.char(), summed / count
    values, means, first = torch.empty(0), [], 0
    for part, counts in portions(rows, count, units):
        places, total = slice(first, first := first + len(part)), torch.zeros(())
        for end, some in zip(accumulate(counts), counts, strict=True):
            drawn, summed = draw(guide, sites, part, some)
            if not values.numel():
                values = drawn.new_empty(count, len(rows), drawn.shape[2], dtype=torch.int8)
            values[end - some : end, places], total = drawn, summed + total
        means.append(total / count)
    return values, torch.cat(means)
