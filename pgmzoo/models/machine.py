"""Inference on given rows, for every Boltzmann machine."""

from functools import partial

import torch
from torch import Generator, Tensor

from pgmzoo.core.checks import check_choice
from pgmzoo.core.energy import State, only
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.layouts import is_discrete
from pgmzoo.core.pinned import split_by_gaps
from pgmzoo.core.posterior import Posterior, draws_shape
from pgmzoo.core.rows import Data, chunks
from pgmzoo.evaluation import likelihood, marginal
from pgmzoo.inference import clamped, completion, row_chains
from pgmzoo.models.jobs import scoring
from pgmzoo.models.undirected import EnergyModel


class Machine(EnergyModel):
    """Each row's likelihood is a partition function too: that of what the row leaves open.

    Only for an RBM's complete rows is that a product over the hidden units.
    """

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
        """The mean log p(x) of rows, shape (rows, n_visible), with missing entries summed out.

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
        rows, energy, resting = self._read(x), self.energy(), self._resting()
        places = split_by_gaps(rows)
        parts = [rows[at] for at in places] if len(places) > 1 else [rows]
        plain = [clamped.factorises(energy, part) for part in parts]
        enumerated = [
            factorised or clamped.is_chosen(energy, part, method, 'method="ais"')
            for part, factorised in zip(parts, plain, strict=True)
        ]
        log_z = self._log_z(log_partition, rows, method, chains, steps, budget, seed)

        def score(part: Tensor, factorised: bool, enumerated: bool) -> Estimate:
            if method == "elbo":
                return marginal.lower_bound(energy, part, resting, log_z.kind == "exact")
            if factorised and log_z.kind != "exact":
                return likelihood.row_scores(energy, part)  # Its rounding is lost in that error.
            if enumerated:
                return marginal.exact(energy, part)
            return marginal.annealed(energy, part, resting, budget, generator)

        with scoring(self, seed, method, budget, rows=rows) as seed:
            generator = self._generator(~seed)
            found = Estimate.joined(list(map(score, parts, plain, enumerated)), places)
        return self._in_own_units(found.less(log_z), rows)

    def posterior(
        self,
        x: Data,
        method: str = "auto",
        *,
        chains: int = 4,
        draws: int | None = None,
        seed: int | None = None,
    ) -> Posterior:
        """The hidden layers given rows, which may have missing entries.

        Args:
            method: "exact", "gibbs" (with a `MixingWarning` if its chains disagree) or
                "mean-field". "auto" is "exact" where that is cheap, and otherwise "gibbs".
            chains, draws: The shape of the draws: 500 a chain, or fewer for very many rows.
        """
        check_choice("method", method, ["auto", "exact", "gibbs", "mean-field"])
        rows, energy, generator = self._read(x), self.energy(), self._generator(seed)
        hidden, like = energy.without(["x"]), energy.biases["x"]
        shape = draws_shape(chains, draws, len(rows) * energy.size(hidden))
        if method == "mean-field" or clamped.factorises(energy, rows):
            name = method if method == "mean-field" else "exact"
            means = marginal.hidden_means(energy, rows, self._resting())
            return Posterior.factorial(name, means, shape, generator, energy.units["h1"])
        if clamped.is_chosen(energy, rows, method, 'method="gibbs"'):
            means = {
                a: mean.to(like) for a, mean in only(clamped.means(energy, rows), hidden).items()
            }
            found = only(clamped.draws(energy, rows, shape[0] * shape[1], generator), hidden)
            return Posterior(
                "exact", means, lambda: {a: v.unflatten(0, shape) for a, v in found.items()}
            )
        begin = partial(marginal.chains_for, energy, self._resting(), generator)
        parts = chunks(rows, shape[0] * energy.size(energy.units) // 4)
        kind = torch.int8 if is_discrete(energy.units["h1"]) else like.dtype
        visited = torch.cat(
            [row_chains.posterior_draws(begin(part, shape[0]), shape[1], kind) for part in parts],
            dim=2,
        )
        if kind == torch.int8:
            row_chains.warn_if_unmixed(visited)
        return Posterior.from_draws("gibbs", energy.split(visited, hidden), like)

    def _hidden_means(self, rows: Tensor) -> State:
        return marginal.hidden_means(self.energy(), rows, self._resting())

    def _fill(self, rows: Tensor, draws: int | None, generator: Generator) -> Tensor:
        energy = self.energy()
        if not clamped.is_chosen(energy, rows, "auto", ""):
            begin = partial(marginal.chains_for, energy, self._resting(), generator)
            return completion.fill(begin, energy.size(energy.units), rows, draws, generator)
        if draws:
            return clamped.draws(energy, rows, draws, generator)["x"]
        return clamped.means(energy, rows)["x"].unsqueeze(0)
