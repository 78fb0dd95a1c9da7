"""NVIL's baseline: a running mean, and a small network that predicts the rest of a signal."""

import torch
from torch import Tensor, nn

from pgmzoo.core.energy import State
from pgmzoo.inference.adam import adam_step

_HIDDEN = 100
_MEMORY = 0.8


class Baseline:
    """It trains itself, so `SVI` and the parameter store need not know of it."""

    changing = ("_net", "_optimiser", "_mean", "_variance", "_updates")

    def __init__(self, features: int, like: Tensor) -> None:
        output = nn.Linear(_HIDDEN, 1)
        for parameter in output.parameters():
            nn.init.zeros_(parameter)
        self._net = nn.Sequential(nn.Linear(features, _HIDDEN), nn.Tanh(), output).to(like)
        self._optimiser: list[State] = [{} for _ in self._net.parameters()]
        self._mean, self._variance = like.new_zeros(()), like.new_zeros(())
        self._updates = 0

    def centre(self, signal: Tensor, features: Tensor, normalize: bool) -> Tensor:
        """The signal less what earlier batches predict for it, which leaves gradients unbiased."""
        rest = signal - self._mean - 10 * self._net(features).squeeze(-1)
        centred = rest.detach() / (self._variance.sqrt().clamp(min=1) if normalize else 1)
        if torch.is_grad_enabled():
            loss = (rest - rest.detach().mean() * (self._updates == 0)).square().mean()
            own = list(self._net.parameters())
            plain, gradients = [p.detach() for p in own], torch.autograd.grad(loss, own)
            adam_step(plain, gradients, self._optimiser, 3e-3, betas=(0.9, 0.999))
            share = 1 - _MEMORY if self._updates else 1.0
            self._mean += share * rest.detach().mean()
            self._variance.lerp_(rest.detach().var(correction=0), share)
            self._updates += 1
        return centred
