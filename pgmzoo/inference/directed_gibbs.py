"""Gibbs chains on the posterior of a sigmoid belief net. They run on the CPU, wherever it lives."""

import warnings

import numpy as np
import torch
from torch import Generator, Tensor

from pgmzoo.core.checks import MixingWarning
from pgmzoo.core.randomness import draw_key
from pgmzoo.core.sigmoid_net import SigmoidNet
from pgmzoo.core.units import Bernoulli

_LONGEST_CALL = 5_000_000_000  # Multiplications; between calls Python can notice Ctrl-C.


class PosteriorChains:
    """Chains on the path f_β(h) = q(h)^(1 − β) p(x, h)^β, where q has independent units.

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

        self._net = make_net(
            *([p.detach().cpu().numpy() for p in part] for part in (net.weights, net.biases))
        )
        parts = x.to("cpu", torch.uint8).expand(len(hidden), -1, -1), hidden.to("cpu", torch.uint8)
        self._states, self._visible = torch.cat(parts, dim=-1), x.shape[1]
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

    @property
    def visible(self) -> Tensor:
        return self._states[..., : self._visible]

    def sweep(self, steps: int) -> "PosteriorChains":
        self.anneal(torch.ones(1).expand(steps + 1))
        return self

    def anneal(self, betas: Tensor) -> Tensor:
        """Move through `betas` and return the log-weights, shape (chains × rows,)."""
        from pgmzoo.kernels.sigmoid_sweeps import run_posterior_sweeps

        states, start = self._states.flatten(0, 1).numpy(), self._start.numpy()
        total = np.zeros(len(states))
        steps = max(16, _LONGEST_CALL // (len(states) * (len(self._net.weights) + 2000)))
        for first in range(0, len(betas) - 1, steps):
            part = betas[first : first + steps + 1].double().contiguous().numpy()
            total += run_posterior_sweeps(self._net, states, start, part, self._key, self._clock)
            self._clock += len(part) - 1
        normalizer = (betas[-1].item() - betas[0].item()) * Bernoulli().log_normalizer(self._start)
        return (torch.from_numpy(total).view(self._states.shape[:2]) + normalizer).flatten()


def start_from(means: Tensor, chains: int, generator: Generator) -> tuple[Tensor, Tensor]:
    """Logits near `means`, softened to reach what a guide overlooks, and draws from them."""
    logits = Bernoulli().field_for(means, 25)
    return logits, Bernoulli().sample(logits.expand(chains, -1, -1), generator)


def posterior_draws(
    net: SigmoidNet, x: Tensor, means: Tensor, shape: tuple[int, int], generator: Generator
) -> Tensor:
    """Shape (chains, draws, rows, hidden units), after annealing from near `means`."""
    start, hidden = start_from(means, shape[0], generator)
    chains = PosteriorChains(net, x, hidden, generator, start)
    warm_up = max(shape[1] // 2, 20)
    chains.anneal(torch.linspace(0, 1, warm_up + 1))
    chains.sweep(warm_up)
    draws = torch.empty(*shape, *means.shape, dtype=torch.int8)
    for draw in range(shape[1]):
        draws[:, draw] = chains.sweep(1).hidden
    _warn_if_unmixed(draws)
    return draws


def _warn_if_unmixed(draws: Tensor) -> None:
    """Chains that are frozen at different values have no R-hat, so compare their means."""
    means = torch.stack([chain.sum(0, dtype=torch.int32) for chain in draws]) / draws.shape[1]
    stuck = (means.amax(0) - means.amin(0)).amax(1) > 0.9
    if draws.shape[1] >= 20 and stuck.any():
        warnings.warn(
            f"the chains have not mixed for {int(stuck.sum())} of {len(stuck)} rows: each keeps to "
            "its own explanation, so the means are rough; more chains or draws would help",
            MixingWarning,
            stacklevel=4,
        )
