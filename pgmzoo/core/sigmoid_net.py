"""The generative side of a sigmoid belief net, as plain tensors."""

from dataclasses import dataclass

from torch import Generator, Tensor

from pgmzoo.core.energy import State
from pgmzoo.core.units import Bernoulli


def layer_names(count: int) -> list[str]:
    return ["x", *(f"h{level}" for level in range(1, count))]


@dataclass(frozen=True)
class SigmoidNet:
    """Layer l has the logits (layer l + 1) @ weights[l] + biases[l], and layer 0 is x."""

    weights: list[Tensor]
    biases: list[Tensor]

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(layer_names(len(self.biases)), map(len, self.biases), strict=True))

    @property
    def hidden(self) -> list[str]:
        return list(self.sizes)[1:]

    @property
    def connections(self) -> int:
        return sum(weight.numel() for weight in self.weights)

    def field(self, level: int, above: Tensor) -> Tensor:
        return above @ self.weights[level] + self.biases[level]

    def sample(self, count: int, generator: Generator) -> Tensor:
        """Visible rows, drawn from the top down."""
        rows = Bernoulli().sample(self.biases[-1].expand(count, -1), generator)
        for level in reversed(range(len(self.weights))):
            rows = Bernoulli().sample(self.field(level, rows), generator)
        return rows

    def split(self, hidden: Tensor) -> State:
        """All hidden units side by side, as layers."""
        parts = hidden.split([self.sizes[layer] for layer in self.hidden], dim=-1)
        return dict(zip(self.hidden, parts, strict=True))

    def double(self) -> "SigmoidNet":
        return SigmoidNet([w.double() for w in self.weights], [b.double() for b in self.biases])
