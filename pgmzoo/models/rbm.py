"""The restricted Boltzmann machine."""

from typing import Any, Literal, Self

import torch
from torch import Generator, Tensor
from torch.nn import Parameter

from pgmzoo.core.checks import check_choice, check_count
from pgmzoo.core.energy import Energy, State
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.posterior import Posterior, draws_shape
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.rows import Data, as_tensor
from pgmzoo.core.units import units_named
from pgmzoo.evaluation import likelihood, sampling
from pgmzoo.inference import contrastive, exact
from pgmzoo.inference.gibbs import draw_rest, make_chains
from pgmzoo.inference.training import Schedule
from pgmzoo.models import energy_fitting
from pgmzoo.models.layered import MOST_WEIGHTS, LayeredModel
from pgmzoo.models.options import Options


class RBM(LayeredModel):
    """A restricted Boltzmann machine (Smolensky 1986), with layers `x` and `h1`:

        log p(x, h) = x · visible_bias + h · hidden_bias + x · weight · h − log Z.

    Args:
        n_visible: The number of columns in the data.
        n_hidden: The number of hidden units; 0 gives independent columns.
        visible, hidden: The kind of units: "bernoulli".

    Attributes:
        weight: Shape (n_visible, n_hidden).
        visible_bias: Shape (n_visible,).
        hidden_bias: Shape (n_hidden,).
        history: The record of its fits.

    Example:
        >>> import pgmzoo as pz
        >>> rows = [[0, 0, 0], [1, 1, 1]]
        >>> rbm = pz.RBM(3, 2).fit(rows, method="exact", epochs=1000, seed=0)
        >>> round(rbm.log_likelihood(rows).value, 1)  # The best possible is log ½.
        -0.7
    """

    family = "rbm"
    anchors: Tensor
    _normalizer: Any = None  # The last log Z that `distribution` found.

    def __init__(
        self, n_visible: int, n_hidden: int, visible: str = "bernoulli", hidden: str = "bernoulli"
    ) -> None:
        n_visible = check_count("n_visible", n_visible, most=MOST_WEIGHTS)
        n_hidden = check_count("n_hidden", n_hidden, 0, MOST_WEIGHTS // n_visible)
        super().__init__({"x": n_visible, "h1": n_hidden})
        self.n_hidden = n_hidden
        self.visible, self.hidden = visible, hidden
        self._units = {"x": units_named(visible), "h1": units_named(hidden)}
        noise = torch.randn(self.n_visible, self.n_hidden, generator=make_generator(0))
        self.weight = Parameter(noise.mul_(self._initial_scale))
        self.visible_bias = Parameter(torch.zeros(self.n_visible))
        self.hidden_bias = Parameter(torch.zeros(self.n_hidden))
        # Where the model's chains went from the training data; all zeros before a fit.
        self.register_buffer(
            "anchors", torch.zeros(energy_fitting.ANCHORS, self.n_visible, dtype=torch.bool)
        )

    @classmethod
    def from_arrays(cls, weight: Data, visible_bias: Data, hidden_bias: Data) -> Self:
        """An RBM of binary units with copies of these parameters.

        Args:
            weight: Shape (n_visible, n_hidden).
            visible_bias: Shape (n_visible,); a single row or column will do.
            hidden_bias: Shape (n_hidden,), likewise.
        """
        matrix = as_tensor(weight, "weight")
        if matrix.ndim != 2:
            raise ValueError(f"weight must have shape (visible, hidden), not {tuple(matrix.shape)}")
        rbm = cls(matrix.shape[0], matrix.shape[1])
        rbm.weight.detach().copy_(matrix)
        for name, given in [("visible_bias", visible_bias), ("hidden_bias", hidden_bias)]:
            bias, target = as_tensor(given, name), rbm.get_parameter(name).detach()
            if bias.squeeze().shape != target.squeeze().shape:
                raise ValueError(
                    f"{name} has shape {tuple(bias.shape)}, but a weight of shape (visible, "
                    f"hidden) = {tuple(matrix.shape)} needs ({len(target)},)"
                )
            target.copy_(bias.flatten())
        rbm._check_finite()
        return rbm

    def energy(self, live: bool = False) -> Energy:
        """The model as the algorithms see it, sharing its memory; `live` keeps gradients."""
        self._check_finite()
        biases: State = {"x": self.visible_bias, "h1": self.hidden_bias}
        energy = Energy(self._units, biases, {("x", "h1"): self.weight})
        return energy if live else energy.detached()

    def fit(
        self,
        data: Data,
        *,
        valid: Data | Literal[False] = None,
        weights: Data = None,
        method: str = "pcd",
        k: int | None = None,
        epochs: float | None = None,
        batch_size: int | None = None,
        chains: int | None = None,
        learning_rate: float | None = None,
        schedule: str | Schedule = "hold",
        centered: bool = True,
        weight_decay: float | None = None,
        sparsity_target: float | None = None,
        sparsity_cost: float = 1.0,
        early_stopping: bool = True,
        time_limit: float | None = None,
        progress: bool | None = None,
        seed: int | None = None,
    ) -> Self:
        """Raise the likelihood of `data`, going on from the present weights, and return the model.

        Args:
            data: Shape (rows, n_visible). Values between 0 and 1 are probabilities of a 1.
            valid: Rows for early stopping. By default a tenth of `data` is held out, if it has at
                least 100 rows. False trains on every row, to the end of the schedule.
            weights: Shape (rows,): how much each row counts. Whole numbers are taken as counts.
            method: Where the model's statistics come from: "exact" (small models), "cd" (chains
                from the batch), "pcd" (persistent chains) or "pt" (tempered ones).
            k: Gibbs sweeps per update: 10, 5 for a model of over 100,000 weights, or 2 for "pt".
            epochs: Passes over the data. By default the length suits the model's size.
            batch_size: Rows per update: 200.
            chains: Persistent chains or ladders: as many as `batch_size`.
            learning_rate: The largest step. By default it suits the data's variance.
            schedule: "hold" (constant, then falling to zero over the second half), "constant",
                "linear", "cosine", or a function from the share of the run done to a factor.
            centered: Whether to follow the centered gradient.
            weight_decay: λ in the penalty ½ λ Σ weight² per row. By default it begins the
                larger the fewer the rows, and fades so that early stopping chooses its strength.
            sparsity_target: The mean activity towards which hidden units are pushed, if any.
            sparsity_cost: The strength of that push.
            early_stopping: Whether to stop when the validation likelihood no longer rises, and
                keep the weights that did best.
            time_limit: Seconds into which the whole schedule is fitted.
            progress: Whether to show a bar; by default, on a terminal only.
            seed: Repeats the fit on one machine and thread count, unless time sets its length.
        """
        options = Options(
            epochs,
            batch_size,
            learning_rate,
            schedule,
            weight_decay,
            early_stopping,
            time_limit,
            progress,
        )
        chosen = energy_fitting.Method(method, k, chains, centered, sparsity_target, sparsity_cost)
        energy, generator = self.energy(), self._generator(seed)
        if method == "exact":
            exact.check_within(energy, contrastive.EXACT_LIMIT, 'method="pcd"')
        train, held = self._training_data(data, valid, weights, early_stopping)
        if self._untrained():
            energy.biases["x"].copy_(self._units["x"].field_for(train.mean(), train.size))
            # Many hidden units learn better, and flip less often, if most begin switched off.
            energy.biases["h1"].fill_(-2 * self.n_hidden / (self.n_hidden + 100))
        try:
            energy_fitting.fit_energy(energy, train, held, chosen, options, generator, self.history)
        finally:
            self.anchors.copy_(energy_fitting.find_anchors(energy, train, generator)["x"])
        return self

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
            method: "exact" enumerates the smaller layer. "ais" anneals from a start fitted to each
                mode, and back, and lengthens the runs until the two agree. "auto" is exact where
                that takes about a second or less.
            chains, steps: Fix the number of chains or of rungs in each mode and direction.
            budget: The sweeps of single chains, in all, at which lengthening ends: from 2 million
                for large models to 6 million for small ones.
            seed: Repeats the result on any number of threads.
        """
        return likelihood.log_partition(
            self.energy(), self._anchors(), self._generator(seed), method, chains, steps, budget
        )

    def log_likelihood(
        self,
        x: Data,
        method: str = "auto",
        *,
        chains: int | None = None,
        steps: int | None = None,
        budget: int | None = None,
        seed: int | None = None,
    ) -> Estimate:
        """The mean log p(x) of binary rows, shape (rows, n_visible). Options as `log_partition`."""
        rows = self.columns.read(x)
        log_z = self.log_partition(method, chains=chains, steps=steps, budget=budget, seed=seed)
        return likelihood.normalised(likelihood.row_scores(self.energy().double(), rows), log_z)

    def pseudo_log_likelihood(self, x: Data) -> Estimate:
        """The mean Σ_i log p(x_i | the other columns). It needs no Z, and is not a likelihood."""
        return likelihood.pseudo_log_likelihood(self.energy(), self.columns.read(x))

    def free_energy(self, x: Data) -> Tensor:
        """−log Σ_h exp(score(x, h)) for each row, shape (rows,): −log p(x) less log Z."""
        return -likelihood.row_scores(self.energy(), self.columns.read(x))

    def sample(
        self, n: int, *, method: str = "auto", budget: int | None = None, seed: int | None = None
    ) -> Any:
        """`n` rows from the model, shape (n, n_visible); a frame if it was fitted to one.

        Args:
            method: "exact" enumerates the smaller layer. "tempered" anneals chains, weights the
                modes by AIS, and gives a `MixingWarning` if the chains have not mixed. "auto" is
                exact where that is cheap.
            budget: As in `log_partition`.
            seed: Repeats the draws on any number of threads.
        """
        n = self._drawable(n)
        budget = None if budget is None else check_count("budget", budget)
        generator = self._generator(seed)
        rows = sampling.sample(self.energy(), n, self._anchors(), generator, method, budget)
        return self.columns.wrap(rows)

    def posterior(
        self,
        x: Data,
        method: str = "exact",
        *,
        chains: int = 4,
        draws: int | None = None,
        seed: int | None = None,
    ) -> Posterior:
        """The hidden units given binary rows.

        They are independent, so "exact", "gibbs" and "mean-field" all give the exact answer.
        `chains` and `draws` are the shape of the draws: 500 a chain, or fewer for very many rows.
        """
        check_choice("method", method, ["auto", "exact", "gibbs", "mean-field"])
        means = {"h1": self._mean_of("h1", self.columns.read(x))}
        shape = draws_shape(chains, draws, means["h1"].numel())
        return Posterior.factorial(method, means, shape, self._generator(seed))

    def distribution(self, *, name: str | None = None, budget: int | None = None) -> Any:
        """The visible layer as a Pyro distribution, for a `pyro.sample` site, observed or not.

        `log_prob` is normalised and has the right gradient, and if this is called inside the
        program `SVI` trains the weights, unless `requires_grad_(False)` has frozen them. A model
        too large to enumerate runs AIS after each change of its weights, and for each `sample`; a
        smaller `budget` makes that quicker. `name` prefixes the parameters' names.
        """
        from pgmzoo.core.sites import module_params
        from pgmzoo.evaluation.distribution import EnergyDistribution, Normalizer

        module_params(f"{name or id(self)}.", self)
        self._normalizer = self._normalizer or Normalizer([])
        budget = None if budget is None else check_count("budget", budget)
        return EnergyDistribution(self.energy(live=True), self._anchors(), self._normalizer, budget)

    def extra_repr(self) -> str:
        return f"n_visible={self.n_visible}, n_hidden={self.n_hidden}"

    @property
    def _initial_scale(self) -> float:
        return 0.5 / (self.n_visible + self.n_hidden) ** 0.5

    def _untrained(self) -> bool:
        biased = self.visible_bias.any() or self.hidden_bias.any()
        return not biased and bool((self.weight.abs() < 7 * self._initial_scale).all())

    def _gibbs(self, state: State, steps: int, clamped: bool, generator: Generator) -> State:
        visible = {"x": state["x"]}
        if clamped:
            return {"x": state["x"].clone()} | draw_rest(self.energy(), visible, generator)
        return make_chains(self.energy(), visible, generator).sweep(steps).state

    def _hidden_means(self, rows: Tensor) -> State:
        return self.energy().means({"x": rows})

    def _visible_means(self, h1: Tensor) -> Tensor:
        return self.energy().means({"h1": h1})["x"]

    def _anchors(self) -> State | None:
        return {"x": self.anchors.to(self.weight)} if self.anchors.any() else None

    def _config(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ["n_visible", "n_hidden", "visible", "hidden"]
        }
