"""Exact inference: sum out the largest block of layers, and enumerate the rest.

Where listed edges make a thin graph, elimination takes over if it is cheaper, and where all units
are Gaussian, a closed form.
"""

import math
from collections.abc import Iterator
from itertools import accumulate
from operator import mul
from types import ModuleType

import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from pgmzoo.core.energy import Energy, State, only
from pgmzoo.core.layouts import Mixed, spans
from pgmzoo.core.pairwise import without_spins
from pgmzoo.core.pinned import Pinned
from pgmzoo.core.randomness import uniform
from pgmzoo.core.units import LOW_VALUES
from pgmzoo.inference import gaussian, thin
from pgmzoo.inference.gibbs import draw_independent

# Work is counted as states × units summed out.
CHEAP = 2**33  # About a second.
LIMIT = 2**39
_WORTH_COMPILING = 2**20
_BLOCK = 2**20  # Numbers held at a time.
_LOW_STATES = 64
_PER_ENTRY = 64  # The work of a number that torch handles, with no kernel to help.


def count_states(energy: Energy) -> float:
    """How many states exact inference visits: infinitely many if they cannot be listed."""
    return _kept_units(energy).count_states(energy.size(energy.kept))


def _kept_units(energy: Energy) -> Mixed:
    return Mixed(tuple((energy.units[layer], energy.size([layer])) for layer in energy.kept))


def work(energy: Energy) -> float:
    other = shortcut(energy)
    return _PER_ENTRY * other.work(energy) if other else _enumeration_work(energy)


def shortcut(energy: Energy) -> ModuleType | None:
    """The module that does better than enumeration, if one does."""
    if gaussian.fits(energy):
        return gaussian
    return thin if _PER_ENTRY * thin.work(energy) < _enumeration_work(energy) else None


def _enumeration_work(energy: Energy) -> float:
    if energy.graphs:
        return count_states(energy) * _PER_ENTRY * energy.size(energy.units)
    return count_states(energy) * max(energy.size(energy.units) - energy.size(energy.kept), 64)


def check_within(energy: Energy, limit: int, instead: str) -> None:
    if work(energy) > limit and energy.graphs:
        raise ValueError(
            f"too large for the exact method: {energy.size(energy.units):,} units are too many to "
            f"enumerate, and eliminating them is past the limit too; use {instead}"
        )
    if work(energy) > limit:
        kept = energy.size(energy.kept)
        raise ValueError(
            f"too large for the exact method: it would enumerate {kept} units for each of "
            f"{energy.size(energy.units) - kept} others, past the limit of "
            f"2^{math.log2(limit):.0f} states × units; use {instead}"
        )


def is_chosen(energy: Energy, method: str, instead: str) -> bool:
    """Whether `method` is "exact" (refused past the limit), or "auto" where that is cheap."""
    if method == "exact":
        check_within(energy, LIMIT, instead)
    return method == "exact" or (method == "auto" and work(energy) <= CHEAP)


def decode(energy: Energy, codes: Tensor) -> State:
    """The states of the kept layers with these numbers, the first unit counting fastest."""
    if not energy.kept:
        return {}
    joined = _kept_units(energy).decode(codes, energy.size(energy.kept))
    return energy.split(joined.to(energy.parameters[0]), energy.kept)


def code_blocks(energy: Energy, count: int, width: int = 0) -> Iterator[Tensor]:
    step = max(1, _BLOCK // max(energy.size(energy.units), width))
    for first in range(0, count, step):
        yield torch.arange(first, min(first + step, count), device=energy.parameters[0].device)


def scores(energy: Energy) -> Iterator[Tensor]:
    """The float64 score of every state in the order of `decode`, a block at a time."""
    energy = energy.double()
    if not energy.kept:
        yield energy.score({}).reshape(1)
    elif rbm := _for_kernel(energy):
        yield from _compiled_scores(rbm)
    else:
        for codes in code_blocks(energy, int(count_states(energy))):
            yield energy.score(decode(energy, codes))


def log_partition(energy: Energy) -> Tensor:
    """log Z = log Σ exp(score)."""
    if other := shortcut(energy):
        return other.log_partition(energy)
    return torch.stack([block.logsumexp(0) for block in scores(energy)]).logsumexp(0)


def weighted_states(energy: Energy) -> Iterator[tuple[State, Tensor]]:
    """Blocks of every kept state, with the other layers at their means, and its probability."""
    probabilities = torch.cat(list(scores(energy))).softmax(0).to(energy.parameters[0])
    for codes in code_blocks(energy, len(probabilities)):
        kept = decode(energy, codes)
        yield kept | energy.means(kept), probabilities[codes]


def means(energy: Energy) -> State:
    """Every unit's mean."""
    if other := shortcut(energy):
        return other.means(energy)
    total: State = {}
    for state, shares in weighted_states(energy.double()):
        total = {a: total.get(a, 0) + shares @ torch.atleast_2d(state[a]) for a in energy.units}
    return total


def sample(energy: Energy, count: int, generator: Generator) -> State:
    """Independent draws of every layer."""
    if other := shortcut(energy):
        return other.sample(energy, count, generator)
    codes = torch.zeros(count, dtype=torch.int64, device=generator.device)
    first, log_total = 0, torch.tensor(-math.inf, dtype=torch.float64, device=generator.device)
    for block in scores(energy):
        # Each draw moves to this block with the block's share of the mass met so far.
        log_total = log_total.logaddexp(block.logsumexp(0))
        edges = (block - log_total).exp().cumsum(0)
        points = uniform(generator, count)
        moved = points < edges[-1]
        codes[moved] = first + torch.searchsorted(edges, points[moved], right=True)
        first += len(block)
    kept = decode(energy, codes)
    fields = energy.clamp(kept).biases
    return only(kept | draw_independent(energy, fields, count, generator), energy.units)


def _for_kernel(energy: Energy) -> Energy | None:
    """The same scores as an RBM's whose hidden units are bits, if the kernel can take it."""
    if (
        work(energy) < _WORTH_COMPILING
        or energy.graphs
        or not energy.separates(energy.kept)
        or count_states(energy) < _LOW_STATES
        or energy.coupling is not None
        or any(isinstance(units, Pinned) for units in energy.units.values())
        or not all(energy.units[layer] in LOW_VALUES for layer in energy.without(energy.kept))
        or not all(p.is_cpu and not p.requires_grad for p in energy.parameters)
    ):
        return None
    from pgmzoo.kernels.enumeration import LARGEST_FIELD

    rbm = without_spins(energy).folded(energy.kept)
    _, bias, weight = rbm.parameters
    return rbm if (bias.abs() + weight.abs().sum(0)).max() < LARGEST_FIELD else None


def _compiled_scores(energy: Energy) -> Iterator[Tensor]:
    """The same for an RBM's "x", with each field split into the low and the high units' parts."""
    from pgmzoo.kernels.enumeration import softplus_sums

    (kept,) = energy.kept
    summed, weight = "h1", energy.weights[kept, "h1"].T
    bias, padding = energy.biases[kept], (0, -len(weight) % 4)
    kinds = spans(energy.units[kept], len(bias))
    radices = (n for kind, at in kinds for n in getattr(kind, "levels", [2] * (at.stop - at.start)))
    count = next(states for states in accumulate(radices, mul) if states >= _LOW_STATES)
    low = decode(energy, torch.arange(count))[kept]
    low = low - low[0]  # The high part has the low columns at their first values.
    low_factors = pad((low @ weight.T).exp(), padding).T.contiguous().numpy()
    for codes in code_blocks(energy, int(count_states(energy)) // count, count):
        high = decode(energy, codes * count)
        high_factors = pad(energy.field(summed, high).exp_(), padding).numpy()
        sums = torch.from_numpy(softplus_sums(high_factors, low_factors))
        yield (sums + (high[kept] @ bias).unsqueeze(1) + low @ bias + energy.offset).flatten()
