"""Losses for Pyro's `SVI` that train models with discrete latents, by a weight for each row.

With K particles h_k from the guide, w_k = p(x, h_k) / q(h_k | x), and the bound log (Σ w_k / K).
`pgmzoo.inference.particles` states what a model and a guide must be like.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from pyro.infer import ELBO, is_validation_enabled
from torch import Tensor

from pgmzoo.core.checks import check_count
from pgmzoo.inference.baselines import Baseline
from pgmzoo.inference.particles import Particles, Program, sleep, wake

_IMPOSSIBLE = -1e3  # Stands for a log-weight of −∞ in a baseline, which may be anything finite.


def bound(log_weights: Tensor) -> Tensor:
    return log_weights.logsumexp(0) - math.log(len(log_weights))


class Objective(ELBO):
    """A loss whose value is minus a lower bound on log p(x), summed over the rows."""

    changing: tuple[str, ...] = ()
    fewest_particles = 1  # Losses that need more compare particles, and can ignore impossible ones.

    def __init__(self, num_particles: int) -> None:
        super().__init__(check_count("num_particles", num_particles, self.fewest_particles))

    @abstractmethod
    def _surrogate(self, awake: Particles, dream: Callable[[], Particles]) -> Tensor:
        """For each row, something whose gradient is the update."""

    def _value(self, log_weights: Tensor) -> Tensor:
        return bound(log_weights) if self.fewest_particles > 1 else log_weights.mean(0)

    def explain(
        self, model: Program, guide: Program, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Particles]:
        """For each row, a number with the loss's gradient; and the particles that it rests on."""
        awake = wake(model, guide, self.num_particles, *args, **kwargs)
        # A GPU would be waited for.
        if (awake.log_p.is_cpu or is_validation_enabled()) and awake.log_p.min() == -math.inf:
            impossible = awake.log_p.isneginf()
            if (impossible.all(0) if self.fewest_particles > 1 else impossible).any():
                raise ValueError(
                    "the bound is −∞: the guide drew what the model gives probability 0"
                )
        dream = partial(sleep, model, guide, self.num_particles, *args, **kwargs)
        return -awake.scale * self._surrogate(awake, dream), awake

    def differentiable_loss(
        self, model: Program, guide: Program, *args: Any, **kwargs: Any
    ) -> Tensor:
        surrogate, awake = self.explain(model, guide, *args, **kwargs)
        value = -awake.scale * self._value(awake.log_weights)
        return (value + (surrogate - surrogate.detach())).sum()

    @torch.no_grad()
    def loss(self, model: Program, guide: Program, *args: Any, **kwargs: Any) -> float:
        return self.differentiable_loss(model, guide, *args, **kwargs).item()

    def loss_and_grads(self, model: Program, guide: Program, *args: Any, **kwargs: Any) -> float:
        loss = self.differentiable_loss(model, guide, *args, **kwargs)
        if loss.requires_grad:
            loss.backward()
        return loss.item()

    def _get_trace(self, *_: Any) -> Any:
        raise NotImplementedError("these losses trace all particles at once, in `particles.wake`")


class WakeSleep(Objective):
    """Wake-sleep (Hinton, Dayan, Frey, Neal 1995).

    The model follows the ELBO. The guide lowers KL(p ‖ q) on the model's dreams.
    """

    def __init__(self, num_particles: int = 1) -> None:
        super().__init__(num_particles)

    def _surrogate(self, awake: Particles, dream: Callable[[], Particles]) -> Tensor:
        return (awake.log_p + dream().log_q).mean(0)


class RWS(Objective):
    """Reweighted wake-sleep (Bornschein, Bengio 2015).

    The model follows the K-particle bound. The guide lowers KL(p ‖ q): on the data, by the same
    weighted particles, for a share `insomnia` of its update, and on dreams for the rest.
    """

    fewest_particles = 2

    def __init__(self, num_particles: int = 5, insomnia: float = 1.0) -> None:
        super().__init__(num_particles)
        if not 0 <= insomnia <= 1:
            raise ValueError(f"insomnia must be from 0 to 1, not {insomnia!r}")
        self.insomnia = insomnia

    def _surrogate(self, awake: Particles, dream: Callable[[], Particles]) -> Tensor:
        shares, both = awake.shares, awake.log_p.add(awake.log_q, alpha=self.insomnia)
        surrogate = (shares * both.where(shares > 0, 0)).sum(0)
        if self.insomnia < 1:
            surrogate = surrogate + (1 - self.insomnia) * dream().log_q.mean(0)
        return surrogate


class VIMCO(Objective):
    """VIMCO (Mnih, Rezende 2016): an unbiased gradient of the K-particle bound.

    A particle's baseline is the bound with its weight replaced by the others' geometric mean.
    """

    fewest_particles = 2

    def __init__(self, num_particles: int = 5) -> None:
        super().__init__(num_particles)

    def _surrogate(self, awake: Particles, dream: Callable[[], Particles]) -> Tensor:
        log_q = awake.log_q
        log_w = awake.log_p - log_q
        value, fixed = bound(log_w), log_w.detach()
        finite = fixed.nan_to_num(neginf=_IMPOSSIBLE)
        typical = (finite.sum(0) - finite) / (len(fixed) - 1)
        without = _log_sum_of_others(fixed).logaddexp(typical) - math.log(len(fixed))
        return value + ((value.detach() - without) * log_q).sum(0)


def _log_sum_of_others(log_w: Tensor) -> Tensor:
    """From the sums before and after each particle; taking it from the total would cancel."""
    nothing = torch.full_like(log_w[:1], -math.inf)
    before = torch.cat([nothing, log_w[:-1].logcumsumexp(0)])
    after = torch.cat([log_w[1:].flip(0).logcumsumexp(0).flip(0), nothing])
    return before.logaddexp(after)


class NVIL(Objective):
    """Neural variational inference (Mnih, Gregor 2014): the ELBO's gradient, with baselines.

    Args:
        num_particles: Draws per row, which are averaged.
        layered: Promises that model and guide are chains, in opposite directions, in which each
            site depends on the last alone. Each layer then has its own, quieter learning signal.
        normalize: Divides a learning signal by its running deviation where that is above 1. This
            keeps the direction of the guide's gradient but not its length.
    """

    changing = ("_baselines",)

    def __init__(
        self, num_particles: int = 1, layered: bool = False, normalize: bool = False
    ) -> None:
        super().__init__(num_particles)
        self.layered, self.normalize = layered, normalize
        self._baselines: dict[str, Baseline] = {}

    def _surrogate(self, awake: Particles, dream: Callable[[], Particles]) -> Tensor:
        log_p, log_q = awake.log_p, awake.log_q
        signal, surrogate, names = awake.log_weights, log_p, list(awake.guide_terms)
        inputs = list(awake.observed.values())
        if not self.layered:
            return (log_p + self._centred("all", signal, inputs) * log_q).mean(0)
        below = list(awake.model_terms)[::-1]
        if below[1:] != names:
            raise ValueError(
                "layered=True needs one observed site, and a guide in the model's reverse order"
            )
        for name, child in zip(names, below, strict=False):
            surrogate = surrogate + self._centred(name, signal, inputs) * awake.guide_terms[name]
            # No layer above this one can change these two terms.
            signal = signal - (awake.model_terms[child] - awake.guide_terms[name]).detach()
            inputs = [awake.latents[name]]
        return surrogate.mean(0)

    def _centred(self, name: str, signal: Tensor, inputs: list[Tensor]) -> Tensor:
        parts = [value.detach().nan_to_num().reshape(*signal.shape, -1) for value in inputs]
        features = torch.cat([signal.new_zeros(*signal.shape, 1), *parts], dim=-1).to(signal)
        if name not in self._baselines:
            self._baselines[name] = Baseline(features.shape[-1], signal)
        return self._baselines[name].centre(signal, features, self.normalize)
