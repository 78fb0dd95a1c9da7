"""`LengthChains` whose steps are calls of a kernel, on a CPU."""

import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, State
from pgmzoo.core.randomness import uniform
from pgmzoo.inference.lengths import LengthChains
from pgmzoo.kernels import length_steps


class CompiledLengthChains(LengthChains):
    def __init__(self, energy: Energy, state: State, generator: Generator) -> None:
        weight, bias = energy.weights["x", "h1"], energy.biases["x"]
        self._words = length_steps.make_words(weight.numpy(), bias.contiguous().numpy())
        super().__init__(energy, state, generator)

    def _look(self, h1: Tensor) -> tuple[Tensor, Tensor]:
        per_word, gains, unused = h1.new_empty(len(h1)), h1.new_empty(h1.shape), h1.new_empty(0, 0)
        self._call(h1, per_word, gains, unused.flatten(), unused, unused.double())
        return per_word, gains

    def _flip(self, lengths: Tensor, above: Tensor) -> None:
        # Callers may still hold the present ones.
        h1 = self.state["h1"] = self.state["h1"].clone(memory_format=torch.contiguous_format)
        self.per_word, noise = self.per_word.clone(), uniform(self._generator, len(h1), 2)
        self._call(
            h1, self.per_word, self._gains, lengths.flatten(), torch.atleast_2d(above), noise
        )

    def _call(self, *arrays: Tensor) -> None:
        length_steps.step(self._words, *(array.contiguous().numpy() for array in arrays))
