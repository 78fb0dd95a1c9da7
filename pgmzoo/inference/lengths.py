"""Replicated Softmax (Salakhutdinov, Hinton 2009) with the words summed out.

A document of D words gives the hidden layers the score

    D × per_word(h1) + the upper layers' score,        per_word(h1) = log Σ_k exp(field of word k),

so its length acts as an inverse temperature. Chains that draw words freeze in long documents;
these flip hidden units directly, and trade places between lengths.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import logsigmoid, one_hot

from pgmzoo.core.energy import Energy, State, only, select
from pgmzoo.core.products import kernels_take
from pgmzoo.core.randomness import uniform
from pgmzoo.core.rows import chunks
from pgmzoo.inference import exact
from pgmzoo.inference.contrastive import Phase
from pgmzoo.inference.gibbs import sweep


def without_words(energy: Energy) -> Energy:
    """The hidden layers of an empty document."""
    return energy.clamp({"x": torch.zeros_like(energy.biases["x"])}, scored=False)


def every_state(energy: Energy) -> tuple[Tensor, Tensor, Tensor]:
    """Each state of h1, its `per_word` score, and the score that the upper layers give it."""
    energy = energy.double()
    codes = torch.arange(int(exact.count_states(energy)), device=energy.biases["x"].device)
    empty, parts = without_words(energy), []
    for block in chunks(codes.unsqueeze(1), energy.size(energy.units)):
        state = exact.decode(energy, block.squeeze(1))
        per_word = energy.field("x", state).logsumexp(1)
        parts.append((state["h1"].char(), per_word, empty.score(state)))
    states, per_word, upper = (torch.cat(part) for part in zip(*parts, strict=True))
    return states, per_word, upper


def log_partitions(energy: Energy, lengths: Tensor) -> Tensor:
    """The exact log Z for each of `lengths`."""
    (_, per_word, upper), (distinct, places) = (
        every_state(energy),
        lengths.unique(return_inverse=True),
    )
    parts = chunks(distinct.to(upper).unsqueeze(1), len(upper))
    return torch.cat([(part * per_word + upper).logsumexp(1) for part in parts])[places]


class LengthChains:
    """Chains on the hidden layers, each for a document of some length."""

    def __init__(self, energy: Energy, state: State, generator: Generator) -> None:
        self._energy, self._upper, self._generator = energy, without_words(energy), generator
        self.state = state
        self.per_word, self._gains = self._look(state["h1"])

    def step(self, lengths: Tensor) -> None:
        if self._gains.numel():
            upper = self._upper
            self.state = sweep(upper, self.state, upper.without(["h1"]), self._generator)
            self._flip(lengths, upper.field("h1", self.state))

    def _flip(self, lengths: Tensor, above: Tensor) -> None:
        """Propose one flip in proportion to how Gibbs would favour it (Zanella 2020)."""
        now, generator = self.state["h1"], self._generator
        rates = logsigmoid(lengths * self._gains + (1 - 2 * now) * above)
        chosen = (rates - uniform(generator, *rates.shape).log().neg().log()).argmax(1)
        moved = (now - one_hot(chosen, now.shape[1])).abs()
        per_word, gains = self._look(moved)
        back = logsigmoid(lengths * gains + (1 - 2 * moved) * above)
        accept = uniform(generator, len(now)).log() < rates.logsumexp(1) - back.logsumexp(1)
        self.state["h1"], self.per_word = (
            moved.where(accept[:, None], now),
            per_word.where(accept, self.per_word),
        )
        self._gains = gains.where(accept[:, None], self._gains)

    def swap(self, lengths: Tensor, gap: int) -> None:
        """Offer a trade of lengths to pairs of chains that stand `gap` apart."""
        noise = uniform(self._generator, len(lengths) + 1).cpu().numpy()
        own, scores = lengths.cpu().numpy(), self.per_word.cpu().numpy()
        places = np.arange(len(lengths))
        lower = places[:-gap][(places[:-gap] + int(noise[-1] * 2 * gap)) // gap % 2 == 0]
        gain = (own[lower] - own[lower + gap]) * (scores[lower + gap] - scores[lower])
        lower = lower[np.log1p(-noise[lower]) < gain]
        places[lower], places[lower + gap] = lower + gap, lower
        self.keep(torch.from_numpy(places).to(lengths.device))

    def keep(self, chosen: Tensor) -> None:
        # At every step, and several times as quick as `select`'s indexing.
        self.state = {layer: value.index_select(0, chosen) for layer, value in self.state.items()}
        self.per_word, self._gains = self.per_word[chosen], self._gains.index_select(0, chosen)

    @cached_property
    def _factors(self) -> Tensor:
        weight = self._energy.weights["x", "h1"]
        return torch.cat([weight, -weight], dim=1).exp()

    def _look(self, h1: Tensor) -> tuple[Tensor, Tensor]:
        """`per_word`, and what each unit's flip would add to it."""
        fields = self._energy.field("x", {"h1": h1})
        shares = fields.softmax(1)
        on, off = (shares @ self._factors).log().tensor_split(2, dim=1)
        return fields.amax(1) - shares.amax(1).log(), off.where(h1 > 0, on)


def length_chains(energy: Energy, state: State, generator: Generator) -> LengthChains:
    """Compiled where a kernel fits."""
    if not (energy.size(["h1"]) and kernels_take(*energy.parameters)):
        return LengthChains(energy, state, generator)
    from pgmzoo.inference.kernel_lengths import CompiledLengthChains

    return CompiledLengthChains(energy, state, generator)


@dataclass
class PersistentLengths:
    """The model's phase: one persistent chain for each of a batch's lengths, the shortest first."""

    changing = ("state",)

    k: int
    generator: Generator
    state: State = field(default_factory=dict)

    def __call__(self, energy: Energy, data: Phase) -> Iterator[Phase]:
        lengths, order = data.state["x"].sum(1).sort()
        hidden = energy.without(["x"])
        begun = self.state or only(
            sweep(energy, select(data.state, order), hidden, self.generator), hidden
        )
        chains = length_chains(energy, begun, self.generator)
        for step in range(self.k):
            chains.step(lengths.unsqueeze(1))
            chains.swap(lengths, 1 + len(lengths) // 4 // 2 ** (step % 5))
        self.state = chains.state
        words = energy.sized_like({"x": lengths.unsqueeze(1)}).means(self.state)
        yield Phase(words | self.state, data.weights[order])
