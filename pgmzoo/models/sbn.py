"""The sigmoid belief net."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, Self

import torch
from torch import Generator, Tensor, nn

from pgmzoo.core.checks import check_choice
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.files import PathLike
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.rows import Data
from pgmzoo.core.sigmoid_net import SigmoidNet
from pgmzoo.core.sites import Bits
from pgmzoo.core.units import Bernoulli
from pgmzoo.inference import directed_exact
from pgmzoo.inference.batches import Sample
from pgmzoo.inference.particles import Program
from pgmzoo.inference.training import Schedule
from pgmzoo.models import priors, sbn_fitting
from pgmzoo.models.checkpoints import Checkpoint
from pgmzoo.models.directed import DirectedModel, Effort
from pgmzoo.models.jobs import fitting, scoring
from pgmzoo.models.options import Options
from pgmzoo.models.recognition import Recognition, initial_weight


class SBN(DirectedModel):
    """A sigmoid belief net (Neal 1992): layers `x`, `h1`, `h2`, …, each drawn given the next.

    Args:
        sizes: The layers' sizes, from the visible one up.
        visible: The columns' kind, as for `RBM`.
        name: A prefix for its Pyro sites, as "name.x". Two nets in one program need different ones.
        guide: The recognition network. By default each layer is linear in the one below. A list of
            widths puts tanh layers between them. A list of modules, one per hidden layer, gives
            each one's logits from the layer below. A function or module is a Pyro guide of your
            own, called with the rows.
        weight_prior: A distribution for each weight (Normal, Laplace, Cauchy, StudentT or
            Logistic), or the standard deviation of a normal one.

    Attributes:
        weights: `weights[l]`, shape (sizes[l + 1], sizes[l]), leads down to layer l.
        biases: `biases[l]`, shape (sizes[l],).
        history: The record of its fits.

    Example:
        >>> import pgmzoo as pz
        >>> rows = [[0, 0, 0], [1, 1, 1]]
        >>> sbn = pz.SBN([3, 1]).fit(rows, method="exact", epochs=300, learning_rate=0.2, seed=0)
        >>> round(sbn.log_likelihood(rows).value, 1)  # The best possible is log ½.
        -0.7
    """

    family = "sbn"

    def __init__(
        self,
        sizes: Sequence[int],
        visible: Any = "bernoulli",
        *,
        name: str = "",
        guide: Any = None,
        weight_prior: Any = None,
    ) -> None:
        super().__init__(sizes, visible, name, weight_prior)
        generator, sizes = make_generator(0), self.sizes
        self.weights = nn.ParameterList(initial_weight(b, a, generator) for a, b in pairwise(sizes))
        self.biases = nn.ParameterList(torch.zeros(size) for size in sizes)
        self.recognition = Recognition(sizes, guide, generator)

    def net(self, live: bool = False) -> SigmoidNet:
        """The generative parameters as the algorithms see them; `live` ones carry gradients."""
        if live:
            return SigmoidNet(list(self.weights), list(self.biases), visible=self.columns.units)
        self._check_finite()
        weights, biases = ([p.detach() for p in part] for part in (self.weights, self.biases))
        return SigmoidNet(weights, biases, visible=self.columns.units)

    def fit(
        self,
        data: Data,
        *,
        valid: Data | Literal[False] = None,
        weights: Data = None,
        method: str = "rws",
        particles: int | None = None,
        k: int | None = None,
        epochs: float | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        schedule: str | Schedule = "linear",
        weight_decay: float | None = None,
        early_stopping: bool = True,
        time_limit: float | None = None,
        progress: bool | None = None,
        checkpoint: PathLike | Checkpoint | None = None,
        seed: int | None = None,
    ) -> Self:
        """Train the model and its guide with Adam, and return the model.

        The other options are those of `RBM.fit`.

        Args:
            method: "exact" (small nets), "gibbs" (a posterior chain for each row, and the delta
                rule), "wake-sleep", "nvil", "rws" or "vimco".
            particles: The guide's draws for each row: 5 for "rws" and "vimco", and otherwise 1.
            k: Sweeps per visit of a row under "gibbs": 3.
        """
        options = Options.among(locals())
        chosen = sbn_fitting.Method(method, particles, k)
        with self._unchanged_if_refused():
            train, held = self._training_data(data, valid, weights, early_stopping)
            if method == "exact":
                directed_exact.check_within(self.net(), directed_exact.CHEAP, 'method="rws"')
            with fitting(self, options, train, held) as (options, generator):
                if self._untrained():
                    self._begin(train, generator)
                sbn_fitting.fit_sbn(self, train, held, chosen, options, generator)
        return self

    def log_likelihood(
        self,
        x: Data,
        method: str = "auto",
        *,
        particles: int | None = None,
        chains: int | None = None,
        steps: int | None = None,
        budget: int | None = None,
        seed: int | None = None,
    ) -> Estimate:
        """The mean log p(x) of rows, shape (rows, n_visible), with missing entries summed out.

        Args:
            method: "exact" enumerates the layers. "elbo" and "importance" are lower bounds from
                the guide; the second reports its effective sample size in `details`. "ais" anneals
                from the guide to the posterior and back. "auto" is "exact" where that is cheap,
                and otherwise "importance".
            particles: The guide's draws for each row: 20 for "elbo" and 1000 for "importance".
            chains, steps: Fix the AIS chains for each row, or their rungs.
            budget: The AIS sweeps in all. Rows that it cannot cover get the importance bound
                (100 particles) plus the mean slack on a random subset, which widens the interval.
            seed: Repeats the result.
        """
        check_choice("method", method, ["auto", "exact", "elbo", "importance", "ais"])
        effort, rows = Effort(particles, chains, steps, budget), self._read(x)
        programs = self._programs
        with scoring(self, seed, method, effort, rows=rows) as seed:
            found = self._score(self.net(), programs, rows, method, effort, self._generator(seed))
        return self._in_own_units(found, rows)

    def sample(
        self, n: int, *, given: Data = None, lengths: Data = None, seed: int | None = None
    ) -> Any:
        """`n` independent rows, shape (n, n_visible). The options are those of `RBM.sample`."""
        n, generator = self._drawable(n), self._generator(seed)
        if given is not None:
            return self._sample_given(n, given, generator)
        return self._written(self.net().sample(n, generator, self._lengths(n, lengths)))

    def __repr__(self) -> str:
        return self._stack_repr()

    def _untrained(self) -> bool:
        return not self.history.fits and not any(bias.any() for bias in self.biases)

    def _arguments(self) -> dict[str, Any]:
        own = self.recognition.program or list(self.recognition.layers)
        guide = own if self.recognition.widths is None else self.recognition.widths
        return self._stack_config() | {
            "name": self.name,
            "guide": guide,
            "weight_prior": self.weight_prior,
        }

    def _begin(self, data: Sample, generator: Generator) -> None:
        """Start near the best independent columns, with most units of a wide layer switched off."""
        net = self.net()
        means = [data.mean(generator).to(net.biases[0])]
        means += [torch.full_like(b, 0.5 / (1 + len(b) / 40)) for b in net.biases[1:]]
        fields = [net.visible.field_for(means[0], data.size)]
        fields += [Bernoulli().field_for(mean, data.size) for mean in means[1:]]
        for level, field in enumerate(fields):
            above = means[level + 1] @ net.weights[level] if level < len(net.weights) else 0
            net.biases[level].copy_(field - above)
        self.recognition.begin(means, fields)

    def _top(
        self, weights: list[Tensor], biases: list[Tensor]
    ) -> tuple[Any, list[Tensor], list[Tensor]]:
        return Bits(biases[-1]), weights, biases

    @property
    def _programs(self) -> tuple[Program, Program]:
        return self._own(self.layers_down, self.layers_up, self.biases[-1])

    def _config(self) -> dict[str, Any]:
        widths = self.recognition.widths
        if self.recognition.program is not None and not isinstance(
            self.recognition.program, torch.nn.Module
        ):
            raise ValueError(
                "a guide that is a plain function cannot be saved, as its parameters are in Pyro's "
                "store; make it a torch module"
            )
        prior = priors.describe(self.weight_prior)
        return {
            **self._stack_config(),
            "name": self.name,
            "guide": "own" if widths is None else widths,
            "weight_prior": prior,
        }
