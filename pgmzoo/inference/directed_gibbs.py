"""Gibbs chains on the posterior of a sigmoid belief net. They run on the CPU, wherever it lives."""

from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import pad

from pgmzoo.core.layouts import one_hot_groups, real_span
from pgmzoo.core.pinned import Pinned
from pgmzoo.core.randomness import draw_key
from pgmzoo.core.sigmoid_net import SigmoidNet
from pgmzoo.core.units import Bernoulli, Multinomial, Spin, Units
from pgmzoo.inference.row_chains import SOFTENING

_LONGEST_CALL = 5_000_000_000  # Multiplications; between calls Python can notice Ctrl-C.


class PosteriorChains:
    """Chains on the path f_β(h) = q(h)^(1 − β) p(x, h)^β, where q has independent units.

    A net with a `top_score` must be one whose top two layers are an RBM; p then lacks its 1 / Z.

    Args:
        x: The rows, shape (rows, visible units).
        hidden: All hidden units side by side, shape (chains, rows, hidden units).
        start: The logits of q, shape (rows, hidden units); not needed at β = 1.
    """

    def __init__(
        self,
        net: SigmoidNet,
        x: Tensor,
        hidden: Tensor,
        generator: Generator,
        start: Tensor | None = None,
    ) -> None:
        from pgmzoo.kernels.sigmoid_sweeps import make_net

        weights, biases = (
            [p.detach().cpu().numpy() for p in ps] for ps in (net.weights, net.biases)
        )
        if net.visible == Spin():  # As bits, whose fields are twice as strong.
            weights[0], biases[0] = 2 * weights[0], 2 * biases[0]
        self._model, self._generator, self._visible = net, generator, x.shape[1]
        self._net = make_net(
            weights, biases, net.top_score is not None, _layout(net.visible, x.shape[1])
        )
        self._states = pad(hidden.to("cpu", torch.uint8), (x.shape[1], 0))
        self.observe(x)
        self._start = (
            (torch.zeros(1, hidden.shape[-1]) if start is None else start)
            .cpu()
            .double()
            .contiguous()
        )
        self._key, self._clock = draw_key(generator), 0

    @property
    def hidden(self) -> Tensor:
        """The present states, as a view."""
        return self._states[..., self._visible :]

    def observe(self, x: Tensor) -> None:
        self._x, x = x.detach(), x.detach().cpu().double()
        counts, values = (~x.isnan()).double(), x.nan_to_num()
        if isinstance(self._model.visible, Multinomial):
            counts[:, 0] = values.sum(1)
        self._log_base = self._model.visible.log_base(values)
        values = values.clamp(min=0) if self._model.visible == Spin() else values
        self._rows = torch.stack([values, counts], dim=1).numpy()

    def completed(self, drawn: bool) -> Tensor:
        net, units = self._model, Pinned(self._model.visible, self._x)
        field = net.field(0, net.split(self.hidden)["h1"].to(net.biases[0]))
        return units.sample(field, self._generator) if drawn else units.mean(field)

    def keep(self, chosen: Tensor) -> None:
        self.hidden.copy_(self.hidden[chosen, torch.arange(chosen.shape[1])])

    def sweep(self, steps: int) -> "PosteriorChains":
        self.anneal(torch.ones(1).expand(steps + 1))
        return self

    def visit(self, steps: int) -> Tensor:
        return torch.stack([self.sweep(1).hidden.clone() for _ in range(steps)])

    def anneal(self, betas: Tensor) -> Tensor:
        """Move through `betas` and return the log-weights, shape (chains × rows,)."""
        from pgmzoo.kernels.sigmoid_sweeps import run_posterior_sweeps

        states, start = self._states.flatten(0, 1).numpy(), self._start.numpy()
        total = np.zeros(len(states))
        steps = max(16, _LONGEST_CALL // (len(states) * (len(self._net.weights) + 2000)))
        for first in range(0, len(betas) - 1, steps):
            part = betas[first : first + steps + 1].double().contiguous().numpy()
            total += run_posterior_sweeps(
                self._net, self._rows, states, start, part, self._key, self._clock
            )
            self._clock += len(part) - 1
        normalizer = (betas[-1].item() - betas[0].item()) * (
            Bernoulli().log_normalizer(self._start) + self._log_base
        )
        return (torch.from_numpy(total).view(self._states.shape[:2]) + normalizer).flatten()


def _layout(units: Units, size: int) -> tuple[int, int, Any]:
    """Where the bits end, where the Gaussian units end, and the softmax groups."""
    groups = [(0, size)] if isinstance(units, Multinomial) else one_hot_groups(units, size)
    end = groups[0][0] if groups else size
    reals = real_span(units, size)
    return reals.start if reals else end, end, np.array(groups, np.int64).reshape(-1, 2)


def chains_near(
    net: SigmoidNet, x: Tensor, means: Tensor, count: int, generator: Generator
) -> PosteriorChains:
    """`count` chains for each row, at β = 0 on a path that begins near `means`."""
    start = Bernoulli().field_for(means, SOFTENING)
    hidden = Bernoulli().sample(start.expand(count, -1, -1), generator)
    return PosteriorChains(net, x, hidden, generator, start)
