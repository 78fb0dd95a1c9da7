"""The same RBM in other libraries, all in float32."""

from collections.abc import Callable
from typing import Any

import dimod
import numpy as np
import torch
from dwave.samplers import SimulatedAnnealingSampler
from learnergy.models.bernoulli import RBM as LearnergyRBM
from rbms.bernoulli_bernoulli.classes import BBRBM
from scipy import sparse
from sklearn.neural_network import BernoulliRBM
from torch import Tensor

import pgmzoo as pz
from pgmzoo.core.rows import as_matrix


def in_rbms(rbm: pz.RBM) -> Any:
    return BBRBM(*(p.detach() for p in (rbm.weight, rbm.visible_bias, rbm.hidden_bias)))


def dwave_run(couplings: Tensor, fields: Tensor, start: Tensor, steps: int) -> Callable[[], Any]:
    """Gibbs sweeps of spins at β = 1. The result's `info` has the sampler's own clock."""
    half = sparse.triu(as_matrix(couplings, "couplings"), 1, "coo")
    model = dimod.BQM.from_numpy_vectors(-fields.numpy(), (*half.coords, -half.data), 0, "SPIN")
    return lambda: SimulatedAnnealingSampler().sample(
        model,
        initial_states=(start.char().numpy(), range(len(fields))),
        beta_schedule_type="custom",
        beta_schedule=np.ones(steps),
        proposal_acceptance_criteria="Gibbs",
    )


def gibbs_runs(rbm: pz.RBM, start: Tensor, steps: int) -> dict[str, Callable[[], object]]:
    weight, visible_bias, hidden_bias = (parameter.detach() for parameter in rbm.parameters())
    scikit = BernoulliRBM(rbm.n_hidden, random_state=0)
    scikit.components_ = weight.T.contiguous().numpy()
    scikit.intercept_visible_, scikit.intercept_hidden_ = visible_bias.numpy(), hidden_bias.numpy()
    learnergy = LearnergyRBM(rbm.n_visible, rbm.n_hidden)
    learnergy.W.data, learnergy.a.data, learnergy.b.data = weight, visible_bias, hidden_bias
    other = in_rbms(rbm)
    chains = other.init_chains(len(start), start_v=start)

    def run_scikit() -> None:
        rows = start.numpy()
        for _ in range(steps):
            rows = scikit.gibbs(rows)

    @torch.no_grad()
    def run_learnergy() -> None:
        rows = start
        for _ in range(steps):
            rows = learnergy.visible_sampling(learnergy.hidden_sampling(rows)[1])[1]

    return {
        "scikit-learn": run_scikit,
        "learnergy": run_learnergy,
        "rbms": lambda: other.sample_state(chains=chains, n_steps=steps),
    }
