"""The deep belief net."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from itertools import pairwise
from typing import Any, Literal, Self

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import one_hot

from pgmzoo.core.checks import check_choice, check_count
from pgmzoo.core.energy import Energy, State
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.files import PathLike
from pgmzoo.core.labels import UNKNOWN, Classes
from pgmzoo.core.pinned import has_gaps
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.rows import Data, check_aligned, chunks
from pgmzoo.core.sigmoid_net import SigmoidNet
from pgmzoo.core.sites import Bits
from pgmzoo.core.streams import on_disk
from pgmzoo.core.units import Bernoulli
from pgmzoo.evaluation import marginal, sampling
from pgmzoo.inference import directed_exact
from pgmzoo.inference.particles import Program
from pgmzoo.inference.row_chains import RowChains
from pgmzoo.inference.training import Schedule
from pgmzoo.inference.up_down import ContrastivePrior
from pgmzoo.models import dbn_fitting, priors
from pgmzoo.models.checkpoints import Checkpoint
from pgmzoo.models.directed import DirectedModel, Effort
from pgmzoo.models.fine_tuning import FineTunable
from pgmzoo.models.jobs import fitting, scoring
from pgmzoo.models.options import Options
from pgmzoo.models.predictor import Predictor
from pgmzoo.models.rbm import RBM, rbm_under, stacked_sizes
from pgmzoo.models.recognition import Perceptron, Recognition, initial_weight
from pgmzoo.models.top_rbm import TopRBM

_PARTICLE_WORK = 1.5e12  # Particles × rows × weights that the default "importance" may cost.


class DBN(FineTunable, DirectedModel):
    """A deep belief net (Hinton, Osindero, Teh 2006): an RBM on top, and directed layers below.

    Args:
        sizes: The layers' sizes, from the visible one up.
        visible, name, weight_prior: As for `SBN`. The prior is on the directed weights.

    Attributes:
        weights: `weights[l]`, shape (sizes[l + 1], sizes[l]), leads down to directed layer l.
        biases: `biases[l]`, shape (sizes[l],), of the same layers.
        top: The RBM of the top two layers. Label units follow its other visible units.
        history: The record of its fits, a stage at a time.

    Example:
        >>> import pgmzoo as pz
        >>> rows, labels = [[0, 0, 0], [1, 1, 1]], ["dark", "light"]
        >>> dbn = pz.DBN([3, 2, 4]).fit(rows, labels=labels, method="exact", epochs=500, seed=0)
        >>> dbn.predict([[1, 1, 1]]).tolist()
        ['light']
    """

    family = "dbn"

    def __init__(
        self,
        sizes: Sequence[int],
        visible: Any = "bernoulli",
        *,
        name: str = "",
        weight_prior: Any = None,
    ) -> None:
        super().__init__(sizes, visible, name, weight_prior)
        if len(self.layers) == 2 and self.visible != "bernoulli":
            raise ValueError(
                "a DBN with one hidden layer is an RBM; use RBM for other visible units"
            )
        generator, (*lower, top) = make_generator(0), self.sizes
        self.weights = nn.ParameterList(initial_weight(b, a, generator) for a, b in pairwise(lower))
        self.biases = nn.ParameterList(torch.zeros(size) for size in lower[:-1])
        self.recognition = Recognition(lower, None, generator)
        self.top = TopRBM(lower[-1], top)
        self._labels: Classes | None = None

    @classmethod
    def from_rbms(cls, rbms: Sequence[RBM], *, name: str = "") -> Self:
        """A net with copies of these RBMs' parameters, from the bottom up. The last is its top."""
        dbn = cls(stacked_sizes(rbms), rbms[0].columns, name=name).to(rbms[0].weight)
        dbn.scales.load_state_dict(rbms[0].scales.state_dict())
        for level, rbm in enumerate(rbms[:-1]):
            dbn._tie(level, rbm)
        dbn.top.load_state_dict(rbms[-1].state_dict())
        return dbn

    @property
    def label_units(self) -> list[Any]:
        """The classes that have a unit in the top RBM, in the order of those units."""
        return list(self._labels.values) if self._labels else []

    def net(self) -> SigmoidNet:
        """All layers as a directed net, whose top layer has the top RBM's marginal for a prior."""
        self._check_finite()
        energy = self.top.energy().double()
        weights, biases = self._with_top(list(self.weights), list(self.biases))
        return SigmoidNet(
            [weight.detach() for weight in weights],
            [bias.detach() for bias in [*biases, self.top.hidden_bias]],
            lambda states: energy.score({"h1": states}),
            self.columns.units,
        )

    def fit(
        self,
        data: Data,
        *,
        labels: Data = None,
        valid: Data | Literal[False] = None,
        weights: Data = None,
        method: str = "rws",
        start: str = "transpose",
        particles: int | None = None,
        k: int | None = None,
        epochs: float | None = None,
        batch_size: int | None = None,
        chains: int | None = None,
        learning_rate: float | None = None,
        tuning_rate: float | None = None,
        discrimination: float = 0.0,
        schedule: str | Schedule = "hold",
        weight_decay: float | None = None,
        early_stopping: bool = True,
        time_limit: float | None = None,
        progress: bool | None = None,
        checkpoint: PathLike | Checkpoint | None = None,
        seed: int | None = None,
    ) -> Self:
        """Pretrain an RBM for each layer in turn, fine-tune them together, and return the model.

        A second call leaves out the pretraining. `epochs` counts for each stage, and `time_limit`
        for all. The other options are those of `RBM.fit`.

        Args:
            labels: One class for each row, or None or NaN where it is unknown. They add label units
                to the top RBM, for `predict` and `sample(label=)`.
            method: "up-down" (contrastive wake-sleep), "rws" or "vimco" fine-tune after pretraining
                by "pcd". "exact", "cd", "pcd" and "pt" only pretrain, or train the top RBM further.
            start: "transpose" begins a layer that is at least as wide as the one two below it as
                the RBM below, upside down. "random" never does.
            particles: The guide's draws for each row: 5, or 1 for "up-down".
            learning_rate: The RBMs' largest step.
            tuning_rate: Adam's largest step for the directed layers and the guide: 0.002.
            discrimination: The weight of log p(label | the layer below) beside the top RBM's own
                likelihood. From 5 to 15 makes label units classify far better.
        """
        options = Options.among(locals())
        chosen = dbn_fitting.Method(
            method, k, chains, particles, start, tuning_rate, discrimination
        )
        check_aligned(data, labels, "labels")
        check_aligned(data, weights, "weights")
        data, classes = on_disk(data), self._labels
        if labels is not None and classes is None:
            classes = Classes.of(labels, "labels")
        if discrimination and classes is None:
            raise ValueError("discrimination needs labels")
        beside = None
        if classes is not None:
            count = data.shape[0] if hasattr(data, "shape") else len(data)
            codes = (
                torch.full((count,), UNKNOWN)
                if labels is None
                else classes.encode(labels, count, "labels")
            )
            beside = one_hot(codes + 1, len(classes) + 1)[:, 1:].float()
        with self._unchanged_if_refused():
            train, held = self._training_data(data, valid, weights, early_stopping, beside)
            if classes and len(self.sizes) == 2 and train.incomplete:
                raise ValueError(
                    "label units beside missing entries need two hidden layers or more"
                )
            top = self.top if classes is self._labels else self.top.with_labels(len(classes or ()))
            if method == "exact":
                for rbm in [*(rbm_under(self, level) for level in range(len(self.weights))), top]:
                    chosen.for_rbm("").check_fits(rbm.energy())
            self.top, self._labels = top, classes
            with fitting(self, options, train, held) as (options, generator):
                dbn_fitting.fit_dbn(self, train, held, chosen, options, generator)
        return self

    def log_partition(self, method: str = "auto", **options: Any) -> Estimate:
        """log Z of the top RBM, with the options of `RBM.log_partition`."""
        return self.top.log_partition(method, **options)

    def log_likelihood(
        self,
        x: Data,
        method: str = "auto",
        *,
        particles: int | None = None,
        chains: int | None = None,
        steps: int | None = None,
        budget: int | None = None,
        log_partition: Estimate | None = None,
        seed: int | None = None,
    ) -> Estimate:
        """The mean log p(x) of rows, with missing entries and any labels summed out.

        Args:
            method: As for `SBN`: "exact", the lower bounds "elbo" and "importance", or "ais", which
                a net with label units lacks. Under the bounds, log Z is exact where that is cheap,
                and otherwise by AIS.
            particles: The guide's draws for each row: 20 for "elbo"; for "importance" 1000, or down
                to 100 for many rows of a large net.
            chains, steps: As in `log_partition`, for log Z.
            budget: The sweeps for log Z, and as many again for the rows under "ais".
            log_partition: A result of `log_partition` for the present weights, to be used again.
            seed: Repeats the result.
        """
        check_choice("method", method, ["auto", "exact", "elbo", "importance", "ais"])
        if method == "ais" and len(self.sizes) > 2:
            self._refuse_labels('method="ais"; use "importance"')
        rows = self._read(x)
        if len(self.sizes) == 2 and has_gaps(rows):
            self._refuse_labels("likelihood for missing entries, unless it has two hidden layers")
            method = "auto" if method == "importance" else method
            options = {"chains": chains, "steps": steps, "budget": budget, "seed": seed}
            return self.top.log_likelihood(rows, method, log_partition=log_partition, **options)
        if particles is None and method in ("auto", "importance"):
            cost = len(rows) * self.net().connections * (1 + self.top.n_labels / 8)
            particles = int(max(100, min(1000, _PARTICLE_WORK / cost)))
        Effort(particles, chains, steps, budget)
        if method == "exact" and len(self.sizes) > 2:
            directed_exact.check_within(self._lower_net(), directed_exact.LIMIT, 'method="auto"')
        log_z = self.top._log_z(log_partition, rows, method, chains, steps, budget, seed)
        with scoring(self, seed, method, particles, budget, rows=rows) as seed:
            found = self._unnormalised(rows, method, particles, budget, self._generator(~seed))
        return self._in_own_units(found.less(log_z), rows)

    def sample(
        self,
        n: int,
        *,
        label: Any = None,
        given: Data = None,
        lengths: Data = None,
        method: str = "auto",
        budget: int | None = None,
        seed: int | None = None,
    ) -> Any:
        """`n` rows, shape (n, n_visible), of the class `label` if one is given.

        The top RBM is sampled as in `RBM.sample`, whose options these are, and each layer below
        given the one above.
        """
        n, generator, top = self._drawable(n), self._generator(seed), self.top
        budget = None if budget is None else check_count("budget", budget)
        if given is not None:
            if label is not None:
                raise ValueError("give either label or given, not both")
            return self._sample_given(n, given, generator)
        energy, anchors, totals = top.energy(), top._anchors(), self._lengths(n, lengths)
        if label is not None:
            if self._labels is None:
                raise ValueError("this net has no label units; fit(labels=) adds them")
            if (code := int(self._labels.encode([label], 1, "label"))) == UNKNOWN:
                raise ValueError(f"label is {label!r}, which is no class")
            energy, anchors = top.given(code), anchors and {"x": anchors["x"][:, : top.n_below]}
        below = sampling.sample(energy, n, anchors, generator, method, budget)["x"][
            :, : top.n_below
        ]
        return self._written(self._lower_net().descend(below, generator, totals))

    def __repr__(self) -> str:
        return self._stack_repr()

    def _untrained(self) -> bool:
        return self.top._untrained() and not any(bias.any() for bias in self.biases)

    def _arguments(self) -> dict[str, Any]:
        return self._stack_config() | {"name": self.name, "weight_prior": self.weight_prior}

    def _usual_field(self) -> Tensor:
        return self.net().biases[0]

    def _chains(self, generator: Generator, rows: Tensor, count: int) -> RowChains:
        self._refuse_labels("Gibbs chains, which this needs")
        if len(self.sizes) == 2:
            return marginal.chains_for(self.top.energy(), {}, generator, rows, count)
        return super()._chains(generator, rows, count)

    def _lower_net(self) -> SigmoidNet:
        """The layers below the top one, which is summed out."""
        net = self.net()
        return SigmoidNet(net.weights[:-1], net.biases[:-1], self.top.score_below, net.visible)

    def _below_top(
        self, labels: Tensor | None = None, wander: Callable[[Tensor], Tensor] | None = None
    ) -> tuple[Program, Program]:
        """A model and a guide for `_lower_net`. The model lacks the top's 1 / Z."""
        like = self.top.visible_bias.detach()[: self.top.n_below]
        prior = ContrastivePrior(like, partial(self.top.score_below, labels=labels), wander)

        def model(x: Tensor) -> None:
            self._descend(prior, self._declared("weights"), self._declared("biases"), x)

        def guide(x: Tensor, observations: State | None = None) -> None:
            self._ascend(self.hidden_sites[:-1], self._observed(x, observations))

        return self._own(model, guide, prior.score)

    def _unnormalised(
        self,
        rows: Tensor,
        method: str,
        particles: int | None,
        budget: int | None,
        generator: Generator,
    ) -> Estimate:
        if len(self.sizes) == 2:
            parts = (part.to(self.top.weight).double() for part in chunks(rows, self.sizes[1]))
            return Estimate.exact_mean(torch.cat([self.top.score_below(part) for part in parts]))
        effort = Effort(particles, budget=budget)
        return self._score(self._lower_net(), self._below_top(), rows, method, effort, generator)

    def _top(
        self, weights: list[Tensor], biases: list[Tensor]
    ) -> tuple[Any, list[Tensor], list[Tensor]]:
        prior = self.top._distribution("h1", self.site("top."), None)
        return prior, *self._with_top(weights, biases)

    def _with_top(
        self, weights: list[Tensor], biases: list[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        below = slice(self.top.n_below)
        return [*weights, self.top.weight[below].T], [*biases, self.top.visible_bias[below]]

    def _guess_top(self, below: Tensor) -> Bits:
        return Bits(self.top.hidden_field(below))

    def _tie(self, level: int, rbm: RBM) -> None:
        """Give a directed layer and its guide an RBM's two conditionals."""
        visible_bias, hidden_bias, weight = rbm.energy().parameters
        self.weights[level].detach().copy_(weight.T)
        self.biases[level].detach().copy_(visible_bias)
        usual = (rbm._anchors() or {"x": rbm.columns.units.mean(visible_bias)[None]})["x"].mean(0)
        self._perceptron(level).assign(weight, hidden_bias, usual)

    def _recognition_rbm(self, level: int) -> Energy:
        """An RBM whose hidden layer has the guide's conditional."""
        weight, bias = self._perceptron(level).first_layer()
        biases = {"x": self.biases[level].detach(), "h1": bias}
        units = {"x": Bernoulli() if level else self.columns.units, "h1": Bernoulli()}
        return Energy(units, biases, {("x", "h1"): weight})

    def _perceptron(self, level: int) -> Perceptron:
        layer = self.recognition.layers[level]
        assert isinstance(layer, Perceptron)
        return layer

    def _new_predictor(self, outputs: int) -> Predictor:
        layers = [self._perceptron(level).first_layer() for level in range(len(self.weights))]
        top = self.top.weight.detach()[: self.top.n_below], self.top.hidden_bias.detach()
        return Predictor([*layers, top], outputs)

    def _generative_classes(self) -> Classes | None:
        return self._labels

    def _class_logits(self, rows: Tensor) -> Tensor:
        below = {"x": rows, **self._hidden_means(rows)}[list(self.layers)[-2]]
        return self.top.class_scores(below)

    def _posterior_methods(self) -> list[str]:
        return ["guide"] if self._labels else ["gibbs", "guide"]

    def _gibbs(self, state: State, steps: int, clamped: bool, generator: Generator) -> State:
        self._refuse_labels("gibbs; use sample")
        return super()._gibbs(state, steps, clamped, generator)

    def _refuse_labels(self, what: str) -> None:
        if self._labels:
            raise ValueError(f"a DBN with label units has no {what}")

    def _config(self) -> dict[str, Any]:
        prior = priors.describe(self.weight_prior)
        return self._stack_config() | {"name": self.name, "weight_prior": prior}

    def _additions(self) -> dict[str, Any]:
        return super()._additions() | {"labels": self._labels and asdict(self._labels)}

    def _rebuild(self, description: dict[str, Any]) -> None:
        if description["labels"]:
            self._labels = Classes(**description["labels"])
            self.top = TopRBM(self.sizes[-2], self.sizes[-1], len(self._labels))
        super()._rebuild(description)
