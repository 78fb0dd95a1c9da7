"""The Pyro model and guide of a net with directed sigmoid layers."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any, cast

import pyro
import torch
from pyro.distributions import Delta
from torch import Tensor, nn

from pgmzoo.core.checks import check_count
from pgmzoo.core.energy import State
from pgmzoo.core.layouts import sized_like
from pgmzoo.core.pinned import may_have_gaps
from pgmzoo.core.recording import Direct, plate, sample
from pgmzoo.core.rows import Data
from pgmzoo.core.sites import Bits, Layer, bits_below, module_params, param, supplied_rows
from pgmzoo.core.units import Bernoulli
from pgmzoo.inference.delta_wake import Ladder, Layered, Link
from pgmzoo.inference.particles import Program
from pgmzoo.models import priors
from pgmzoo.models.layered import LayeredModel, stacked_layers
from pgmzoo.models.recognition import Perceptron, Recognition


class DirectedPrograms(LayeredModel):
    """The part of `SBN` and `DBN` that Pyro sees. They differ in how the top layer is drawn."""

    weights: nn.ParameterList
    biases: nn.ParameterList
    recognition: Recognition

    def __init__(self, sizes: Sequence[int], visible: Any, name: str, weight_prior: Any) -> None:
        super().__init__(stacked_layers(sizes), visible)
        self.name = name
        self.weight_prior = priors.as_prior(weight_prior)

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
            x: Rows to observe, shape (rows, n_visible); without them `x` is drawn. NaN is summed
                out. At the site, a category is its place among its column's levels.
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
        biases, own = self._declared("biases"), drawn or self._declared("weights")
        observed = self._as_site(x, observations)
        return self._descend(*self._top(own, biases), observed, rows, data_size, transcribed=True)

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
        observed = self._as_site(x, observations)
        if observed is not None and self.columns.encodes:
            observed = self._stretched(cast(Any, self.columns).units_of(observed, self._like))
        self._ascend(self.hidden_sites, observed, data_size)

    def layers_down(
        self,
        x: Data = None,
        observations: State | None = None,
        *,
        rows: int | None = None,
        data_size: int | None = None,
    ) -> State:
        """`model` without the prior, and with `x` as the visible units hold it."""
        top = self._top(self._declared("weights"), self._declared("biases"))
        return self._descend(*top, self._observed(x, observations), rows, data_size)

    def layers_up(
        self, x: Data = None, observations: State | None = None, *, data_size: int | None = None
    ) -> None:
        """The guide of `layers_down`."""
        self._ascend(self.hidden_sites, self._observed(x, observations), data_size)

    def log_prior(self) -> Tensor | float:
        if self.weight_prior is None:
            return 0.0
        return sum(priors.over(self.weight_prior, w).log_prob(w) for w in self.weights)

    @abstractmethod
    def _top(
        self, weights: list[Tensor], biases: list[Tensor]
    ) -> tuple[Any, list[Tensor], list[Tensor]]:
        """The top layer's distribution, and the weights and biases of each layer below it."""

    def _guess_top(self, below: Tensor) -> Bits:
        """The guide's distribution for a top layer that `recognition` does not reach."""
        raise NotImplementedError

    def _declared(self, kind: str) -> list[Tensor]:
        return [param(self.site(f"{kind}.{n}"), p) for n, p in enumerate(getattr(self, kind))]

    def _descend(
        self,
        units: Any,
        weights: list[Tensor],
        biases: list[Tensor],
        x: Tensor | None,
        rows: int | None = None,
        data_size: int | None = None,
        transcribed: bool = False,
    ) -> State:
        """Sample the layer above the last of `weights` from `units`, and each one below in turn."""
        values: State = {}
        module_params(self.site("scales."), self.scales)
        if x is None:
            rows = rows or supplied_rows([self.site(layer) for layer in self.layers])
        with self._plate((rows or 1) if x is None else x.shape[-2], data_size):
            for level, layer in reversed(list(enumerate(self.layers))[: len(weights) + 1]):
                values[layer] = sample(self.site(layer), units, None if level else x)
                if level:
                    above = values[layer].to(biases[0].dtype)
                    units = bits_below(above, weights[level - 1], biases[level - 1])
                if level == 1:
                    units = self._visible_site(units, x)
                    units = self._transcribed(units) if transcribed else units
        return values

    def _visible_site(self, bits: Bits, x: Tensor | None) -> Any:
        """The visible layer's distribution, under the field of `bits`."""
        units = self.columns.units
        if x is None and self._counts_words:
            raise ValueError("word counts take their lengths from x; use sample(n, lengths=)")
        if units == Bernoulli() and (x is None or not may_have_gaps(x)):
            return bits
        return Layer(units if x is None else sized_like(units, x), bits.like, bits.origin)

    def _ascend(self, sites: list[str], x: Tensor | None, data_size: int | None = None) -> None:
        if x is None:
            raise ValueError("the guide needs rows to explain")
        self.recognition.declare(self.site(""))
        x = x.detach()  # The scales are the model's to learn.
        if may_have_gaps(x):
            usual = self.recognition.usual_row
            usual = self.columns.units.mean(self._usual_field()) if usual is None else usual
            x = x.where(~x.isnan(), usual)
        if self.recognition.program is not None:
            with pyro.poutine.scale(scale=(data_size or x.shape[-2]) / x.shape[-2]):
                self.recognition.program(x)
            return
        with self._plate(x.shape[-2], data_size):
            reached = len(self.recognition.layers)
            below = self.recognition(x, sites[:reached])
            for site in sites[reached:]:
                sample(site, self._guess_top(below))

    def _usual_field(self) -> Tensor:
        return self.biases[0].detach()

    def _as_site(self, x: Data, observations: State | None) -> Tensor | None:
        """Users' rows as the site `x` of `model` has them."""
        self.columns.check_known()
        if not self.columns.encodes or (x is None and not observations):
            return self._observed(x, observations)
        if observations:
            return observations[self.site("x")]
        return cast(Any, self.columns).numbers(x, "data", True).to(self.biases[0].device)

    def _observed(self, x: Data, observations: State | None) -> Tensor | None:
        # Beside other programs, `observations` has their sites too; but ours must be among them.
        if observations and self.site("x") not in observations:
            raise ValueError(
                f"unknown site {min(observations)!r}: only {self.site('x')!r} is observed"
            )
        x = observations[self.site("x")] if observations else x
        if x is None:
            return None
        if (
            not isinstance(x, Tensor)
            or x.layout != torch.strided
            or x.ndim < 2
            or x.shape[-1] != self.sizes[0]
        ):
            x = self._read(x)
        return x.to(self._like)

    def _plate(self, rows: int, data_size: int | None) -> AbstractContextManager[None]:
        size = rows if data_size is None else check_count("data_size", data_size, rows)
        return plate(self.site("data"), size, rows, self._like.device)

    def _own(self, model: Program, guide: Program, prior: Any = None) -> tuple[Program, Program]:
        """For our algorithms: marked as `Direct`, unless a user's guide or subclass has a part.

        `prior` is a `Ladder`'s, if the programs do no more than one.
        """
        if self.recognition.widths is None or not type(self).__module__.startswith("pgmzoo."):
            return model, guide
        replaced = any(type(layer) is not Perceptron for layer in self.recognition.layers)
        if prior is None or self.recognition.widths or replaced:
            return Direct(model), Direct(guide)
        ladder = cache(partial(self._ladder, prior))
        return Layered(model, ladder), Layered(guide, ladder)

    def _ladder(self, prior: Any) -> Ladder:
        up = [cast(Perceptron, layer).link for layer in self.recognition.layers]
        down, sites = list(map(Link, self.weights, self.biases)), map(self.site, self.layers)
        return Ladder(list(sites)[: len(up) + 1], self.columns.units, down, up, prior)

    @property
    def _programs(self) -> tuple[Program, Program]:
        return self._own(self.layers_down, self.layers_up)
