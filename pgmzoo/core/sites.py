"""What our models put into Pyro programs: parameters, and layers of units."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar

import numpy as np
import pyro
import torch
from pyro.distributions import TorchDistribution, constraints
from pyro.ops.provenance import (
    ProvenanceTensor,
    detach_provenance,
    get_provenance,
    track_provenance,
)
from pyro.poutine.runtime import _PYRO_STACK, effectful
from torch import Size, Tensor

from pgmzoo.core.fused import Origin, affine, draw_bits, layer_log_prob
from pgmzoo.core.pinned import may_have_gaps
from pgmzoo.core.randomness import global_seed, make_generator
from pgmzoo.core.scales import Scales
from pgmzoo.core.units import Bernoulli, Units, log_prob

MOST_ENUMERATED = 20  # Units of one site.

_unlisted = ContextVar("unlisted", default=False)
_emit: Any = effectful(lambda _name, value, **_: value, type="param")


def param(name: str, parameter: Tensor) -> Tensor:
    """Show a model's own parameter to Pyro's optimisers, without the global store.

    The store knows parameters by name, so there a second model, or a copy, would take the first
    one's or overwrite them. `SVI` finds the tensor to update through `unconstrained`.
    """
    if not parameter.requires_grad or _unlisted.get():
        return parameter
    # Optimisers ask the store for the name, to choose options by it and to save their state.
    pyro.get_param_store()._param_to_name[parameter] = name
    view: Any = parameter.view_as(parameter)
    view.unconstrained = weakref.ref(parameter)
    return _emit(name, view, name=name, constraint=constraints.real, event_dim=None)


@contextmanager
def unlisted_params() -> Iterator[None]:
    """Save the cost of parameters' sites, where their owner already knows them."""
    token = _unlisted.set(True)
    try:
        yield
    finally:
        _unlisted.reset(token)


def module_params(prefix: str, module: torch.nn.Module, but: str | None = None) -> None:
    for name, parameter in () if _unlisted.get() else module.named_parameters():
        if but is None or not name.startswith(but):
            param(f"{prefix}{name}", parameter)


def supplied_rows(sites: list[str]) -> int | None:
    """The rows of a value that an enclosing `condition` or `do` holds for one of these sites.

    A plate needs its size before any site inside it is reached.
    """
    given = [getattr(handler, "data", None) for handler in _PYRO_STACK]
    values = [data[s] for data in given if isinstance(data, dict) for s in sites if s in data]
    return max((value.shape[-2] for value in values if value.ndim >= 2), default=None)


def _on_plain(work: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    """`TraceGraph_ELBO` follows dependencies with a tensor subclass, which no kernel can take."""
    if not any(type(tensor) is ProvenanceTensor for tensor in tensors):
        return work(*tensors)
    causes = frozenset().union(*map(get_provenance, tensors))
    return track_provenance(work(*map(detach_provenance, tensors)), causes)


def bits_below(above: Tensor, weight: Tensor, bias: Tensor) -> "Bits":
    """A sigmoid layer."""
    origins = []

    def logits(*given: Tensor) -> Tensor:
        found, origin = affine(*given)
        origins.append(origin)
        return found

    return Bits(_on_plain(logits, above, weight, bias), *origins)


def bit_vectors(units: int, like: Tensor) -> Tensor:
    """All 2^units rows of bits, the first unit counting fastest."""
    return Bernoulli().decode(torch.arange(2**units, device=like.device), units).to(like)


class BitVectors(TorchDistribution):
    """A distribution over rows of bits, which Pyro can enumerate if they are short."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.independent(constraints.boolean, 1)
    has_enumerate_support = True
    like: Tensor  # Gives the type and the device of the rows.

    def enumerate_support(self, expand: bool = True) -> Tensor:
        (units,) = self.event_shape
        if units > MOST_ENUMERATED:
            raise ValueError(
                f"cannot enumerate a layer of {units} units: the limit is {MOST_ENUMERATED}"
            )
        values = bit_vectors(units, self.like).view(-1, *[1] * len(self.batch_shape), units)
        return values.expand(-1, *self.batch_shape, -1) if expand else values

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        # Only the shape grows, so what the rows share is still computed once.
        wider: Any = object.__new__(type(self))
        vars(wider).update(vars(self), _batch_shape=Size(batch_shape))
        return wider

    def _spread(self, log_prob: Tensor) -> Tensor:
        if log_prob.shape == self.batch_shape:
            return log_prob
        return log_prob.expand(np.broadcast_shapes(log_prob.shape, self.batch_shape))

    def _checked(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value if value.dtype == self.like.dtype else value.to(self.like.dtype)


class Bits(BitVectors):
    """`Bernoulli(logits=logits).to_event(1)`, but faster, and enumerable."""

    def __init__(self, logits: Tensor, origin: Origin | None = None) -> None:
        self.like, self.origin = logits, origin
        super().__init__(logits.shape[:-1], logits.shape[-1:])

    @property
    def logits(self) -> Tensor:
        return self.like.expand(self.shape())

    @property
    def mean(self) -> Tensor:
        return self.like.sigmoid().expand(self.shape())

    probs = mean

    def sample(self, sample_shape: Any = ()) -> Tensor:
        shape = self.shape(Size(sample_shape))
        return _on_plain(lambda logits: draw_bits(logits.expand(shape)), self.like)

    def log_prob(self, value: Tensor) -> Tensor:
        return _on_plain(self._log_prob, self.like, self._checked(value))

    def _log_prob(self, logits: Tensor, bits: Tensor) -> Tensor:
        return self._spread(layer_log_prob(Bernoulli(), logits, bits, self.origin))


class Layer(BitVectors):
    """Any units under a field. Entries that are NaN are summed out of `log_prob`."""

    support, has_enumerate_support = constraints.real_vector, False

    def __init__(self, units: Units, field: Tensor, origin: Origin | None = None) -> None:
        self.like, self._units, self.origin = field, units, origin
        super().__init__(field.shape[:-1], field.shape[-1:])

    @property
    def mean(self) -> Tensor:
        return self._units.mean(self.like).expand(self.shape())

    def sample(self, sample_shape: Any = ()) -> Tensor:
        field = self.like.detach().expand(self.shape(Size(sample_shape)))
        return self._units.sample(field, make_generator(global_seed(), field.device))

    def log_prob(self, value: Tensor) -> Tensor:
        return _on_plain(self._log_prob, self.like, value)

    def _log_prob(self, field: Tensor, value: Tensor) -> Tensor:
        value = value.to(field.dtype)
        if may_have_gaps(value):
            return self._spread(log_prob(self._units, field, value))
        return self._spread(layer_log_prob(self._units, field, value, self.origin))


class Transcribed(TorchDistribution):
    """A distribution of visible units, over the columns' own numbers and categories' places."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.real_vector

    def __init__(self, inner: Any, columns: Any, scales: Scales) -> None:
        self._inner, self._columns, self._scales = inner, columns, scales
        super().__init__(inner.batch_shape, Size([columns.count]))

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        return Transcribed(self._inner.expand(batch_shape), self._columns, self._scales)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        rows = self._inner.sample(sample_shape)
        return self._columns.decode(self._scales.stretch(rows, -1).detach()).to(rows)

    def log_prob(self, value: Tensor) -> Tensor:
        rows = self._columns.units_of(value, self._inner.like)
        found = self._scales.log_density(self._inner.log_prob, rows, self._columns.spreads)
        return found.to(rows.dtype)
