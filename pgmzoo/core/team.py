"""The processes of `torch.distributed` that share a fit or an AIS run.

Outside `together` a process is a team of one, and nothing here communicates. Inside it, all
processes make the same calls and draw the same random numbers, except under `own_streams`.
"""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Generator, Tensor

from pgmzoo.core.randomness import draw_key, make_generator

Value = TypeVar("Value")

_joined: ContextVar[bool | None] = ContextVar("joined", default=None)


def size() -> int:
    return dist.get_world_size() if _joined.get() else 1


def rank() -> int:
    return dist.get_rank() if _joined.get() else 0


@contextmanager
def alone() -> Iterator[None]:
    """Under `torchrun`, make the calls in this block without the other processes."""
    with _set(False):
        yield


@contextmanager
def together(describe: Callable[[], dict[str, Any]]) -> Iterator[str | None]:
    """Join the other processes, if any. Where their jobs differ, stay alone and say in what."""
    if _joined.get() is not None or not _connect():
        yield None
        return
    with _set(True):
        first, *others = gathered(describe())
    unlike = next((key for other in others for key in first if other.get(key) != first[key]), None)
    with _set(unlike is None):
        yield unlike


def agreed(value: Value) -> Value:
    """The first process's value."""
    box = [value]
    if size() > 1:
        dist.broadcast_object_list(box)
    return box[0]


def gathered(value: Value) -> list[Value]:
    """Every process's value, in the order of their ranks."""
    values = [value] * size()
    if size() > 1:
        dist.all_gather_object(values, value)
    return values


def joined(part: Tensor, dim: int = 0) -> Tensor:
    """The whole, of which each process has its `share`."""
    return torch.cat(gathered(part.cpu()), dim).to(part.device) if size() > 1 else part


def share(count: int) -> slice:
    """This process's part of so many chains or rows."""
    return slice(count * rank() // size(), count * (rank() + 1) // size())


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the processes, with one message for all."""
    if size() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors]) / size()
        dist.all_reduce(flat)
        for tensor, mean in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(mean.view_as(tensor))


@contextmanager
def own_streams(*generators: Generator) -> Iterator[None]:
    """Give each process random numbers of its own, and afterwards common ones again."""
    keys = {generator: draw_key(generator) for generator in generators if size() > 1}
    for generator, key in keys.items():
        generator.manual_seed(make_generator(key + 1 + rank()).initial_seed())
    yield
    for generator, key in keys.items():
        generator.manual_seed(make_generator(key).initial_seed())


@contextmanager
def sharing(count: int, generator: Generator) -> Iterator[slice]:
    """This process's `share` of some work, under its own stream. Too little is done by each."""
    with _set(False) if count < size() else nullcontext(), own_streams(generator):
        yield share(count)


@contextmanager
def _set(joining: bool) -> Iterator[None]:
    token = _joined.set(joining)
    try:
        yield
    finally:
        _joined.reset(token)


def _connect() -> bool:
    """Whether there are other processes. Under `torchrun` this forms their group if none has."""
    if not dist.is_available():
        return False
    launched = dist.is_torchelastic_launched() and int(os.environ.get("WORLD_SIZE", 1)) > 1
    if launched and not dist.is_initialized():
        dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    return dist.is_initialized() and dist.get_world_size() > 1
