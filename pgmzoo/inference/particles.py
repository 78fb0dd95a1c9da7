"""Running a Pyro model and guide for many particles, with one log-probability per particle and row.

The contract, which is checked:

- Every sample site, latent or observed, lies inside one data plate at `dim=-1` and in no other
  plate. Other dimensions are events (`to_event`).
- The guide draws exactly the model's latent sites.
- Both broadcast over a leading dimension of particles.
- All sites have the same scale, as a subsampled plate gives them.
- For a sleep phase the guide takes `observations`, a dict from the model's observed sites to
  dreamed values, and when it is given uses them in place of its data.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import pyro
import torch
from pyro import poutine
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from pgmzoo.core.energy import State
from pgmzoo.core.recording import Direct, Site, record
from pgmzoo.inference import delta_wake
from pgmzoo.inference.delta_wake import Layered

Program = Callable[..., Any]
_PLATE = "_particles"


class Run(NamedTuple):
    sites: dict[str, Site]
    trace: Any  # Pyro's, unless the program was `Direct`.


@dataclass(frozen=True)
class Particles:
    """Each site's log-probabilities, shape (particles, rows), in the order of its program."""

    model_terms: State
    guide_terms: State
    latents: State
    observed: State
    scale: float

    @cached_property
    def log_p(self) -> Tensor:
        return reduce(torch.add, self.model_terms.values())

    @cached_property
    def log_q(self) -> Tensor:
        return reduce(torch.add, self.guide_terms.values())

    @cached_property
    def log_weights(self) -> Tensor:
        """Without gradients."""
        return self.log_p.detach() - self.log_q.detach()

    @cached_property
    def shares(self) -> Tensor:
        """The weights, normalised for each row."""
        return self.log_weights.softmax(0)


class _Detached(Messenger):
    """Score-function gradients treat every draw as a constant, even a reparameterised one."""

    def _pyro_post_sample(self, site: Any) -> None:
        if not site["is_observed"] and getattr(site["value"], "requires_grad", False):
            site["value"] = site["value"].detach()


class _Dreams(dict[str, Tensor]):
    """Notices whether the guide reads it."""

    read = False

    def __getitem__(self, name: str) -> Tensor:
        self.read = True
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401

    def values(self) -> Any:
        self.read = True
        return super().values()

    def items(self) -> Any:
        self.read = True
        return super().items()


def run_particles(
    program: Program,
    count: int,
    args: Any,
    kwargs: Any,
    replayed: Run | None = None,
    dreaming: bool = False,
) -> Run:
    """A run that takes its latent values from `replayed`; while `dreaming` it observes nothing."""
    if isinstance(program, Direct):

        def choose(name: str, distribution: Any) -> Tensor:
            return replayed.sites[name]["value"] if replayed else distribution.sample()

        return Run(record(partial(program, *args, **kwargs), (count,), choose, dreaming), None)
    program = poutine.uncondition(program) if dreaming else program
    program = poutine.replay(program, replayed.trace) if replayed else program
    with _Detached(), poutine.trace() as tracer, pyro.plate(_PLATE, count, dim=-2):
        program(*args, **kwargs)
    return Run(sample_sites(tracer.trace), tracer.trace)


def wake(model: Program, guide: Program, count: int, *args: Any, **kwargs: Any) -> Particles:
    """The guide explains the data `count` times, and the model scores its explanations."""
    ladder = model.ladder() if isinstance(model, Layered) and not kwargs else None
    if ladder and ladder.takes(x := args[0], count):
        observed = {ladder.sites[0]: x.expand(count, -1, -1)}
        return Particles(*delta_wake.wake(ladder, x, count), observed, 1.0)
    return run_awake(model, guide, count, *args, **kwargs)


def run_awake(model: Program, guide: Program, count: int, *args: Any, **kwargs: Any) -> Particles:
    """`wake`, by running the programs themselves."""
    guessed = run_particles(guide, count, args, kwargs)
    return _score(run_particles(model, count, args, kwargs, guessed).sites, guessed.sites, count)


def sleep(model: Program, guide: Program, count: int, *args: Any, **kwargs: Any) -> Particles:
    """The model dreams `count` times for each row, and the guide scores the dreams' true causes."""
    accepted = inspect.signature(guide).parameters.values()
    if not any(p.name == "observations" or p.kind is p.VAR_KEYWORD for p in accepted):
        raise ValueError("a sleep phase needs a guide that takes the dreams as `observations`")
    with torch.no_grad(), poutine.block(hide_types=["param"]):
        dreamed = run_particles(model, count, args, kwargs, dreaming=True)
    sites = dreamed.sites
    dreams = _Dreams({n: s["value"] for n, s in sites.items() if s["infer"].get("was_observed")})
    replayed = run_particles(guide, count, args, kwargs | {"observations": dreams}, dreamed)
    if not dreams.read:
        raise ValueError("in a sleep phase the guide must use `observations` in place of its data")
    for name in dreams:
        sites[name]["is_observed"] = True
    return _score(sites, replayed.sites, count, with_model=False)


def sample_sites(trace: poutine.Trace) -> dict[str, Site]:
    """The random sites of a trace, each checked to lie in the data plate alone."""
    sites: dict[str, Any] = {}
    nodes: dict[str, Any] = trace.nodes
    for name, site in nodes.items():
        if (
            site["type"] != "sample"
            or site_is_subsample(site)
            or site["infer"].get("_deterministic")
        ):
            continue
        plates = [frame for frame in site["cond_indep_stack"] if frame.name != _PLATE]
        if [frame.dim for frame in plates] != [-1]:
            raise ValueError(
                f"site {name!r} must lie inside exactly one plate, the data plate at dim=-1, but "
                f"is in {[frame.name for frame in plates] or 'none'}; each row needs its own weight"
            )
        sites[name] = site
    return sites


def _score(
    model: dict[str, Site], guide: dict[str, Site], count: int, with_model: bool = True
) -> Particles:
    latents = {name for name, site in model.items() if not site["is_observed"]}
    if not latents:
        raise ValueError("the model has no latent site")
    if unmatched := latents ^ guide.keys():
        lacks = "guide" if min(unmatched) in latents else "model"
        raise ValueError(f"the {lacks} has no latent site {min(unmatched)!r}")
    first, *others = [*model.values(), *guide.values()]
    for site in others:
        if site["scale"] is not first["scale"] and bool(
            torch.as_tensor(site["scale"] != first["scale"]).any()
        ):
            raise ValueError(f"sites {first['name']!r} and {site['name']!r} differ in scale")
    shape = count, first["fn"].batch_shape[-1]
    return Particles(
        {name: _log_prob(site, shape) for name, site in model.items() if with_model},
        {name: _log_prob(site, shape) for name, site in guide.items()},
        {name: site["value"] for name, site in guide.items()},
        {
            name: site["value"].expand(site["fn"].shape())
            for name, site in model.items()
            if site["is_observed"]
        },
        first["scale"],
    )


def _log_prob(site: Site, shape: tuple[int, int]) -> Tensor:
    log_prob = site["fn"].log_prob(site["value"])
    if log_prob.shape != shape:
        raise ValueError(
            f"site {site['name']!r} has log-probabilities of shape {tuple(log_prob.shape)}, not "
            f"(particles, rows) = {shape}; use one data plate, and `to_event` for the units"
        )
    return log_prob if site["mask"] is None else log_prob.where(torch.as_tensor(site["mask"]), 0)
