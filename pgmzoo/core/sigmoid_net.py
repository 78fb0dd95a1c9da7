"""The generative side of a sigmoid belief net, as plain tensors."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from torch import Generator, Tensor

from pgmzoo.core.draws import draw
from pgmzoo.core.energy import State, layer_names
from pgmzoo.core.products import product
from pgmzoo.core.units import Bernoulli, Multinomial, Units


@dataclass(frozen=True)
class SigmoidNet:
    """Layer l has the logits (layer l + 1) @ weights[l] + biases[l], and layer 0 is x.

    The top layer's units are independent, unless `top_score` gives the log-probabilities of its
    states, up to a constant.
    """

    weights: list[Tensor]
    biases: list[Tensor]
    top_score: Callable[[Tensor], Tensor] | None = None
    visible: Units = field(default_factory=Bernoulli)

    @cached_property
    def sizes(self) -> dict[str, int]:
        return dict(zip(layer_names(len(self.biases)), map(Tensor.numel, self.biases), strict=True))

    @property
    def hidden(self) -> list[str]:
        return list(self.sizes)[1:]

    @property
    def connections(self) -> int:
        return sum(weight.numel() for weight in self.weights)

    def field(self, level: int, above: Tensor) -> Tensor:
        return product(above, self.weights[level], self.biases[level])

    def sample(self, count: int, generator: Generator, totals: Tensor | None = None) -> Tensor:
        """Visible rows, drawn from the top down."""
        return self.descend(
            draw(Bernoulli(), self.biases[-1].expand(count, -1), generator), generator, totals
        )

    def descend(self, rows: Tensor, generator: Generator, totals: Tensor | None = None) -> Tensor:
        """Visible rows, drawn given these states of the top layer."""
        visible = self.visible if totals is None else Multinomial(totals.unsqueeze(1))
        for level in reversed(range(len(self.weights))):
            rows = draw(Bernoulli() if level else visible, self.field(level, rows), generator)
        return rows.contiguous()

    def split(self, hidden: Tensor) -> State:
        """All hidden units side by side, as layers."""
        parts = hidden.split_with_sizes([self.sizes[layer] for layer in self.hidden], dim=-1)
        return dict(zip(self.hidden, parts, strict=True))

    def double(self) -> "SigmoidNet":
        weights, biases = [w.double() for w in self.weights], [b.double() for b in self.biases]
        return replace(self, weights=weights, biases=biases)
