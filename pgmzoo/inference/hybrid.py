"""An RBM with label units that also learns to classify (Larochelle, Bengio 2008).

It follows log p(v, y) + weight × log p(y | v). The second term needs no chains: its model phase is
a sum over the classes.
"""

import torch
from torch import Tensor

from pgmzoo.core.energy import Energy
from pgmzoo.core.products import product
from pgmzoo.core.units import Bernoulli
from pgmzoo.inference.training import Learner


class HybridLearner:
    """The last `classes` visible units of `energy` are the one-hot label."""

    changing = ("_generative",)

    def __init__(self, generative: Learner, energy: Energy, classes: int, weight: float) -> None:
        self._generative, self._energy = generative, energy
        self._classes, self._weight, self.parameters = classes, weight, generative.parameters

    def learn(self, batches: Tensor, weights: Tensor, rate: float, decay: float) -> None:
        self._generative.learn(batches, weights, rate, decay)
        for rows in batches:
            self._discriminate(rows, self._weight * rate * weights)

    def _discriminate(self, rows: Tensor, steps: Tensor) -> None:
        (bias, hidden_bias, weight), n = self._energy.parameters, rows.shape[1] - self._classes
        below = rows[:, :n].contiguous()
        fields = product(below, weight[:n], hidden_bias).unsqueeze(1) + weight[n:]
        scores = Bernoulli().log_normalizer(fields.flatten(0, 1)).view(len(rows), -1) + bias[n:]
        errors = steps.unsqueeze(1) * (rows[:, n:] - scores.softmax(1))
        pulls = torch.sigmoid_(fields).mul_(errors.unsqueeze(2))  # (rows, classes, hidden units)
        by_row = pulls.sum(1)
        weight[:n] += product(below.T, by_row)
        weight[n:] += pulls.sum(0)
        hidden_bias += by_row.sum(0)
        bias[n:] += errors.sum(0)
