"""The RBM at the top of a deep belief net, which may have label units beside the layer below."""

from typing import Any

import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.fused import affine, layer_log_prob
from pgmzoo.core.layouts import Mixed
from pgmzoo.core.pinned import has_gaps
from pgmzoo.core.rows import chunks
from pgmzoo.core.units import Bernoulli, Categorical, Units
from pgmzoo.models.rbm import RBM


class TopRBM(RBM):
    """Its visible layer is `n_below` binary units, and then one for each of `n_labels` classes.

    Where labels are passed they are one-hot rows, or all zero where the class is not known.
    """

    def __init__(self, n_below: int, n_hidden: int, n_labels: int = 0) -> None:
        super().__init__(n_below + n_labels, n_hidden)
        self.n_below, self.n_labels = n_below, n_labels

    def with_labels(self, count: int) -> "TopRBM":
        """The same distribution, beside label units that have no weights yet."""
        wider = TopRBM(self.n_below, self.n_hidden, count).to(self.weight)
        wider.weight.detach().zero_()[: self.n_below] = self.weight.detach()
        wider.visible_bias.detach()[: self.n_below] = self.visible_bias.detach()
        wider.hidden_bias.detach().copy_(self.hidden_bias.detach())
        return wider

    def class_scores(self, below: Tensor) -> Tensor:
        """Minus the free energy with each label on, shape (..., classes); without labels, one."""
        n, weight, bias = self.n_below, self.weight.detach(), self.visible_bias.detach()
        weight, bias, hidden_bias = (p.to(below) for p in (weight, bias, self.hidden_bias.detach()))
        field, off = affine(below, weight[:n], hidden_bias)[0], torch.zeros_like(hidden_bias)
        # Σ softplus(field) is −log p(all hidden units off), for which there is a kernel.
        labelled = zip(weight[n:], bias[n:], strict=True) if self.n_labels else ()
        parts = [b - layer_log_prob(Bernoulli(), field + row, off) for row, b in labelled]
        scores = torch.stack(parts or [-layer_log_prob(Bernoulli(), field, off)], dim=-1)
        return scores + (below @ bias[:n]).unsqueeze(-1)

    def score_below(self, below: Tensor, labels: Tensor | None = None) -> Tensor:
        """The unnormalised log-probability of these states, with unknown labels summed out."""
        scores = self._allowed_scores(below, labels)
        return scores.logsumexp(-1) if self.n_labels else scores[..., 0]

    def complete(self, below: Tensor, labels: Tensor, generator: Generator) -> Tensor:
        """Whole visible rows, with unknown labels drawn given `below`."""
        if not self.n_labels:
            return below
        if not (labels.is_cpu and labels.any(-1).all()):
            scores = self._allowed_scores(below, labels)
            labels = Categorical((self.n_labels,)).sample(scores, generator)
        return torch.cat([below, labels.expand(*below.shape[:-1], -1)], dim=-1)

    def hidden_field(self, below: Tensor) -> Tensor:
        """The hidden layer's input, with the label units at their means."""
        if self.n_labels:
            below = torch.cat([below, self.class_scores(below).softmax(-1)], dim=-1)
        return affine(below, self.weight.detach(), self.hidden_bias.detach())[0]

    def given(self, label: int) -> Energy:
        """The RBM of one class."""
        n, (bias, hidden_bias, weight) = self.n_below, self.energy().parameters
        biases = {"x": bias[:n], "h1": hidden_bias + weight[n + label]}
        return Energy(dict.fromkeys(biases, Bernoulli()), biases, {("x", "h1"): weight[:n]})

    def _visible_units(self) -> Units:
        if not self.n_labels:
            return Bernoulli()
        return Mixed(((Bernoulli(), self.n_below), (Categorical((self.n_labels,)), self.n_labels)))

    def _allowed_scores(self, below: Tensor, labels: Tensor | None) -> Tensor:
        scores = self.class_scores(below)
        if labels is None or not self.n_labels:
            return scores
        return scores.where((labels > 0) | ~labels.any(-1, keepdim=True), -torch.inf)

    def _validation_scores(self, rows: Tensor) -> Estimate:
        if has_gaps(rows):
            return super()._validation_scores(rows)
        parts = (part.to(self.weight) for part in chunks(rows, self.n_hidden))
        scores = [self.score_below(p[:, : self.n_below], p[:, self.n_below :]) for p in parts]
        return Estimate.exact_mean(torch.cat(scores).double())

    def _config(self) -> dict[str, Any]:
        if self.n_labels:
            raise ValueError("a top RBM with label units is saved with its DBN, not alone")
        return super()._config()
