"""Inference in Boltzmann machines whose hidden units are connected to each other."""

from functools import partial

import torch
from torch import Tensor

from pgmzoo.core.checks import check_choice
from pgmzoo.core.energy import State
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.posterior import Posterior, draws_shape
from pgmzoo.core.rows import Data, chunks
from pgmzoo.evaluation import marginal
from pgmzoo.inference import clamped, row_chains
from pgmzoo.models.undirected import EnergyModel


class Machine(EnergyModel):
    """The posterior does not factor, so each row's likelihood is a partition function too."""

    def log_likelihood(
        self,
        x: Data,
        method: str = "auto",
        *,
        chains: int | None = None,
        steps: int | None = None,
        budget: int | None = None,
        log_partition: Estimate | None = None,
        seed: int | None = None,
    ) -> Estimate:
        """The mean log p(x) of binary rows, shape (rows, n_visible).

        Args:
            method: "exact" enumerates. "elbo" is the mean-field lower bound. "ais" anneals each row
                from mean field to its posterior and back; rows that the budget cannot cover get the
                bound plus the mean slack on a random subset. "auto" is exact, for the rows and for
                log Z, where that is cheap, and otherwise "ais".
            chains, steps: As in `log_partition`, for log Z.
            budget: The sweeps for log Z, and as many again for the rows.
            log_partition: A result of `log_partition` for the present weights, to be used again.
            seed: Repeats the result.
        """
        check_choice("method", method, ["auto", "exact", "elbo", "ais"])
        rows, energy, resting = self.columns.read(x), self.energy(), self._resting()
        enumerated = clamped.is_chosen(energy, rows, method, 'method="ais"')
        log_z = self._log_z(log_partition, method, chains, steps, budget, seed)
        if method == "elbo":
            return marginal.lower_bound(energy, rows, resting).less(log_z)
        if enumerated or clamped.factorises(energy):
            return marginal.exact(energy, rows).less(log_z)
        generator = self._generator(None if seed is None else ~seed)
        return marginal.annealed(energy, rows, resting, budget, generator).less(log_z)

    def posterior(
        self,
        x: Data,
        method: str = "auto",
        *,
        chains: int = 4,
        draws: int | None = None,
        seed: int | None = None,
    ) -> Posterior:
        """The hidden layers given binary rows.

        Args:
            method: "exact", "gibbs" (with a `MixingWarning` if its chains disagree) or
                "mean-field". "auto" is "exact" where that is cheap, and otherwise "gibbs".
            chains, draws: The shape of the draws: 500 a chain, or fewer for very many rows.
        """
        check_choice("method", method, ["auto", "exact", "gibbs", "mean-field"])
        rows, energy, generator = self.columns.read(x), self.energy(), self._generator(seed)
        hidden, like = energy.without(["x"]), energy.biases["x"]
        shape = draws_shape(chains, draws, len(rows) * energy.size(hidden))
        if method == "mean-field" or clamped.factorises(energy):
            name, means = method if method == "mean-field" else "exact", self._hidden_means(rows)
            return Posterior.factorial(name, means, shape, generator, self.columns.low)
        if clamped.is_chosen(energy, rows, method, 'method="gibbs"'):
            means = {layer: mean.to(like) for layer, mean in clamped.means(energy, rows).items()}
            found = clamped.draws(energy, rows, shape[0] * shape[1], generator)
            return Posterior(
                "exact", means, lambda: {a: v.unflatten(0, shape) for a, v in found.items()}
            )
        begin = partial(marginal.chains_for, energy, self._resting(), generator)
        parts = chunks(rows, shape[0] * energy.size(hidden) // 4)
        visited = torch.cat(
            [row_chains.posterior_draws(begin(part, shape[0]), shape[1]) for part in parts], dim=2
        )
        row_chains.warn_if_unmixed(visited)
        return Posterior.from_draws("gibbs", energy.split(visited, hidden), like)

    def _hidden_means(self, rows: Tensor) -> State:
        return marginal.hidden_means(self.energy(), rows, self._resting())
