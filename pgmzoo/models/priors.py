"""Priors on weights, and their description in model files."""

from typing import Any

import pyro.distributions as dist
import torch
from torch.distributions import Distribution

from pgmzoo.core.checks import check_number

_FAMILIES = ["Normal", "Laplace", "Cauchy", "StudentT", "Logistic"]


def as_prior(given: Any) -> Any:
    """A Pyro distribution over one weight, from one, its description, or a normal's deviation."""
    if given is None:
        return None
    if isinstance(given, Distribution):
        given = describe(given)
    if not isinstance(given, dict):
        scale = check_number("weight_prior", given)
        given = {"family": "Normal", "parameters": {"loc": 0.0, "scale": scale}}
    if given["family"] not in _FAMILIES:
        raise ValueError(
            f"weight_prior must be one of {', '.join(_FAMILIES)}, not {given['family']}"
        )
    with torch.device("cpu"):  # Loading builds models on the meta device, which holds no values.
        return getattr(dist, given["family"])(**given["parameters"])


def describe(prior: Any) -> dict[str, Any] | None:
    if prior is None:
        return None
    if prior.batch_shape or prior.event_shape:
        raise ValueError("weight_prior must be a distribution over one number")
    parameters = {name: float(getattr(prior, name)) for name in prior.arg_constraints}
    return {"family": type(prior).__name__, "parameters": parameters}


def over(prior: Any, weight: Any) -> Any:
    """The prior of a whole matrix, on its device."""
    parameters = {name: getattr(prior, name).to(weight) for name in prior.arg_constraints}
    return type(prior)(**parameters).expand(weight.shape).to_event(2)
