"""Parallel tempering: copies of a chain at several temperatures trade places."""

import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, State, count_rows, only, select
from pgmzoo.core.randomness import uniform
from pgmzoo.inference.gibbs import make_chains


class ParallelTempering:
    """Ladders of chains, one chain per β; those at β = 1 follow the energy.

    Args:
        state: Where each ladder's chains begin: the kept layers, shape (ladders, units).
        betas: Inverse temperatures, rising to 1.
        generator: The source of random numbers.
    """

    changing = ("_state", "_chain_at", "_swaps", "_sweeps")

    def __init__(self, state: State, betas: Tensor, generator: Generator) -> None:
        self.betas, self._generator = betas.to(generator.device), generator
        self._state = {layer: value.repeat(len(betas), 1) for layer, value in state.items()}
        chains = torch.arange(count_rows(self._state), device=generator.device)
        self._chain_at = chains.view(len(betas), -1)  # (rung, ladder); a swap changes only this.
        self._swaps = torch.zeros_like(self.betas[1:])
        self._sweeps = 0

    @property
    def swap_rates(self) -> Tensor:
        """The share of swaps accepted between each pair of neighbouring rungs."""
        return self._swaps / max(self._sweeps / 2, 1)

    def run(self, energy: Energy, start: State, sweeps: int) -> State:
        """Sweep and swap on the path from the fields `start`; return the chains at β = 1."""
        chains = make_chains(energy, self._state, self._generator, start)
        for _ in range(sweeps):
            now = self._beta_per_chain(self._chain_at)
            chains.sweep(1, now)
            # Even and odd pairs take turns, which carries a chain along the ladder fastest.
            lower = torch.arange(len(self._swaps), device=now.device)[self._sweeps % 2 :: 2]
            below, above = self._chain_at[lower], self._chain_at[lower + 1]
            swapped = self._chain_at.clone()
            swapped[lower], swapped[lower + 1] = above, below
            gain = chains.log_ratio(now, self._beta_per_chain(swapped))
            accept = uniform(self._generator, *below.shape).log() < gain[below] + gain[above]
            self._chain_at[lower] = above.where(accept, below)
            self._chain_at[lower + 1] = below.where(accept, above)
            self._swaps[lower] += accept.to(now.dtype).mean(1)
            self._sweeps += 1
        self._state = only(chains.state, self._state)
        return select(self._state, self._chain_at[-1])

    def _beta_per_chain(self, chain_at: Tensor) -> Tensor:
        betas = self.betas.new_empty(chain_at.numel())
        betas[chain_at] = self.betas.unsqueeze(1)
        return betas
