"""A sigmoid belief net's parameters, and its Pyro model and guide."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import pyro
import torch
from pyro.distributions import Delta
from torch import Tensor, nn

from pgmzoo.core.checks import check_count
from pgmzoo.core.energy import State
from pgmzoo.core.fused import affine
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.rows import Data
from pgmzoo.core.sigmoid_net import SigmoidNet, layer_names
from pgmzoo.core.sites import Bits, param, supplied_rows
from pgmzoo.models import priors
from pgmzoo.models.layered import MOST_WEIGHTS, LayeredModel
from pgmzoo.models.recognition import Recognition, initial_weight


class SBNPrograms(LayeredModel):
    """The part of `SBN` that Pyro sees."""

    def __init__(
        self, sizes: Sequence[int], *, name: str = "", guide: Any = None, weight_prior: Any = None
    ) -> None:
        if not hasattr(sizes, "__len__") or len(sizes) < 2:
            raise ValueError(
                f"sizes must list the visible layer and at least one more, not {sizes!r}"
            )
        sizes = [check_count("a layer's size", size) for size in sizes]
        check_count(
            "the number of weights", sum(a * b for a, b in pairwise(sizes)), most=MOST_WEIGHTS
        )
        super().__init__(dict(zip(layer_names(len(sizes)), sizes, strict=True)))
        generator = make_generator(0)
        self.sizes, self.name, self.weight_prior = sizes, name, priors.as_prior(weight_prior)
        self.weights = nn.ParameterList(initial_weight(b, a, generator) for a, b in pairwise(sizes))
        self.biases = nn.ParameterList(torch.zeros(size) for size in sizes)
        self.recognition = Recognition(sizes, guide, generator)

    def site(self, name: str) -> str:
        """The name that a layer or a parameter has in Pyro."""
        return f"{self.name}.{name}" if self.name else name

    @property
    def hidden_sites(self) -> list[str]:
        return [self.site(layer) for layer in self.layers][1:]

    def model(
        self,
        x: Data = None,
        observations: State | None = None,
        *,
        rows: int | None = None,
        data_size: int | None = None,
    ) -> State:
        """The generative program. It returns every layer's value, by the layer's name.

        Args:
            x: Binary rows to observe, shape (rows, n_visible); without them `x` is drawn.
            observations: Values by site that replace `x`, as in a sleep phase.
            rows: How many rows to draw when there is no `x`: as many as `poutine.condition` or
                `do` supplies, or else one.
            data_size: The size of the data of which `x` is a mini-batch. It scales the rows
                against the prior on the weights.
        """
        drawn = None
        if self.weight_prior is not None:  # Outside the plate: all rows share the weights.
            drawn = [
                pyro.sample(self.site(f"weights.{level}"), priors.over(self.weight_prior, weight))
                for level, weight in enumerate(self.weights)
            ]
        return self.layers_down(x, observations, rows=rows, data_size=data_size, weights=drawn)

    def guide(
        self,
        x: Data = None,
        observations: State | None = None,
        *,
        rows: int | None = None,
        data_size: int | None = None,
    ) -> None:
        """The recognition program, with the arguments of `model`.

        Weights that have a prior get a point mass, so `SVI` finds their most probable values.
        """
        if self.weight_prior is not None:
            for level, weight in enumerate(self.weights):
                point = param(self.site(f"weights.{level}.point"), weight)
                pyro.sample(self.site(f"weights.{level}"), Delta(point, event_dim=2))
        self.layers_up(x, observations, data_size=data_size)

    def layers_down(
        self,
        x: Data = None,
        observations: State | None = None,
        *,
        rows: int | None = None,
        data_size: int | None = None,
        weights: list[Tensor] | None = None,
    ) -> State:
        """`model` without the prior: under the present weights, or the given ones."""
        x = self._observed(x, observations)
        weights = weights or [
            param(self.site(f"weights.{n}"), w) for n, w in enumerate(self.weights)
        ]
        biases = [param(self.site(f"biases.{n}"), bias) for n, bias in enumerate(self.biases)]
        values: State = {}
        if x is None:
            rows = rows or supplied_rows([self.site(layer) for layer in self.layers])
        with self._plate((rows or 1) if x is None else x.shape[-2], data_size):
            units = Bits(biases[-1])
            for level, layer in reversed(list(enumerate(self.layers))):
                values[layer] = pyro.sample(self.site(layer), units, obs=None if level else x)
                if level:
                    units = Bits(
                        *affine(
                            values[layer].to(biases[0].dtype), weights[level - 1], biases[level - 1]
                        )
                    )
        return values

    def layers_up(
        self, x: Data = None, observations: State | None = None, *, data_size: int | None = None
    ) -> None:
        """`guide` without the weights."""
        x = self._observed(x, observations)
        if x is None:
            raise ValueError("the guide needs rows to explain")
        self.recognition.declare(self.site(""))
        if self.recognition.program is not None:
            with pyro.poutine.scale(scale=(data_size or x.shape[-2]) / x.shape[-2]):
                self.recognition.program(x)
            return
        with self._plate(x.shape[-2], data_size):
            self.recognition(x, self.hidden_sites)

    def log_prior(self) -> Tensor | float:
        if self.weight_prior is None:
            return 0.0
        return sum(priors.over(self.weight_prior, w).log_prob(w) for w in self.weights)

    def net(self, live: bool = False) -> SigmoidNet:
        """The generative parameters as the algorithms see them; `live` ones carry gradients."""
        if live:
            return SigmoidNet(list(self.weights), list(self.biases))
        self._check_finite()
        return SigmoidNet([w.detach() for w in self.weights], [b.detach() for b in self.biases])

    def _observed(self, x: Data, observations: State | None) -> Tensor | None:
        # Beside other programs, `observations` has their sites too; but ours must be among them.
        if observations and self.site("x") not in observations:
            raise ValueError(
                f"unknown site {min(observations)!r}: only {self.site('x')!r} is observed"
            )
        x = observations[self.site("x")] if observations else x
        if x is None:
            return None
        if not isinstance(x, Tensor) or x.ndim < 2 or x.shape[-1] != self.n_visible:
            x = self.columns.read(x)
        return x.to(self.biases[0])

    @contextmanager
    def _plate(self, rows: int, data_size: int | None) -> Iterator[None]:
        size = rows if data_size is None else check_count("data_size", data_size, rows)
        batch = torch.arange(rows, device=self.biases[0].device)
        with pyro.plate(self.site("data"), size, subsample=batch, dim=-1) as replayed:
            # Pyro would rescale every site without a word.
            if replayed is not None and len(replayed) != rows:
                raise ValueError(
                    f"the guide has {len(replayed)} rows, the model {rows}; pass rows="
                )
            yield
