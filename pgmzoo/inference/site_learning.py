"""The compiled twin of `ContrastiveLearner` for CD and PCD on a graph with no hidden units."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pgmzoo.core.pairwise import is_pairwise, low_value
from pgmzoo.core.products import kernels_take
from pgmzoo.core.randomness import draw_key
from pgmzoo.inference import site_layout
from pgmzoo.inference.contrastive import ContrastiveDivergence, ContrastiveLearner, PersistentChains

_EDGES = "x", "x"


class SiteLearner(ContrastiveLearner):
    model_phases: ContrastiveDivergence | PersistentChains

    @staticmethod
    def replaces(learner: ContrastiveLearner) -> bool:
        energy = learner.energy
        return (
            type(learner) is ContrastiveLearner
            and isinstance(learner.model_phases, ContrastiveDivergence | PersistentChains)
            and is_pairwise(energy)
            and energy.tangled == ["x"]
            and not energy.size(energy.without(["x"]))
            and kernels_take(*energy.parameters)
        )

    def learn(self, batches: Tensor, weights: Tensor, rate: float, decay: float) -> None:
        if (weights != weights[0]).any():  # The kernel counts rows.
            return super().learn(batches, weights, rate, decay)
        from pgmzoo.kernels.bits import pack_bits, unpack_bits
        from pgmzoo.kernels.edge_updates import rewire, update
        from pgmzoo.kernels.site_sweeps import REFRESH, make_sites, run_sites
        from pgmzoo.kernels.sweeps import Run

        phases, layout = self.model_phases, site_layout.layout(self.energy.graphs[_EDGES])
        machine, key = self._machine(layout.places), draw_key(phases.generator)
        begun = phases.state["x"] if isinstance(phases, PersistentChains) else batches[0]
        chains, packed = (
            pack_bits(rows.index_select(1, layout.order).numpy())
            for rows in (begun, batches.flatten(0, 1))
        )
        sites = make_sites(machine.bias, machine.bias, chains)
        wiring = site_layout.wiring(layout, machine.weights)
        wired = (wiring.weights if layout.lists else wiring.matrix).ravel()
        betas, unweighed = np.ones((phases.k + 1, 1), np.float32), np.zeros(0)
        for step, batch in enumerate(np.split(packed, len(batches))):
            if isinstance(phases, ContrastiveDivergence):
                chains[:] = batch
            rewire(machine, layout.numbers.ravel(), wired, sites.base[0])
            clock = step * phases.k * REFRESH  # New weights need the drives summed anew.
            run_sites(wiring, sites, Run(betas, unweighed, True, key, clock))
            update(machine, batch, chains, float(self.centre_rate), float(rate), float(decay))
        if isinstance(phases, PersistentChains):
            values = machine.low + (1 - machine.low) * unpack_bits(chains, len(machine.bias))
            phases.state = {"x": torch.from_numpy(values).index_select(1, layout.places)}

    def _machine(self, places: Tensor) -> Any:
        """It shares the parameters and the centres."""
        from pgmzoo.kernels.edge_updates import Machine

        energy, graph = self.energy, self.energy.graphs[_EDGES]
        learned = energy.weights[_EDGES], energy.biases["x"], self.centres["x"]
        arrays = (tensor.numpy() for tensor in (graph.first, graph.second, *learned, places))
        return Machine._make([*arrays, float(low_value(energy.units["x"]))])
