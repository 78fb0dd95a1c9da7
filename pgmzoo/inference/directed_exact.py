"""Exact inference in a sigmoid belief net: sum out one layer at a time, from the top."""

import math
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import State
from pgmzoo.core.pinned import Pinned
from pgmzoo.core.randomness import uniform
from pgmzoo.core.rows import chunks
from pgmzoo.core.sigmoid_net import SigmoidNet
from pgmzoo.core.sites import bit_vectors
from pgmzoo.core.units import Bernoulli

# Work is the size of the largest table.
CHEAP = 2**22
LIMIT = 2**26


def work(net: SigmoidNet) -> int:
    visible, *hidden = net.sizes.values()
    pairs = [2 ** (a + b) for a, b in pairwise(hidden)]
    return max([2 ** hidden[0] * max(visible, hidden[0]), *pairs])


def check_within(net: SigmoidNet, limit: int, instead: str) -> None:
    if work(net) > limit:
        raise ValueError(
            f"too large for the exact method: enumerating layers of {list(net.sizes.values())} "
            f"units takes a table of 2^{math.log2(work(net)):.0f} numbers, past the limit of "
            f"2^{math.log2(limit):.0f}; use {instead}"
        )


class Enumeration:
    """Every state of each hidden layer, with its prior probability. Gradients pass through."""

    def __init__(self, net: SigmoidNet) -> None:
        self._net = net
        self._states = [bit_vectors(len(bias), bias) for bias in net.biases[1:]]
        self._log_prior = _log_probs(self._states[-1], net.biases[-1].unsqueeze(0)).squeeze(1)
        if net.top_score is not None:
            self._log_prior = torch.cat(
                [net.top_score(part) for part in self._states[-1].split(1024)]
            )
        self._joints: list[Tensor] = []  # log p(a layer's state, the state above it)
        for level in reversed(range(1, len(self._states))):
            fields = net.field(level, self._states[level])
            self._joints.insert(0, _log_probs(self._states[level - 1], fields) + self._log_prior)
            self._log_prior = self._joints[0].logsumexp(1)
        self._fields = net.field(0, self._states[0])
        self._slopes, self._costs = net.visible.terms(self._fields)

    def log_likelihood(self, rows: Tensor) -> Tensor:
        return torch.cat([self._log_joint(part).logsumexp(1) for part in self._chunks(rows)])

    def posterior_means(self, rows: Tensor) -> State:
        # Given h1, the layers above do not depend on the row.
        expected = [self._states[0]]
        for states in self._states[1:]:
            for earlier in reversed(self._joints[: len(expected)]):
                states = earlier.softmax(1) @ states
            expected.append(states)
        table = torch.cat(expected, dim=1)
        means = [self._log_joint(part).softmax(1) @ table for part in self._chunks(rows)]
        return self._net.split(torch.cat(means))

    def posterior_draws(self, rows: Tensor, count: int, generator: Generator) -> State:
        """Shape (count, rows, units) for each layer."""
        firsts = []
        for part in self._chunks(rows):
            own = torch.arange(len(part), device=generator.device).expand(count, -1)
            firsts.append(_pick(self._log_joint(part), own, generator))
        codes = [torch.cat(firsts, dim=1)]
        for joint in self._joints:
            codes.append(_pick(joint, codes[-1], generator))
        layers = zip(self._net.hidden, self._states, codes, strict=True)
        return {layer: states.to(torch.int8)[code] for layer, states, code in layers}

    def fill(self, rows: Tensor, draws: int | None, generator: Generator) -> Tensor:
        """Completions of rows with gaps, shape (draws, rows, units); for None, their one mean."""
        units = self._net.visible
        if draws:
            h1 = self.posterior_draws(rows, draws, generator)["h1"].to(self._fields)
            return Pinned(units, rows).sample(self._net.field(0, h1), generator)
        table = units.mean(self._fields)
        means = torch.cat([self._log_joint(p).softmax(1) @ table for p in self._chunks(rows)])
        return means.where(rows.isnan(), rows).unsqueeze(0)

    def _chunks(self, rows: Tensor) -> Iterator[Tensor]:
        return chunks(rows, min(len(self._fields), 2**15))

    def _log_joint(self, rows: Tensor) -> Tensor:
        """log p(row, h1), shape (rows, states)."""
        rows = rows.to(self._fields)
        known = ~rows.isnan()
        costs = self._costs.sum(1) if known.all() else known.to(rows) @ self._costs.T
        rows = rows.where(known, 0)
        base = torch.as_tensor(self._net.visible.log_base(rows)).unsqueeze(-1)
        return rows @ self._slopes.T + (self._log_prior - costs) + base.to(rows)


def _log_probs(states: Tensor, fields: Tensor) -> Tensor:
    """log p(state | field), shape (states, fields)."""
    return states @ fields.T - Bernoulli().log_normalizer(fields)


def _pick(logits: Tensor, rows: Tensor, generator: Generator) -> Tensor:
    """For each entry of `rows`, a column drawn by that row of `logits`."""
    count, width = logits.shape
    edges = logits.softmax(1).cumsum(1).clamp(max=1) + torch.arange(count).to(logits).unsqueeze(1)
    places = torch.searchsorted(edges.flatten(), rows + uniform(generator, *rows.shape), right=True)
    return (places - rows * width).clamp(0, width - 1)
