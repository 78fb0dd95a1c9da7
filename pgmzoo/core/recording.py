"""Running the library's own layered programs without Pyro's handlers, which cost more than a layer.

These programs draw through `sample` and `plate`, which outside `record` are Pyro's.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import pyro
import torch
from torch import Tensor

Site = dict[str, Any]  # With the keys that Pyro gives it.
Choice = Callable[[str, Any], Tensor]  # From a latent site's name and distribution to its value.


@dataclass(frozen=True)
class Direct:
    """Marks a program that runs no code of a user's, and so may be given to `record`."""

    program: Callable[..., Any]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.program(*args, **kwargs)


@dataclass
class _Recording:
    shape: tuple[int, ...]  # Of every site's batch.
    choose: Choice
    dreaming: bool
    scale: float = 1.0
    sites: dict[str, Site] = field(default_factory=dict)


_present: ContextVar[_Recording | None] = ContextVar("recording", default=None)


def record(
    run: Callable[[], Any], particles: tuple[int, ...], choose: Choice, dreaming: bool = False
) -> dict[str, Site]:
    """The sites of a run, in their order. While `dreaming`, observed ones are chosen too."""
    token = _present.set(recording := _Recording(particles, choose, dreaming))
    try:
        run()
    finally:
        _present.reset(token)
    return recording.sites


def sample(name: str, distribution: Any, observed: Tensor | None = None) -> Tensor:
    if (recording := _present.get()) is None:
        return pyro.sample(name, distribution, obs=observed)
    distribution, given = distribution.expand(recording.shape), observed is not None
    value = (
        recording.choose(name, distribution) if observed is None or recording.dreaming else observed
    )
    recording.sites[name] = {
        "name": name,
        "fn": distribution,
        "value": value,
        "is_observed": given and not recording.dreaming,
        "infer": {"was_observed": given},
        "scale": recording.scale,
        "mask": None,
    }
    return value


@contextmanager
def plate(name: str, size: int, rows: int, device: torch.device) -> Iterator[None]:
    """For `rows` out of `size`."""
    if (recording := _present.get()) is not None:
        recording.shape, recording.scale = (*recording.shape, rows), size / rows
        yield
        return
    with pyro.plate(name, size, subsample=torch.arange(rows, device=device), dim=-1) as replayed:
        # Pyro would rescale every site without a word.
        if replayed is not None and len(replayed) != rows:
            raise ValueError(f"the guide has {len(replayed)} rows, the model {rows}; pass rows=")
        yield
