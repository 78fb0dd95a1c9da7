"""Contrastive learning for real and counting units, whose gradients differ too much in size for one
plain rate: Adam (Kingma, Ba 2015) on the centered gradient.
"""

import torch
from torch import Tensor

from pgmzoo.core import team
from pgmzoo.core.energy import State
from pgmzoo.core.scales import Scales
from pgmzoo.inference import gaussian
from pgmzoo.inference.adam import adam_step
from pgmzoo.inference.contrastive import ContrastiveLearner, Gradient, Phase, centre, uncentre

_LARGEST_NORM = 0.995  # Of the weights between two Gaussian layers.


class AdaptiveLearner:
    """Takes its phases and centres from the `plain` learner."""

    changing = ("_plain", "_adam")

    def __init__(self, plain: ContrastiveLearner, scales: Scales | None) -> None:
        self._plain, self._energy = plain, plain.energy
        self._scales = scales if scales and scales.span else None
        self.parameters = plain.parameters + ([self._scales.raw.detach()] if self._scales else [])
        # Adam moves these from zero, which shows its step before that is uncentered.
        self._steps = [torch.zeros_like(parameter) for parameter in self.parameters]
        self._adam: list[State] = [{} for _ in self.parameters]

    def learn(self, batches: Tensor, weights: Tensor, rate: float, decay: float) -> None:
        for rows in batches:
            self._step(self._plain.explain(rows, weights), rate, decay)

    def _step(self, data: Phase, rate: float, decay: float) -> None:
        plain, energy = self._plain, self._energy
        activity = {layer: data.weights @ value for layer, value in data.state.items()}
        for layer, mean in activity.items():
            plain.centres[layer].lerp_(mean, plain.centre_rate)
        slope, centres = plain.gradient(data), dict(plain.centres)
        if energy.counts_words:  # The hidden bias counts once for each word.
            length = centres["x"].sum().clamp(min=1)
            slope.biases["h1"], centres["x"] = (
                slope.weights["x", "h1"].sum(0),
                centres["x"] / length,
            )
        centre(slope, centres, energy, decay)
        if energy.counts_words:  # What the words share is that bias, and must not decay.
            slope.weights["x", "h1"] += decay * centres["x"] @ energy.weights["x", "h1"]
        for layer in activity.keys() - {"x"}:
            slope.biases[layer] += plain.sparsity_cost * (plain.sparsity_target - activity[layer])
        slopes = [*slope.biases.values(), *slope.weights.values(), *self._scale_slope(data)]
        team.average(slopes)
        adam_step([step.zero_() for step in self._steps], slopes, self._adam, rate, maximize=True)

        steps = iter(self._steps)
        move = Gradient(
            {a: next(steps) for a in slope.biases}, {p: next(steps) for p in slope.weights}
        )
        if energy.counts_words:
            move.biases["h1"] /= length.sqrt()
        uncentre(move, centres, energy, plain.downward)
        if energy.counts_words:
            move.weights["x", "h1"] += move.biases["h1"]
            move.biases["h1"].zero_()
        changes = [*move.biases.values(), *move.weights.values(), *steps]
        for parameter, change in zip(self.parameters, changes, strict=True):
            parameter += change
        if (weight := gaussian.coupled(energy)) is not None:
            left, sizes, right = torch.linalg.svd(weight, full_matrices=False)
            weight -= left * (sizes - _LARGEST_NORM).relu() @ right

    def _scale_slope(self, data: Phase) -> list[Tensor]:
        """∂ log p / ∂ log σ = E_data[x (x − field)] − 1, which needs nothing from the model."""
        if not self._scales:
            return []
        x, bias = data.state["x"], self._energy.biases["x"]
        field = bias + self._plain.downward * (self._energy.field("x", data.state) - bias)
        slope = (data.weights @ (x * (x - field)) - 1)[self._scales.span]
        return [slope * self._scales.slopes]
