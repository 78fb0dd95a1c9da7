"""Fine-tuning directed layers under an RBM: contrastive wake-sleep (Hinton, Osindero, Teh 2006).

The directed layers and the guide follow any of the `objectives`, for which the RBM is a prior that
is known up to a constant. The RBM learns the states that the guide sent up to it.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Generator, Size, Tensor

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

    def log_prob(self, value: Tensor) -> Tensor:
        self._scored[:] = [value]
        return self._spread(self._score(value))

    def sample(self, sample_shape: Any = ()) -> Tensor:
        assert self._wander is not None
        return self._wander(self._scored[0])


def weighted_draw(awake: Particles, site: str, generator: Generator) -> Tensor:
    """One particle's value for each row, drawn by the importance weights."""
    shares = (awake.log_p - awake.log_q).detach().softmax(0)
    chosen = torch.multinomial(shares.T, 1, generator=generator).squeeze(1)
    return awake.latents[site][chosen, torch.arange(len(chosen))]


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
