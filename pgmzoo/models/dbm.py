"""The deep Boltzmann machine."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, Literal, Self

import torch
from torch import Generator, nn

from pgmzoo.core.checks import check_choice
from pgmzoo.core.energy import Energy
from pgmzoo.core.files import PathLike
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.rows import Data, as_tensor
from pgmzoo.core.units import Bernoulli
from pgmzoo.inference import stacking
from pgmzoo.inference.batches import Sample
from pgmzoo.inference.gibbs import draw_rest
from pgmzoo.inference.training import Schedule
from pgmzoo.models import defaults, energy_fitting
from pgmzoo.models.checkpoints import Checkpoint
from pgmzoo.models.fine_tuning import FineTunable
from pgmzoo.models.jobs import fitting
from pgmzoo.models.layered import stacked_layers
from pgmzoo.models.machine import Machine
from pgmzoo.models.options import Options
from pgmzoo.models.predictor import Predictor
from pgmzoo.models.rbm import rbm_under

_PRETRAINING_SHARES = {"bottom": 0.3, "2009": 0.15, "2012": 0.15, "naive": 0.15}  # Of a time limit.


class DBM(FineTunable, Machine):
    """A deep Boltzmann machine (Salakhutdinov, Hinton 2009), with layers s_0 = `x`, `h1`, `h2`, …

        log p(s) = Σ_l s_l · biases[l] + Σ_l s_l · weights[l] · s_l+1 − log Z.

    Args:
        sizes: The layers' sizes, from the visible one up.
        visible: The columns' kind, as for `RBM`.

    Attributes:
        weights: `weights[l]`, shape (sizes[l], sizes[l + 1]).
        biases: `biases[l]`, shape (sizes[l],).
        history: The record of its fits, a stage at a time.

    Example:
        >>> import pgmzoo as pz
        >>> rows = [[0, 0, 0], [1, 1, 1]]
        >>> dbm = pz.DBM([3, 2, 2]).fit(rows, method="exact", epochs=500, seed=0)
        >>> round(dbm.log_likelihood(rows).value, 1)  # The best possible is log ½.
        -0.7
    """

    family = "dbm"

    def __init__(self, sizes: Sequence[int], visible: Any = "bernoulli") -> None:
        layers = stacked_layers(sizes)
        super().__init__(layers, list(layers), visible)
        generator = make_generator(0)
        self.weights = nn.ParameterList(
            defaults.initial_weight(a, b, generator) for a, b in pairwise(self.sizes)
        )
        self.biases = nn.ParameterList(torch.zeros(size) for size in self.sizes)

    @classmethod
    def from_arrays(cls, weights: Sequence[Data], biases: Sequence[Data]) -> Self:
        """A machine with copies of these parameters, which have the shapes of its attributes."""
        dbm = cls([as_tensor(bias, "a bias").numel() for bias in biases])
        if len(weights) != len(dbm.weights):
            raise ValueError(
                f"{len(biases)} layers need {len(dbm.weights)} weights, not {len(weights)}"
            )
        for level, (own, given) in enumerate(zip(dbm.weights, weights, strict=True)):
            if (matrix := as_tensor(given, "a weight")).shape != own.shape:
                raise ValueError(
                    f"weights[{level}] has shape {tuple(matrix.shape)}, but the biases on its two "
                    f"sides need {tuple(own.shape)}"
                )
            own.detach().copy_(matrix)
        for own, given in zip(dbm.biases, biases, strict=True):
            own.detach().copy_(as_tensor(given, "a bias").flatten())
        dbm._check_finite()
        return dbm

    def fit(
        self,
        data: Data,
        *,
        valid: Data | Literal[False] = None,
        weights: Data = None,
        method: str | None = "pcd",
        pretraining: str | None = "2009",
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
        """Pretrain, train all layers together, and return the model.

        A second call leaves out the pretraining. `epochs` counts for each stage, and `time_limit`
        for all. The other options are those of `RBM.fit`.

        Args:
            method: How joint training finds the model's statistics: "pcd", "pt", "cd" or "exact".
                The data's come from mean field, or from enumeration under "exact". None stops
                after the pretraining.
            pretraining: "2009" stacks RBMs with doubled input at the two ends and halved weights
                between. "2012" is the variant for two or three hidden layers. "naive" stacks plain
                RBMs, which counts evidence twice. "bottom" trains only the first layer, as an RBM,
                and None nothing: the upper layers may then stay almost unused.
        """
        options = Options.among(locals())
        check_choice("method", "pcd" if method is None else method, energy_fitting.METHODS)
        chosen = energy_fitting.Method(
            "pcd" if method is None else method, k, chains, centered, sparsity_target, sparsity_cost
        )
        recipe = None
        if pretraining is not None:
            check_choice("pretraining", str(pretraining), _PRETRAINING_SHARES)
            recipe = stacking.copies(str(pretraining), len(self.weights))
        with self._unchanged_if_refused():
            train, held = self._training_data(data, valid, weights, early_stopping)
            chosen.check_fits(self.energy(), batch_size)
            with fitting(self, options, train, held) as (options, generator):
                if method is None and (recipe is None or not self._untrained()):
                    raise ValueError(
                        "method=None only pretrains, so it needs a new model and a pretraining"
                    )
                if recipe and self._untrained() and (len(self.weights) > 1 or method is None):
                    share = 1 if method is None else _PRETRAINING_SHARES[str(pretraining)]
                    self._pretrain(train, held, recipe, chosen, options, share, generator)
                if method is not None:
                    self._begin(train, generator)
                    joint = replace(chosen, stage="joint", caution=self._caution(pretraining))
                    self._fit_energy(train, held, joint, options.stage(1), generator, self.history)
        return self

    def __repr__(self) -> str:
        return self._stack_repr()

    def _bare_energy(self) -> Energy:
        return Energy(
            dict.fromkeys(self.layers, Bernoulli()) | {"x": self.columns.units},
            dict(zip(self.layers, self.biases, strict=True)),
            dict(zip(pairwise(self.layers), self.weights, strict=True)),
        )

    def _caution(self, pretraining: str | None) -> float:
        """Mean field bears smaller steps than an RBM, and a good start needs smaller ones still."""
        return 1 if len(self.weights) == 1 else 0.25 if pretraining == "bottom" else 0.5

    def _pretrain(
        self,
        data: Sample,
        valid: Sample | None,
        recipe: list[stacking.Copies],
        method: energy_fitting.Method,
        options: Options,
        share: float,
        generator: Generator,
    ) -> None:
        rbms = [rbm_under(self, level) for level in range(len(recipe))]
        stack = [rbm.energy() for rbm in rbms]
        stages = options.stages([math.sqrt(energy.connections) for energy in stack], share)
        for level, (rbm, (up, down, _)) in enumerate(zip(rbms, recipe, strict=True)):
            lift = (
                partial(stacking.lift, stack[:level], downward=recipe[0].down / recipe[0].up)
                if level
                else None
            )
            name = method.name if up == down else "cd"
            rbm._learn(
                replace(data, lift=lift),
                valid and replace(valid, lift=lift),
                replace(method, name=name, stage=f"h{level + 1}", downward=down / up),
                next(stages),
                generator,
                self.history,
            )
        self._begin(data, generator)
        stacking.compose(stack, recipe, self.energy())
        states = [data.draw(energy_fitting.ANCHORS, generator).to(self.biases[0])]
        for energy in stack:
            states.append(stacking.lift([energy], states[-1], generator))
        drawn = dict(zip(self.layers, states, strict=False))
        self._set_anchors(drawn | draw_rest(self.energy(), drawn, generator))

    def _new_predictor(self, outputs: int) -> Predictor:
        energy = self._bare_energy() if self.biases[0].is_meta else self.energy()
        biases = list(energy.detached().biases.values())
        layers = list(zip(energy.detached().weights.values(), biases[1:], strict=True))
        predictor = Predictor(layers, outputs, feedback=True)
        if len(layers) > 1:
            predictor.resting.copy_(self.anchors[:, sum(self.sizes[:2]) :].float().mean(0))
        return predictor

    def _config(self) -> dict[str, Any]:
        return self._stack_config()
