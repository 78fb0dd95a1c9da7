"""Random streams. Outside users' Pyro programs, every draw goes through a private generator."""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

import numpy as np
import torch
from torch import Generator, Tensor


def chosen_seed(seed: int | None) -> int:
    """The seed, or a new one for None."""
    if seed is not None and not isinstance(seed, Integral):
        raise ValueError(f"seed must be a whole number or None, not {seed!r}")
    return secrets.randbits(63) if seed is None else int(seed)


def make_generator(seed: int | None, device: torch.device | str = "cpu") -> Generator:
    """A generator that repeats for one seed, or is new each time for None."""
    # torch's CPU generator reads only the low 32 bits of a seed; a hash lets all of them count.
    digest = hashlib.blake2b(str(chosen_seed(seed)).encode(), digest_size=8).digest()
    return Generator(device).manual_seed(int.from_bytes(digest, "little"))


def numpy_generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(make_generator(seed).initial_seed())


def global_seed() -> int:
    """A seed from torch's global generator, for draws that `pyro.set_rng_seed` should govern."""
    return int(torch.randint(2**62, ()))


def draw_key(generator: Generator) -> int:
    """64 random bits, to key a compiled kernel."""
    return int(torch.randint(-(2**63), 2**63 - 1, (), generator=generator, device=generator.device))


@contextmanager
def seeded(generator: Generator) -> Iterator[list[Generator]]:
    """Lend Pyro, which draws from torch's global generator, a stream from ours; then restore it."""
    device = generator.device
    lent = [torch.default_generator]
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        lent += [torch.cuda.default_generators[device.index or 0]] if device.type == "cuda" else []
        for each in lent:
            each.manual_seed(draw_key(generator))
        yield lent


def initial_noise(rows: int, columns: int, scale: float, generator: Generator) -> Tensor:
    """Normal weights. A model that is being loaded has only their shape."""
    weight = torch.empty(rows, columns)
    return weight if weight.is_meta else weight.normal_(generator=generator).mul_(scale)


def uniform(generator: Generator, *shape: int) -> Tensor:
    return torch.rand(shape, generator=generator, device=generator.device, dtype=torch.float64)


def permutation(count: int, generator: Generator) -> Tensor:
    return torch.randperm(count, generator=generator, device=generator.device)


def resample(weights: Tensor, count: int, generator: Generator) -> Tensor:
    """`count` indices in random order, each as often as its share of `weights`, to within one."""
    edges = weights.double().cumsum(0)
    points = (torch.arange(count, device=weights.device) + uniform(generator, 1)) / count
    chosen = torch.searchsorted(edges / edges[-1], points, right=True).clamp(max=len(edges) - 1)
    return chosen[permutation(count, generator)]
