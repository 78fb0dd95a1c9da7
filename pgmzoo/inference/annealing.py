"""Looking for states of high score: simulated annealing, and descent at zero temperature."""

import math

import numpy as np
import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, State
from pgmzoo.inference.gibbs import draw_independent, make_chains

_QUENCH, _QUENCH_SWEEPS = 1e6, 20  # So much colder than the schedule's end that nothing climbs.


def temperatures(energy: Energy) -> tuple[float, float]:
    """From that of a typical unit's whole input, to one at which a typical weight is frozen."""
    weights = torch.cat([weight.flatten() for weight in energy.weights.values()])
    bias = torch.cat(list(energy.biases.values()))
    sizes = torch.cat([weights, weights, bias]).abs().double()
    if not sizes.any():
        return 1.0, 1.0
    return float(2 * sizes.norm() / math.sqrt(len(bias))), float(sizes[sizes > 0].median()) / 30


def anneal(
    energy: Energy, count: int, steps: int, hot: float, cold: float, generator: Generator
) -> State:
    """Where chains end that cool geometrically (Kirkpatrick, Gelatt, Vecchi 1983)."""
    flat = energy.zero_fields
    noise = draw_independent(energy, flat, count, generator)
    chains = make_chains(energy, {a: noise[a] for a in energy.kept}, generator, flat)
    chains.follow(torch.logspace(-math.log10(hot), -math.log10(cold), steps + 1))
    return chains.sweep(_QUENCH_SWEEPS, torch.tensor([_QUENCH / cold])).state


def descend(weight: Tensor, spins: Tensor, sweeps: int) -> Tensor:
    """Give each ±1 unit in turn the sign of its field, until none changes or the sweeps end.

    A flip lowers −½ s · weight · s by twice the field's size, so the energy never rises.
    """
    from pgmzoo.kernels.bits import pack_bits, unpack_bits
    from pgmzoo.kernels.site_sweeps import make_sites, matrix_wiring, padded, run_sites
    from pgmzoo.kernels.sweeps import Run

    matrix = weight.float().cpu().numpy()
    bias = -matrix.sum(1, dtype=np.float64) / 2  # For bits b = (s + 1) / 2, this halves the field.
    sites = make_sites(bias, np.zeros(1), pack_bits(spins.float().cpu().numpy()))
    frozen = np.full((sweeps + 1, 1), np.inf, np.float32)
    run_sites(matrix_wiring(padded(matrix, 0)), sites, Run(frozen, np.zeros(0), True, 0, 0))
    return 2 * torch.from_numpy(unpack_bits(sites.bits, len(matrix))).to(spins) - 1
