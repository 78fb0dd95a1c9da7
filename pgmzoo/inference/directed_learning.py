"""Learning a directed model: its parameters, and the two losses that need no bound."""

from typing import Any

import torch
from pyro import poutine
from torch import Generator, Tensor

from pgmzoo.core.scales import Scales
from pgmzoo.core.sigmoid_net import SigmoidNet
from pgmzoo.inference.adam import RowLoss
from pgmzoo.inference.directed_exact import Enumeration
from pgmzoo.inference.directed_gibbs import PosteriorChains
from pgmzoo.inference.guides import draw
from pgmzoo.inference.particles import Program, run_awake, sample_sites


def trained_parameters(model: Program, guide: Program, rows: Tensor) -> list[Tensor]:
    """Every parameter that the two programs declare, a user's `pyro.param` included."""
    with poutine.trace(param_only=True) as tracer:
        run_awake(model, guide, 2, rows)
    nodes: Any = tracer.trace.nodes
    if not nodes:
        raise ValueError("there is nothing to train: every parameter is frozen")
    return list(dict.fromkeys(site["value"].unconstrained() for site in nodes.values()))


def stretching(loss: RowLoss, scales: Scales) -> RowLoss:
    """A loss of the visible units, as one of standardised columns whose scales it also trains."""

    def stretched(rows: Tensor, places: Tensor) -> Tensor:
        return -scales.log_density(lambda units: -loss(units, places), rows)

    return stretched if scales.span else loss


def log_prob(program: Program, rows: Tensor, hidden: dict[str, Tensor]) -> Tensor:
    """Each row's log-probability under a program whose latent sites take the given values."""
    sites = sample_sites(poutine.trace(poutine.condition(program, hidden)).get_trace(rows))
    return torch.stack([site["fn"].log_prob(site["value"]) for site in sites.values()]).sum(0)


def exact_loss(net: SigmoidNet, guide: Program, sites: list[str], generator: Generator) -> RowLoss:
    """−log p(x). The guide learns beside it from exact draws, to be of use afterwards."""

    def loss(rows: Tensor, _: Tensor) -> Tensor:
        table = Enumeration(net)
        with torch.no_grad():
            drawn = table.posterior_draws(rows, 1, generator).values()
        hidden = {site: value[0].to(rows) for site, value in zip(sites, drawn, strict=True)}
        return -table.log_likelihood(rows) - log_prob(guide, rows, hidden)

    return loss


class GibbsLoss:
    """Neal's (1992) rule: each row keeps a posterior chain, whose state is treated as observed."""

    changing = ("_hidden", "_begun")

    def __init__(
        self,
        net: SigmoidNet,
        model: Program,
        guide: Program,
        sites: list[str],
        rows: int,
        sweeps: int,
        generator: Generator,
    ) -> None:
        self._net, self._programs, self._sites = net, (model, guide), sites
        self._sweeps, self._generator = sweeps, generator
        self._hidden = torch.zeros(rows, sum(map(len, net.biases[1:])), dtype=torch.uint8)
        self._begun = torch.zeros(rows, dtype=torch.bool)

    def __call__(self, rows: Tensor, places: Tensor) -> Tensor:
        model, guide = self._programs
        places = places.cpu()
        if (new := ~self._begun[places]).any():
            self._hidden[places[new]] = draw(guide, self._sites, rows[new], 1)[0][0].to(
                self._hidden
            )
            self._begun[places] = True
        chains = PosteriorChains(
            self._net, rows, self._hidden[places].unsqueeze(0), self._generator
        )
        self._hidden[places] = moved = chains.sweep(self._sweeps).hidden[0]
        hidden = dict(zip(self._sites, self._net.split(moved.to(rows)).values(), strict=True))
        # The gradient of log p(x, h) is the delta rule: parent × (child − its probability).
        return -log_prob(model, rows, hidden) - log_prob(guide, rows, hidden)
