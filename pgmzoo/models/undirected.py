"""What the models that are one energy share: log Z, samples, chains and training."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Generator, Tensor

from pgmzoo.core.checks import check_choice, check_count
from pgmzoo.core.energy import Energy, State, join, only
from pgmzoo.core.estimate import Estimate
from pgmzoo.evaluation import likelihood, marginal, sampling, unit_means
from pgmzoo.inference.batches import Sample
from pgmzoo.inference.clamped import factorises
from pgmzoo.inference.gibbs import draw_rest, make_chains
from pgmzoo.inference.training import History
from pgmzoo.models import defaults, energy_fitting
from pgmzoo.models.layered import LayeredModel
from pgmzoo.models.options import Options


class EnergyModel(LayeredModel):
    """`anchors` holds the `anchored` layers of states that the model's chains reached from the
    training data; it is all zeros before a fit.
    """

    anchors: Tensor
    _normalizer: Any = None  # The last log Z that `distribution` found.

    def __init__(self, layers: dict[str, int], anchored: list[str]) -> None:
        super().__init__(layers)
        self._anchored = {layer: layers[layer] for layer in anchored}
        shape = energy_fitting.ANCHORS, sum(self._anchored.values())
        self.register_buffer("anchors", torch.zeros(shape, dtype=torch.bool))

    def energy(self, live: bool = False) -> Energy:
        """The model as the algorithms see it, sharing its memory; `live` keeps gradients."""
        self._check_finite()
        return self._bare_energy() if live else self._bare_energy().detached()

    def log_partition(
        self,
        method: str = "auto",
        *,
        chains: int | None = None,
        steps: int | None = None,
        budget: int | None = None,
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
            seed: Repeats the result on any number of threads.
        """
        check_choice("method", method, ["auto", "exact", "ais", "mean-field"])
        if method == "mean-field":
            return unit_means.best_mean_field(self.energy(), self._generator(seed))[1]
        return likelihood.log_partition(
            self.energy(), self._anchors(), self._generator(seed), method, chains, steps, budget
        )

    def sample(
        self, n: int, *, method: str = "auto", budget: int | None = None, seed: int | None = None
    ) -> Any:
        """`n` rows from the model, shape (n, n_visible); a frame if it was fitted to one.

        Args:
            method: "exact" enumerates. "tempered" anneals chains, weights the modes by AIS, and
                gives a `MixingWarning` if the chains have not mixed. "auto" is exact where that is
                cheap.
            budget: As in `log_partition`.
            seed: Repeats the draws on any number of threads.
        """
        n = self._drawable(n)
        budget = None if budget is None else check_count("budget", budget)
        generator = self._generator(seed)
        rows = sampling.sample(self.energy(), n, self._anchors(), generator, method, budget)
        return self.columns.wrap(rows["x"])

    def distribution(self, *, name: str | None = None, budget: int | None = None) -> Any:
        """The visible layer as a Pyro distribution, for a `pyro.sample` site, observed or not.

        `log_prob` is normalised and has the right gradient, and if this is called inside the
        program `SVI` trains the weights, unless `requires_grad_(False)` has frozen them. A model
        too large to enumerate runs AIS after each change of its weights, and for each `sample`; a
        smaller `budget` makes that quicker. `name` prefixes the parameters' names.
        """
        return self._distribution("x", f"{name or id(self)}.", budget)

    @abstractmethod
    def _bare_energy(self) -> Energy: ...

    def _untrained(self) -> bool:
        energy = self.energy()
        small = (w.abs().lt(7 * defaults.initial_scale(w)).all() for w in energy.weights.values())
        return not any(bias.any() for bias in energy.biases.values()) and all(small)

    def _log_z(
        self,
        given: Estimate | None,
        method: str,
        chains: int | None,
        steps: int | None,
        budget: int | None,
        seed: int | None,
    ) -> Estimate:
        """log Z for a likelihood by `method`, unless it is `given`."""
        if given is None:
            method = method if method in ("exact", "ais") else "auto"
            return self.log_partition(method, chains=chains, steps=steps, budget=budget, seed=seed)
        if not isinstance(given, Estimate) or given.per_row is not None:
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
        target = energy_fitting.Target(self.energy(), self._resting(), self._validation_scores)
        try:
            energy_fitting.fit_energy(target, data, valid, method, options, generator, history)
        finally:
            self._set_anchors(energy_fitting.find_anchors(target, data, generator))

    def _validation_scores(self, rows: Tensor) -> Estimate:
        return marginal.quick(self.energy(), rows, self._resting())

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
        energy = self.energy()
        return energy.units["x"].mean(energy.field("x", {"h1": h1, "x": x}))

    def _anchors(self) -> State | None:
        if not self.anchors.any():
            return None
        states = self.columns.from_bits(self.anchors.to(next(self.parameters())))
        parts = states.split(list(self._anchored.values()), 1)
        return dict(zip(self._anchored, parts, strict=True))

    def _set_anchors(self, state: State) -> None:
        self.anchors.copy_(join(state, self._anchored) > 0)

    def _resting(self) -> State:
        return marginal.resting_means(self._anchors())
