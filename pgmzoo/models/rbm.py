"""The restricted Boltzmann machine."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, Self, cast

import torch
from torch import Generator, Tensor
from torch.nn import Parameter

from pgmzoo.core.checks import check_choice, check_count
from pgmzoo.core.energy import Energy, State
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.files import PathLike
from pgmzoo.core.pinned import has_gaps
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.rows import Data, as_tensor, has_grey
from pgmzoo.core.units import UNITS, Units
from pgmzoo.evaluation import likelihood
from pgmzoo.inference import clamped
from pgmzoo.inference.batches import Sample
from pgmzoo.inference.history import History
from pgmzoo.inference.training import Schedule
from pgmzoo.models import defaults, energy_fitting
from pgmzoo.models.checkpoints import Checkpoint
from pgmzoo.models.jobs import fitting
from pgmzoo.models.layered import MOST_WEIGHTS, LayeredModel
from pgmzoo.models.machine import Machine
from pgmzoo.models.options import Options


def stacked_sizes(rbms: Sequence["RBM"]) -> list[int]:
    """The layers of RBMs that stand on each other."""
    if not isinstance(rbms, Sequence) or not rbms or not all(isinstance(r, RBM) for r in rbms):
        raise ValueError("rbms must be a list of at least one RBM")
    for level, (below, above) in enumerate(pairwise(rbms)):
        if below.n_hidden != above.n_visible:
            raise ValueError(
                f"RBM {level} has {below.n_hidden} hidden units, but RBM {level + 1} has "
                f"{above.n_visible} visible ones"
            )
    if any(rbm.hidden != "bernoulli" for rbm in rbms) or any(
        r.visible != "bernoulli" for r in rbms[1:]
    ):
        raise ValueError("above the visible layer, the RBMs of a stack must have Bernoulli units")
    return [rbms[0].n_visible, *(rbm.n_hidden for rbm in rbms)]


class RBM(Machine):
    """A restricted Boltzmann machine (Smolensky 1986), with layers `x` and `h1`:

        log p(x, h) = x · visible_bias + h · hidden_bias + x · weight · h − log Z.

    Args:
        n_visible: The number of columns in the data.
        n_hidden: The number of hidden units; 0 gives independent columns.
        visible: The columns' kind: "bernoulli", "spin", "gaussian", "categorical", "multinomial"
            (word counts), "auto" (each by its values), or a list with a kind for each column.
        hidden: "bernoulli", "spin" or "gaussian".

    Attributes:
        weight: Shape (visible units, n_hidden); `columns.unit_names` names its rows.
        visible_bias: Shape (visible units,).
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

    def __init__(
        self, n_visible: int, n_hidden: int, visible: Any = "bernoulli", hidden: str = "bernoulli"
    ) -> None:
        n_visible = check_count("n_visible", n_visible, most=MOST_WEIGHTS)
        n_hidden = check_count("n_hidden", n_hidden, 0, MOST_WEIGHTS // n_visible)
        check_choice("hidden units", hidden, UNITS)
        super().__init__({"x": n_visible, "h1": n_hidden}, ["x"], visible)
        if self._counts_words and hidden != "bernoulli":
            raise ValueError("word counts need Bernoulli hidden units")
        self.n_hidden, self.hidden, width = n_hidden, hidden, self.columns.width
        self.weight = Parameter(defaults.initial_weight(width, n_hidden, make_generator(0)))
        self.visible_bias = Parameter(torch.zeros(width))
        self.hidden_bias = Parameter(torch.zeros(n_hidden))

    @classmethod
    def from_arrays(
        cls,
        weight: Data,
        visible_bias: Data,
        hidden_bias: Data,
        *,
        visible: str = "bernoulli",
        hidden: str = "bernoulli",
    ) -> Self:
        """An RBM with copies of these parameters.

        Args:
            weight: Shape (n_visible, n_hidden).
            visible_bias: Shape (n_visible,); a single row or column will do.
            hidden_bias: Shape (n_hidden,), likewise.
            visible, hidden: Any kinds with one unit for each column. Gaussian ones have variance 1.
        """
        check_choice("units", visible, [*UNITS, "multinomial"])
        matrix = as_tensor(weight, "weight")
        if matrix.ndim != 2:
            raise ValueError(f"weight must have shape (visible, hidden), not {tuple(matrix.shape)}")
        rbm = cls(matrix.shape[0], matrix.shape[1], visible, hidden)
        rbm.weight.detach().copy_(matrix)
        for name, given in [("visible_bias", visible_bias), ("hidden_bias", hidden_bias)]:
            bias, target = as_tensor(given, name), rbm.get_parameter(name).detach()
            if bias.squeeze().shape != target.squeeze().shape:
                raise ValueError(
                    f"{name} has shape {tuple(bias.shape)}, but a weight of shape (visible, "
                    f"hidden) = {tuple(matrix.shape)} needs ({len(target)},)"
                )
            target.copy_(bias.flatten())
        rbm.energy()  # It checks the parameters.
        return rbm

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
        checkpoint: PathLike | Checkpoint | None = None,
        seed: int | None = None,
    ) -> Self:
        """Raise the likelihood of `data`, going on from the present weights, and return the model.

        Args:
            data: Shape (rows, n_visible). NaN is missing, and in a binary model values between 0
                and 1 are probabilities of a 1. A memory map or a `DataLoader` stays on disk.
            valid: Rows for early stopping. By default a tenth of `data` is held out, if it has at
                least 100 rows. False trains on every row, to the end of the schedule.
            weights: Shape (rows,): how much each row counts. Whole numbers are taken as counts.
            method: Where the model's statistics come from: "exact" (small models), "cd" (chains
                from the batch), "pcd" (persistent chains) or "pt" (tempered ones). "ip" is
                iterative projection: exact and once an epoch for small models, and else sampled.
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
            checkpoint: A file that keeps the run, every 30 seconds or as a `Checkpoint` says. If it
                exists, the same call goes on from it to the result of an unbroken run.
            seed: Repeats the fit on one machine and thread count, unless time sets its length.
        """
        options = Options.among(locals())
        check_choice("method", method, [*energy_fitting.METHODS, "ip"])
        chosen = energy_fitting.Method(method, k, chains, centered, sparsity_target, sparsity_cost)
        with self._unchanged_if_refused():
            train, held = self._training_data(data, valid, weights, early_stopping)
            chosen.check_fits(self.energy())
            with fitting(self, options, train, held) as (options, generator):
                self._learn(train, held, chosen, options, generator, self.history)
        return self

    def pseudo_log_likelihood(self, x: Data) -> Estimate:
        """The mean Σ_i log p(x_i | the other columns). It needs no Z, and is not a likelihood."""
        if self.visible != "bernoulli":
            raise ValueError("the pseudo-likelihood of an RBM is for Bernoulli visible units")
        return likelihood.pseudo_log_likelihood(self.energy(), self._read(x, missing=False))

    def free_energy(self, x: Data) -> Tensor:
        """−log Σ_h exp(score(x, h)) for each row, shape (rows,): −log p(x) less log Z."""
        rows = self._read(x, missing=False)
        scores = self._in_own_units(likelihood.row_scores(self.energy(), rows), rows).per_row
        return -cast(Tensor, scores).to(self.weight)

    def extra_repr(self) -> str:
        shown = (f"{name}={own!r}" for name, own in self._config().items() if own != "bernoulli")
        return ", ".join(shown)

    def _bare_energy(self) -> Energy:
        biases: State = {"x": self.visible_bias, "h1": self.hidden_bias}
        units = {"x": self._visible_units(), "h1": UNITS[self.hidden]}
        return Energy(units, biases, {("x", "h1"): self.weight})

    def _visible_units(self) -> Units:
        return self.columns.units

    def _learn(
        self,
        data: Sample,
        valid: Sample | None,
        method: energy_fitting.Method,
        options: Options,
        generator: Generator,
        history: History,
    ) -> None:
        """`fit` after its checks, which is also one stage of pretraining a deep model."""
        self._begin(data, generator)
        self._fit_energy(data, valid, method, options, generator, history)

    def _hidden_means(self, rows: Tensor) -> State:
        energy = self.energy()
        if not has_gaps(rows):
            return energy.means({"x": rows})
        grey = self.visible == "bernoulli" and has_grey(rows)
        if grey or not clamped.is_chosen(energy, rows, "auto", ""):
            return super()._hidden_means(rows)
        return {"h1": clamped.means(energy, rows)["h1"].to(rows)}

    def _config(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ["n_visible", "n_hidden", "visible", "hidden"]
        }


def rbm_under(model: LayeredModel, level: int) -> RBM:
    """A new RBM for two layers of a stack. The lowest shares the model's columns and scales."""
    below, above = model.sizes[level : level + 2]
    if level:
        return RBM(below, above).to(model._like)
    rbm = RBM(model.n_visible, above, model.columns).to(model._like)
    rbm.scales = model.scales
    return rbm
