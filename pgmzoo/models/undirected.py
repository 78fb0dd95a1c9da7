"""What the models that are one energy share: log Z, samples, chains and training."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

from pgmzoo.core.checks import check_choice, check_count
from pgmzoo.core.energy import Energy, State, join, only
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.layouts import is_discrete
from pgmzoo.core.pairwise import low_value
from pgmzoo.core.pinned import has_gaps
from pgmzoo.core.rows import Data
from pgmzoo.evaluation import documents, likelihood, marginal, sampling, unit_means
from pgmzoo.inference import gaussian
from pgmzoo.inference.batches import Sample
from pgmzoo.inference.clamped import factorises
from pgmzoo.inference.gibbs import draw_rest, make_chains
from pgmzoo.inference.history import History
from pgmzoo.inference.mean_field import mean_field
from pgmzoo.models import defaults, energy_fitting
from pgmzoo.models.jobs import scoring
from pgmzoo.models.layered import LayeredModel
from pgmzoo.models.options import Options


class EnergyModel(LayeredModel):
    """`anchors` holds the `anchored` layers of states that the model's chains reached from the
    training data; it is all zeros before a fit.
    """

    anchors: Tensor
    _normalizer: Any = None  # The last log Z that `distribution` found.

    def __init__(
        self, layers: dict[str, int], anchored: list[str], visible: Any = "bernoulli"
    ) -> None:
        super().__init__(layers, visible)
        self._anchored = {layer: self.layers[layer] for layer in anchored}
        shape = energy_fitting.ANCHORS, sum(self._anchored.values())
        self.register_buffer(
            "anchors",
            torch.zeros(shape, dtype=torch.bool if is_discrete(self.columns.units) else None),
        )

    def energy(self, live: bool = False) -> Energy:
        """The model as the algorithms see it, sharing its memory; `live` keeps gradients."""
        self._check_finite()
        energy = self._bare_energy() if live else self._bare_energy().detached()
        gaussian.check_normalizer(energy)
        return (
            energy.absorbed()
            if energy.counts_words and (live or energy.biases["h1"].any())
            else energy
        )

    def log_partition(
        self,
        method: str = "auto",
        *,
        chains: int | None = None,
        steps: int | None = None,
        budget: int | None = None,
        lengths: Data = None,
        seed: int | None = None,
    ) -> Estimate:
        """log Z.

        Args:
            method: "exact" enumerates what it cannot sum out, or eliminates a thin graph. "ais"
                anneals from a start fitted to each mode, and back, and lengthens the runs until the
                two agree. "auto" is exact where that takes about a second or less, and otherwise
                "ais". "mean-field" is a lower bound.
            chains, steps: Fix the number of chains or of rungs in each mode and direction.
            budget: The sweeps of single chains, in all, at which lengthening ends: by default
                the fewer, the larger the model.
            lengths: For word counts, which have one Z for each length. `per_row` then has them.
            seed: Repeats the result on any number of threads.
        """
        check_choice(
            "method", method, ["auto", "exact", "ais", *["mean-field"] * (not self._counts_words)]
        )
        if (totals := self._lengths(np.size(lengths), lengths)) is not None:
            if chains or steps:
                raise ValueError("for word counts, set budget in place of chains and steps")
            budget = None if budget is None else check_count("budget", budget)
            return documents.log_partition(
                self.energy(), totals, method, budget, self._generator(seed)
            )
        if method == "mean-field":
            return unit_means.best_mean_field(self.energy(), self._generator(seed))[1]
        with scoring(self, seed, method, chains, steps, budget) as seed:
            return likelihood.log_partition(
                self.energy(), self._anchors(), self._generator(seed), method, chains, steps, budget
            )

    def sample(
        self,
        n: int,
        *,
        given: Data = None,
        lengths: Data = None,
        method: str = "auto",
        budget: int | None = None,
        seed: int | None = None,
    ) -> Any:
        """`n` rows from the model, shape (n, n_visible); a frame if it was fitted to one.

        Args:
            given: Known entries, with NaN for the others: one row, a dict by column, or `n` rows.
            lengths: For word counts: the number of words in all rows, or in each.
            method: "exact" enumerates. "tempered" anneals chains, weights the modes by AIS, and
                gives a `MixingWarning` if the chains have not mixed. "auto" is exact where that is
                cheap.
            budget: As in `log_partition`.
            seed: Repeats the draws on any number of threads.
        """
        n = self._drawable(n)
        budget = None if budget is None else check_count("budget", budget)
        generator = self._generator(seed)
        check_choice("method", method, ["auto", "exact", "tempered"])
        if given is not None:
            return self._sample_given(n, given, generator)
        if (totals := self._lengths(n, lengths)) is not None:
            return self._written(documents.sample(self.energy(), totals, method, budget, generator))
        rows = sampling.sample(self.energy(), n, self._anchors(), generator, method, budget)
        return self._written(rows["x"])

    def distribution(self, *, name: str | None = None, budget: int | None = None) -> Any:
        """The visible layer as a Pyro distribution, for a `pyro.sample` site, observed or not.

        `log_prob` is normalised and has the right gradient, and if this is called inside the
        program `SVI` trains the weights, unless `requires_grad_(False)` has frozen them. A model
        too large to enumerate runs AIS after each change of its weights, and for each `sample`; a
        smaller `budget` makes that quicker. `name` prefixes the parameters' names.
        """
        if self._counts_words:
            raise ValueError("word counts have a distribution for each length, and none over all")
        return self._transcribed(self._distribution("x", f"{name or id(self)}.", budget))

    @abstractmethod
    def _bare_energy(self) -> Energy: ...

    def _untrained(self) -> bool:
        energy = self._bare_energy().detached()
        small = (
            w.abs().lt(7 * defaults.initial_scale(w.shape)).all() for w in energy.weights.values()
        )
        return not any(bias.any() for bias in energy.biases.values()) and all(small)

    def _log_z(
        self,
        given: Estimate | None,
        rows: Tensor,
        method: str,
        chains: int | None,
        steps: int | None,
        budget: int | None,
        seed: int | None,
    ) -> Estimate:
        """log Z for a likelihood by `method`, unless it is `given`."""
        lengths: Any = rows.sum(1).numpy() if self._counts_words else None
        if given is None:
            method = method if method in ("exact", "ais") else "auto"
            return self.log_partition(
                method, chains=chains, steps=steps, budget=budget, lengths=lengths, seed=seed
            )
        if not isinstance(given, Estimate) or np.shape(lengths) != getattr(
            given.per_row, "shape", ()
        ):
            raise ValueError("log_partition must be a result of this model's log_partition")
        return given

    def _distribution(self, layer: str, prefix: str, budget: int | None) -> Any:
        from pgmzoo.core.sites import module_params
        from pgmzoo.evaluation.distribution import EnergyDistribution, Normalizer

        module_params(prefix, self, but="predictor.")
        self._normalizer = self._normalizer or Normalizer([])
        budget = None if budget is None else check_count("budget", budget)
        energy = self.energy(live=True)
        return EnergyDistribution(energy, self._anchors(), self._normalizer, budget, layer)

    def _fit_energy(
        self,
        data: Sample,
        valid: Sample | None,
        method: energy_fitting.Method,
        options: Options,
        generator: Generator,
        history: History,
    ) -> None:
        if self._counts_words:  # Learning keeps the hidden bias in the weights.
            for own, absorbed in zip(
                self._bare_energy().parameters, self.energy().parameters, strict=True
            ):
                own.detach().copy_(absorbed)
        target = energy_fitting.Target(
            self.energy(), self._resting(), self._validation_scores, self.scales
        )
        try:
            energy_fitting.fit_energy(target, data, valid, method, options, generator, history)
        finally:
            self._set_anchors(energy_fitting.find_anchors(target, data, generator))

    def _validation_scores(self, rows: Tensor) -> Estimate:
        rows = self._stretched(rows)
        return self._in_own_units(marginal.quick(self.energy(), rows, self._resting()), rows, True)

    def _begin(self, data: Sample, generator: Generator) -> None:
        """Start a new model near the best independent columns."""
        if self._untrained():
            energy = self.energy()
            energy.biases["x"].copy_(energy.units["x"].field_for(data.mean(generator), data.size))
            for layer in energy.without(["x", *["h1"] * energy.counts_words]):
                gap = 1 - low_value(energy.units[layer])
                usual = defaults.hidden_bias(self.layers[layer]) / gap
                energy.biases[layer].fill_(usual * is_discrete(energy.units[layer]))

    def _gibbs(self, state: State, steps: int, clamped: bool, generator: Generator) -> State:
        energy, x = self.energy(), {"x": state["x"].clone()}
        if energy.without(state) and not factorises(energy):
            state = marginal.explain(energy, state["x"], self._resting(), generator) | state
        if not clamped:
            begun = only(state, energy.visible_side)
            return make_chains(energy, begun, generator).sweep(steps).state
        if factorises(energy):
            return x | draw_rest(energy, x, generator)
        posterior = energy.clamp(x, scored=False)
        return x | make_chains(posterior, only(state, posterior.kept), generator).sweep(steps).state

    def _visible_means(self, h1: Tensor, x: Tensor) -> Tensor:
        energy = self.energy().sized_like({"x": x})
        if energy.tangled and has_gaps(x):
            x = mean_field(energy.given(x), self._resting()).means["x"]
        return energy.units["x"].mean(energy.field("x", {"h1": h1, "x": x}))

    def _anchors(self) -> State | None:
        if not self.anchors.any():
            return None
        energy = self._bare_energy()
        states = energy.split(self.anchors.to(energy.biases["x"]), list(self._anchored))
        return {
            a: 2 * part - 1 if low_value(energy.units[a]) else part for a, part in states.items()
        }

    def _set_anchors(self, state: State) -> None:
        joined = join(state, self._anchored)
        self.anchors.copy_(joined if self.anchors.is_floating_point() else joined > 0)

    def _resting(self) -> State:
        return marginal.resting_means(self._anchors() if len(self._anchored) > 1 else None)
