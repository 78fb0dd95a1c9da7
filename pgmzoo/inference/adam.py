"""Adam on any loss that has a value for each row."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from pgmzoo.core import team
from pgmzoo.core.energy import State
from pgmzoo.inference.batches import Batches

BETAS = 0.9, 0.99
_STATE = "step", "exp_avg", "exp_avg_sq"
RowLoss = Callable[[Tensor, Tensor], Tensor]  # From a batch and its rows' places in the data.


def adam_step(
    parameters: Sequence[Tensor],
    gradients: Sequence[Tensor | None],
    states: Sequence[State],
    rate: float,
    maximize: bool = False,
    betas: tuple[float, float] = BETAS,
) -> None:
    """Each parameter's state begins empty. `torch.optim.Adam` takes a second to import."""
    given = [
        (p, g, s) for p, g, s in zip(parameters, gradients, states, strict=True) if g is not None
    ]
    for parameter, _, state in given:
        if not state:
            state["step"] = torch.zeros((), dtype=torch.float32, device=parameter.device)
            state["exp_avg"], state["exp_avg_sq"] = (torch.zeros_like(parameter) for _ in range(2))
    if not given:
        return
    # The fused step goes through memory in order, so all must be laid out alike.
    slopes = [g if g.stride() == p.stride() else torch.empty_like(p).copy_(g) for p, g, _ in given]
    steps, means, squares = ([own[2][name] for own in given] for name in _STATE)
    adam(
        [own[0] for own in given], slopes, means, squares, [], steps, fused=True, amsgrad=False,
        beta1=betas[0], beta2=betas[1], lr=rate, weight_decay=0, eps=1e-8, maximize=maximize,
    )  # fmt: skip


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
        self._memory, self._batches = list(memory), batches
        self._loss, self._penalty = loss, penalty
        self._trained = sorted(parameters, key=lambda p: not any(p is d for d in decayed))
        self._decayed = sum(any(p is d for d in decayed) for p in parameters)
        self._optimiser: list[State] = [{} for _ in parameters]
        self.parameters = [parameter.detach() for parameter in parameters]

    def learn(self, batches: Tensor, weights: Tensor, rate: float, decay: float) -> None:
        live = [n for n, parameter in enumerate(self._trained) if parameter.requires_grad]
        trained, states = [self._trained[n] for n in live], [self._optimiser[n] for n in live]
        plain, decayed = [p.detach() for p in trained], sum(n < self._decayed for n in live)
        for parameter in trained:
            parameter.grad = None
        for rows, places in zip(batches, self._batches.places, strict=True):
            with torch.enable_grad():
                loss, penalty = self._loss(rows, places) @ weights, self._penalty()
                total = loss + penalty if isinstance(penalty, Tensor) else loss
            # Unlike `autograd.grad`, this gives each parameter a gradient that no other shares.
            torch.autograd.backward(total, inputs=trained)
            gradients = [parameter.grad for parameter in trained]
            for parameter in trained:
                parameter.grad = None
            team.average([gradient for gradient in gradients if gradient is not None])
            for gradient, parameter in zip(gradients, plain[:decayed], strict=False):
                if decay and gradient is not None:
                    gradient.add_(parameter, alpha=decay)
            adam_step(plain, gradients, states, rate)
