"""The sigmoid belief net."""

from typing import Any, Literal, Self

import pyro
import torch
from torch import Generator, Tensor

from pgmzoo.core.checks import check_choice, check_count
from pgmzoo.core.energy import State
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.posterior import Posterior, draws_shape
from pgmzoo.core.randomness import seeded
from pgmzoo.core.rows import Data
from pgmzoo.core.units import Bernoulli
from pgmzoo.evaluation import importance, posterior_ais
from pgmzoo.inference import directed_exact, directed_gibbs, guides
from pgmzoo.inference.batches import Sample
from pgmzoo.inference.directed_mean_field import mean_field
from pgmzoo.inference.training import Schedule
from pgmzoo.models import priors, sbn_fitting
from pgmzoo.models.options import Options
from pgmzoo.models.sbn_programs import SBNPrograms

_PARTICLES = {"elbo": 20, "importance": 1000, "ais": 100}


class SBN(SBNPrograms):
    """A sigmoid belief net (Neal 1992): layers `x`, `h1`, `h2`, …, each drawn given the next.

    Args:
        sizes: The layers' sizes, from the visible one up.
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
        chosen, net, generator = (
            sbn_fitting.Method(method, particles, k),
            self.net(),
            self._generator(seed),
        )
        if method == "exact":
            directed_exact.check_within(net, directed_exact.CHEAP, 'method="rws"')
        train, held = self._training_data(data, valid, weights, early_stopping)
        if not self.history.fits and not any(bias.any() for bias in net.biases):
            self._begin(train)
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
        """The mean log p(x) of binary rows, shape (rows, n_visible).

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
        check_choice("method", method, ["auto", "exact", *_PARTICLES])
        for name, value, least in [
            ("particles", particles, 2),
            ("chains", chains, 2),
            ("steps", steps, 1),
            ("budget", budget, 1),
        ]:
            if value is not None:
                check_count(name, value, least, 10**6 if name == "chains" else 10**10)
        rows, net, generator = self.columns.read(x), self.net(), self._generator(seed)
        if method == "auto":
            method = "exact" if directed_exact.work(net) <= directed_exact.CHEAP else "importance"
        if method == "exact":
            return Estimate.exact_mean(
                self._enumeration('method="importance"').log_likelihood(rows)
            )

        def bound(kind: str = "importance") -> Estimate:
            count = int(particles or _PARTICLES[method])
            programs = self.layers_down, self.layers_up
            return importance.lower_bound(
                *programs, rows, net.biases[0], sum(self.sizes), kind, count
            )

        with seeded(generator), pyro.validation_enabled(False):
            if method != "ais":
                return bound(method)
            budget = budget or posterior_ais.default_budget(net)
            return posterior_ais.log_likelihood(
                net, rows, self._guide_means, bound, chains, steps, budget, generator
            )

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
            method: "exact", "gibbs" (with a `MixingWarning` if its chains disagree), "mean-field"
                or "guide". "auto" is "exact" where that is cheap, and otherwise "gibbs".
            chains, draws: The shape of the draws: 500 a chain, or fewer for very many rows.
        """
        check_choice("method", method, ["auto", "exact", "gibbs", "mean-field", "guide"])
        rows, net, generator = self.columns.read(x), self.net(), self._generator(seed)
        shape, like = draws_shape(chains, draws, len(rows) * sum(self.sizes[1:])), net.biases[0]
        if method == "auto":
            method = "exact" if directed_exact.work(net) <= directed_exact.CHEAP else "gibbs"
        if method == "exact":
            table = self._enumeration('method="gibbs"')
            found = table.posterior_draws(rows, shape[0] * shape[1], generator)
            means = {layer: mean.to(like) for layer, mean in table.posterior_means(rows).items()}
            return Posterior(
                method, means, lambda: {a: v.unflatten(0, shape) for a, v in found.items()}
            )
        with seeded(generator):
            if method == "guide":
                drawn, mean = guides.sample(
                    self.layers_up, self.hidden_sites, rows, shape[0] * shape[1], sum(self.sizes)
                )
                return Posterior(
                    method, net.split(mean), lambda: net.split(drawn.unflatten(0, shape))
                )
            start = self._guide_means(rows)
        if method == "mean-field":
            return Posterior.factorial(
                method, net.split(mean_field(net, rows, start)), shape, generator
            )
        visited = directed_gibbs.posterior_draws(net, rows, start, shape, generator)
        counts = torch.stack([chain.sum(0, dtype=torch.int32) for chain in visited]).sum(0)
        return Posterior(
            method, net.split((counts / (shape[0] * shape[1])).to(like)), lambda: net.split(visited)
        )

    def sample(self, n: int, *, seed: int | None = None) -> Any:
        """`n` independent rows, shape (n, n_visible); a frame if the model was fitted to one."""
        return self.columns.wrap(self.net().sample(self._drawable(n), self._generator(seed)))

    def __repr__(self) -> str:
        return f"SBN(sizes={self.sizes})"

    def _begin(self, data: Sample) -> None:
        """Start near the best independent columns, with most units of a wide layer switched off."""
        net = self.net()
        means = [data.mean().to(net.biases[0])]
        means += [torch.full_like(b, 0.5 / (1 + len(b) / 40)) for b in net.biases[1:]]
        fields = [Bernoulli().field_for(mean, data.size) for mean in means]
        for level, field in enumerate(fields):
            above = means[level + 1] @ net.weights[level] if level < len(net.weights) else 0
            net.biases[level].copy_(field - above)
        self.recognition.begin(means, fields)

    def _enumeration(self, instead: str) -> directed_exact.Enumeration:
        directed_exact.check_within(self.net(), directed_exact.LIMIT, instead)
        return directed_exact.Enumeration(self.net().double())

    def _guide_means(self, rows: Tensor) -> Tensor:
        return guides.sample(self.layers_up, self.hidden_sites, rows, 32, sum(self.sizes))[1]

    def _hidden_means(self, rows: Tensor) -> State:
        return self.net(live=True).split(guides.propagate(self.layers_up, self.hidden_sites, rows))

    def _visible_means(self, h1: Tensor) -> Tensor:
        return self.net().field(0, h1).sigmoid()

    def _gibbs(self, state: State, steps: int, clamped: bool, generator: Generator) -> State:
        net, x = self.net(), state["x"]
        if state.keys() != self.layers.keys():
            with seeded(generator):
                state = (
                    net.split(guides.draw(self.layers_up, self.hidden_sites, x, 1)[0][0]) | state
                )
        hidden = torch.cat([state[layer] for layer in net.hidden], dim=1).unsqueeze(0)
        chains = directed_gibbs.PosteriorChains(net, x, hidden, generator)
        for _ in range(1 if clamped else steps):
            state = net.split(chains.sweep(steps if clamped else 1).hidden[0].to(x))
            if not clamped:
                x = Bernoulli().sample(net.field(0, state["h1"]), generator)
                chains.visible.copy_(x)
        return {"x": x.clone()} | state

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
            "sizes": self.sizes,
            "name": self.name,
            "guide": "own" if widths is None else widths,
            "weight_prior": prior,
        }
