"""log Z and samples of an energy of word counts, which has one Z for each length.

A document's length is an inverse temperature for the hidden layers. So populations that anneal from
the empty document to the longest pass every length on their way, and one run gives all the Z.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.randomness import resample
from pgmzoo.core.rows import chunks
from pgmzoo.evaluation import likelihood, sampling
from pgmzoo.evaluation.populations import POPULATIONS, STUDENT, redrawn
from pgmzoo.inference import exact, lengths

_REDRAWN_AFTER = 4  # Rungs.


class Rung(NamedTuple):
    """States of h1, whose weights (populations, chains) add up to each population's Z."""

    states: Tensor
    log_weights: Tensor


def default_budget(energy: Energy) -> int:
    """Steps of one chain, in all."""
    return int(np.clip(3e11 / max(energy.connections, 1), 2e5, 3e6))


def log_partition(
    energy: Energy, totals: Tensor, method: str, budget: int | None, generator: Generator
) -> Estimate:
    """The mean log Z of documents of these lengths, with each one's as `per_row`."""
    if _enumerates(energy, method):
        return Estimate.exact_mean(lengths.log_partitions(energy, totals))
    distinct, places, counts = totals.unique(return_inverse=True, return_counts=True)
    empty = likelihood.log_partition(lengths.without_words(energy), None, generator)
    rungs = _anneal(energy, distinct.tolist(), budget, generator)
    log_zs = empty.value + torch.stack([rung.log_weights.logsumexp(1) for rung in rungs])
    values, shares = log_zs.logsumexp(1) - math.log(POPULATIONS), counts.double() / len(totals)
    value, error = float(shares @ values), float((shares @ log_zs).std()) / math.sqrt(POPULATIONS)
    # Where the populations differ widely, even the best of them may have fallen short.
    unseen = (log_zs.mean(1) + log_zs.var(1) / 2 - values).clamp(min=0).minimum(2 * log_zs.std(1))
    margin = math.hypot(STUDENT * error, empty.interval[1] - empty.value) + 1e-4
    interval = value - margin, value + margin + float(shares @ unseen)
    details = {"populations": POPULATIONS, "lengths": len(distinct)}
    return Estimate(value, interval, "estimate", "ais", values[places], details)


def sample(
    energy: Energy, totals: Tensor, method: str, budget: int | None, generator: Generator
) -> Tensor:
    """A row of counts for each of `totals`."""
    distinct, like = totals.unique().tolist(), energy.biases["x"]
    if _enumerates(energy, method):
        states, per_word, upper = lengths.every_state(energy)
        rungs: Iterator[Rung] = (Rung(states, total * per_word + upper) for total in distinct)
    else:
        rungs = _anneal(energy, distinct, budget, generator)
    hidden = like.new_zeros(len(totals), energy.size(["h1"]) + 1)
    hidden[:, -1] = totals
    for total, (states, log_weights) in zip(distinct, rungs, strict=True):
        chosen = resample(log_weights.flatten().softmax(0), int((totals == total).sum()), generator)
        hidden[totals == total, :-1] = states[chosen].to(like)
    parts = []
    for part in chunks(hidden, len(like) + int(totals.max())):
        words = energy.sized_like({"x": part[:, -1:]}).units["x"]
        parts.append(words.sample(energy.field("x", {"h1": part[:, :-1]}), generator))
    return torch.cat(parts)


def _enumerates(energy: Energy, method: str) -> bool:
    if method == "exact":
        exact.check_within(energy, exact.CHEAP, 'method="auto"')
    return method == "exact" or (method == "auto" and exact.work(energy) <= exact.CHEAP // 64)


def _anneal(
    energy: Energy, wanted: list[float], budget: int | None, generator: Generator
) -> Iterator[Rung]:
    """Pass through the rising lengths `wanted`. The weights are relative to the Z of length 0."""
    budget = budget or default_budget(energy)
    size = max(4, int(math.sqrt(budget / 8) / POPULATIONS))
    steps = max(16, budget // (POPULATIONS * size))
    ladder = np.union1d(np.geomspace(1, 1 + wanted[-1], steps) - 1, wanted)
    begun = sampling.sample(lengths.without_words(energy), POPULATIONS * size, None, generator)
    chains, stops = lengths.length_chains(energy, begun, generator), set(wanted)
    log_weights = chains.per_word.new_full((POPULATIONS, size), -math.log(size)).double()
    for rung, (length, gap) in enumerate(zip(ladder, np.diff(ladder, prepend=0), strict=True)):
        log_weights = log_weights + gap * chains.per_word.double().view_as(log_weights)
        if rung % _REDRAWN_AFTER == 0:
            chains.keep(redrawn(log_weights, generator))
            log_weights = (log_weights.logsumexp(1, True) - math.log(size)).expand_as(log_weights)
        chains.step(chains.per_word.new_tensor(length))
        if length in stops:
            yield Rung(chains.state["h1"], log_weights)
