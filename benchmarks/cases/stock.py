"""A directed net on Pyro's own distributions, as its documentation would have it written."""

from typing import Any

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from torch import Tensor, nn

from benchmarks.cases.inputs import LEVELS
from benchmarks.cases.plain import parts


class StockNet(nn.Module):
    """It has copies of the lowest `depth` layers of a net, and takes rows of its visible units."""

    def __init__(self, model: Any, kind: str, depth: int = 2) -> None:
        super().__init__()
        net, self.kind = model.net(), kind
        self.top = nn.Parameter(net.biases[depth].clone())
        self.log_scale = nn.Parameter(torch.zeros(len(model.scale))) if len(model.scale) else None
        self.down = nn.ModuleList(map(_linear, net.weights[:depth], net.biases))
        ups = [_linear(*layer.first_layer()) for layer in model.recognition.layers]
        tied = [_linear(w.T, b) for w, b in zip(net.weights, net.biases[1:], strict=True)]
        self.up = nn.ModuleList((ups + tied[len(ups) :])[:depth])

    def model(self, x: Tensor, observations: Any = None) -> list[Tensor]:
        pyro.module("stock", self)
        with pyro.plate("data", len(x)):
            logits = self.top
            for level in range(len(self.down), 0, -1):
                above = pyro.sample(f"h{level}", dist.Bernoulli(logits=logits).to_event(1))
                logits = self.down[level - 1](above)
            fields, values = parts(self.kind, logits), parts(self.kind, x)
            return [self._observe(kind, fields[kind], values[kind]) for kind in fields]

    def _observe(self, kind: str, field: Tensor, x: Tensor) -> Tensor:
        if kind == "multinomial":
            return pyro.sample(kind, dist.Multinomial(60, logits=field), obs=x)
        if kind == "categorical":
            field, x = field.unflatten(-1, (-1, LEVELS)), x.unflatten(-1, (-1, LEVELS)).argmax(-1)
            units = dist.Categorical(logits=field)
        elif kind == "gaussian":
            units = dist.Normal(field, self.log_scale.exp())
        elif kind == "spin":
            units, x = dist.Bernoulli(logits=2 * field), (x + 1) / 2
        else:
            units = dist.Bernoulli(logits=field)
        return pyro.sample(kind, units.to_event(1), obs=x)

    def guide(self, x: Tensor, observations: Any = None) -> None:
        pyro.module("stock", self)
        with pyro.plate("data", len(x)):
            for level, layer in enumerate(self.up, start=1):
                x = pyro.sample(f"h{level}", dist.Bernoulli(logits=layer(x)).to_event(1))

    @torch.no_grad()
    def sample(self, like: Tensor) -> list[Tensor]:
        return poutine.uncondition(self.model)(like)

    @torch.no_grad()
    def guess(self, x: Tensor, particles: int) -> Any:
        with pyro.plate("particles", particles, dim=-2):
            return poutine.trace(self.guide).get_trace(x)

    @torch.no_grad()
    def importance(self, rows: Tensor, particles: int) -> Tensor:
        bounds = []
        for x in rows.split(max(1, 2000 // particles)):
            guide = self.guess(x, particles)
            with pyro.plate("particles", particles, dim=-2):
                model = poutine.trace(poutine.replay(self.model, guide)).get_trace(x)
            bounds.append((_log_prob(model) - _log_prob(guide)).logsumexp(0))
        return torch.cat(bounds)

    @torch.no_grad()
    def means(self, x: Tensor) -> Tensor:
        for layer in self.up:
            x = layer(x).sigmoid()
        return x


def _log_prob(trace: Any) -> Tensor:
    sites = poutine.util.prune_subsample_sites(trace).nodes.values()
    return sum(site["fn"].log_prob(site["value"]) for site in sites if site["type"] == "sample")


def _linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(*weight.shape)
    layer.load_state_dict({"weight": weight.T, "bias": bias})
    return layer
