"""Adam on any loss that has a value for each row."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from pgmzoo.core import team
from pgmzoo.inference.batches import Batches

BETAS = 0.9, 0.99
RowLoss = Callable[[Tensor, Tensor], Tensor]  # From a batch and its rows' places in the data.


class AdamLearner:
    """Lowers a loss per row, plus `penalty`; the weight decay applies to `decayed`.

    `memory` is whatever else the loss changes as it goes.
    """

    changing = ("_optimiser", "_memory")

    def __init__(
        self,
        loss: RowLoss,
        penalty: Callable[[], Tensor | float],
        parameters: list[Tensor],
        decayed: list[Tensor],
        batches: Batches,
        memory: Sequence[Any] = (),
    ) -> None:
        self._memory, self._trained = list(memory), parameters
        self._loss, self._penalty, self._batches = loss, penalty, batches
        groups = [
            [p for p in parameters if any(p is d for d in decayed) == side]
            for side in (True, False)
        ]
        self._optimiser = torch.optim.Adam([{"params": g} for g in groups], betas=BETAS, fused=True)
        self.parameters = [parameter.detach() for parameter in parameters]

    @torch.enable_grad()
    def learn(self, batches: Tensor, weights: Tensor, rate: float, decay: float) -> None:
        decayed, others = self._optimiser.param_groups
        decayed.update(lr=rate, weight_decay=decay)
        others.update(lr=rate)
        for rows, places in zip(batches, self._batches.places, strict=True):
            self._optimiser.zero_grad()
            (self._loss(rows, places) @ weights + self._penalty()).backward()
            team.average([p.grad for p in self._trained if p.grad is not None])
            self._optimiser.step()
        self._optimiser.zero_grad()
