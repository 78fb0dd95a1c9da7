"""Fine-tuning directed layers under an RBM: contrastive wake-sleep (Hinton, Osindero, Teh 2006).

The directed layers and the guide follow any of the `objectives`, for which the RBM is a prior that
is known up to a constant. The RBM learns the states that the guide sent up to it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Generator, Size, Tensor

from pgmzoo.core.randomness import uniform
from pgmzoo.core.sites import BitVectors
from pgmzoo.inference.adam import AdamLearner
from pgmzoo.inference.particles import Particles
from pgmzoo.inference.training import Learner


class ContrastivePrior(BitVectors):
    """`log_prob` is an unnormalised `score`, and a dream `wander`s off from the last state scored.

    Beginning there, and not at equilibrium, is what makes the sleep phase contrastive.
    """

    def __init__(
        self,
        like: Tensor,
        score: Callable[[Tensor], Tensor],
        wander: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self.like, self._score, self._wander = like, score, wander
        self._scored: list[Tensor] = []  # Expanded copies share it.
        super().__init__(Size(), like.shape)

    def score(self, states: Tensor) -> Tensor:
        self._scored[:] = [states]
        return self._score(states)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._spread(self.score(value))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        assert self._wander is not None
        return self._wander(self._scored[0])


def weighted_draw(awake: Particles, site: str, generator: Generator) -> Tensor:
    """One particle's value for each row, drawn by the importance weights."""
    edges, states = awake.shares.cumsum(0), awake.latents[site]
    chosen = (edges[:-1] < uniform(generator, edges.shape[1])).sum(0)
    return states.gather(0, chosen[None, :, None].expand(-1, -1, states.shape[2]))[0]


class UpDownLearner:
    """`directed`'s loss leaves in `arrivals` each batch's states for `top` to learn from."""

    changing = ("_directed", "_top")

    def __init__(
        self, directed: AdamLearner, top: Learner, arrivals: list[Tensor], top_gain: float
    ) -> None:
        self._directed, self._top, self._arrivals, self._gain = directed, top, arrivals, top_gain
        self.parameters = directed.parameters + top.parameters

    def learn(self, batches: Tensor, weights: Tensor, rate: float, decay: float) -> None:
        self._arrivals.clear()
        self._directed.learn(batches, weights, rate, decay)
        self._top.learn(torch.stack(self._arrivals), weights, self._gain * rate, decay)
