"""Inference and learning. Nothing here knows a model class."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pgmzoo.inference.mcmc import GibbsKernel
    from pgmzoo.inference.objectives import NVIL, RWS, VIMCO, WakeSleep
    from pgmzoo.inference.tempering import ParallelTempering

__all__ = ["NVIL", "RWS", "VIMCO", "GibbsKernel", "ParallelTempering", "WakeSleep"]


def __getattr__(name: str) -> Any:
    # Energy models need not wait for Pyro to be imported.
    if name not in __all__:
        raise AttributeError(f"module 'pgmzoo.inference' has no attribute {name!r}")
    home = {"GibbsKernel": "mcmc", "ParallelTempering": "tempering"}.get(name, "objectives")
    return getattr(import_module(f"pgmzoo.inference.{home}"), name)
