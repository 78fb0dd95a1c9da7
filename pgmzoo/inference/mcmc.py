"""The models' Gibbs samplers as a kernel for `pyro.infer.MCMC`."""

from typing import Any

from pyro.infer.mcmc.mcmc_kernel import MCMCKernel

from pgmzoo.core.checks import check_count
from pgmzoo.core.energy import State
from pgmzoo.core.randomness import global_seed
from pgmzoo.core.rows import Data


class GibbsKernel(MCMCKernel):
    """Draws every layer of a model under `mcmc.run()`, or its hidden layers under `mcmc.run(x)`.

    Sites are named after the layers. It follows `pyro.set_rng_seed`.

    Args:
        model: Any model with layers: an RBM, SBN, DBN, DBM or `BoltzmannMachine`.
        steps: Sweeps between two draws.
    """

    def __init__(self, model: Any, steps: int = 1) -> None:
        if not hasattr(model, "gibbs"):
            raise ValueError("GibbsKernel takes a model such as an RBM or an SBN, not a program")
        self._model, self._steps = model, check_count("steps", steps)
        self.transforms: dict[str, Any] = {}
        self.cleanup()

    @property
    def initial_params(self) -> State | None:
        return self._initial

    @initial_params.setter
    def initial_params(self, state: State | None) -> None:
        self._initial = state

    def setup(self, warmup_steps: int, x: Data = None) -> None:
        # MCMC writes the sites in this list's order, and reads them back sorted.
        if hasattr(self, "save_params"):
            self.save_params: list[str] = sorted(self.save_params)
        if self._model.columns.encodes or self._model.visible == "multinomial":
            raise ValueError("GibbsKernel is for binary columns; use the model's gibbs for others")
        self._given = {} if x is None else {"x": self._model.columns.read(x)}
        if self._initial is None:
            drawn = {} if self._given else {"x": self._model.sample(1, seed=global_seed())}
            self._initial = self._advance(
                {"x": self._model.columns.read(drawn["x"])[0]} if drawn else {}
            )

    def sample(self, params: State) -> State:
        return self._advance(params)

    def cleanup(self) -> None:
        self._initial = None

    def _advance(self, state: State) -> State:
        rows = (
            state | self._given if self._given else {a: value[None] for a, value in state.items()}
        )
        moved = self._model.gibbs(
            rows, steps=self._steps, clamped=bool(self._given), seed=global_seed()
        )
        moved = {layer: value for layer, value in moved.items() if value.numel()}
        if self._given:
            return {layer: value for layer, value in moved.items() if layer != "x"}
        return {layer: value[0] for layer, value in moved.items()}
