"""Sweeps and PCD updates on a protein family, 53 columns of 21 levels, against rbms."""

from functools import partial

import pandas as pd
import torch
from rbms.potts_bernoulli.classes import PBRBM
from rbms.potts_bernoulli.utils import ensure_zero_sum_gauge
from rbms.training.pcd import fit_batch_pcd

import pgmzoo as pz
from benchmarks.common import data_path, header, race, row

LETTERS, HIDDEN, BATCH = "ACDEFGHIKLMNPQRSTVWY-", 100, 200


def main() -> None:
    lines = data_path("protein/Kunitz_domain_MSA.fasta").read_text().split()
    letters = pd.DataFrame([list(line) for line in lines if not line.startswith(">")])
    frame = letters.astype(pd.CategoricalDtype(list(LETTERS)))
    codes = torch.tensor(frame.apply(lambda column: column.cat.codes).to_numpy()).float()
    rbm = pz.RBM(53, HIDDEN, "categorical").fit(frame, epochs=20, seed=0)
    visible_bias, hidden_bias, weight = rbm.energy().copy().parameters
    peer = PBRBM(weight.view(53, 21, HIDDEN), visible_bias.view(53, 21), hidden_bias)
    chains = peer.init_chains(BATCH, start_v=codes[:BATCH])

    def train_ours(k: int, updates: int) -> None:
        options = {"epochs": updates * BATCH / len(frame), "early_stopping": False}
        pz.RBM(53, HIDDEN, "categorical").fit(frame, k=k, **options)

    @torch.no_grad()
    def train_theirs(k: int, updates: int) -> None:
        copy, own = peer.clone(), dict(chains)
        optimiser = torch.optim.SGD(copy.parameters(), lr=0.01, maximize=True)
        for parameter in copy.parameters():
            parameter.grad = torch.zeros_like(parameter)
        for _ in range(updates):
            batch = codes[torch.randperm(len(codes))[:BATCH]], torch.ones(BATCH)
            optimiser.zero_grad(set_to_none=False)
            own, _ = fit_batch_pcd(batch, own, copy, k, 1.0)
            optimiser.step()
            ensure_zero_sum_gauge(copy)

    work = {
        "sweep": (
            lambda n: rbm.gibbs(frame[:BATCH], steps=n),
            lambda n: peer.sample_state(chains=chains, n_steps=n),
            2000,
        ),
        "PCD-1 update": (lambda n: train_ours(1, n), lambda n: train_theirs(1, n), 2000),
        "PCD-10 update": (lambda n: train_ours(10, n), lambda n: train_theirs(10, n), 500),
    }
    header(f"Microseconds, {BATCH} chains", "pgmzoo", "rbms", "Ratio")
    for name, (ours, theirs, count) in work.items():
        own, other = race(
            {"ours": partial(ours, count), "theirs": partial(theirs, count // 10)}, 2
        ).values()
        row(
            name,
            f"{1e6 * own / count:,.0f}",
            f"{1e7 * other / count:,.0f}",
            f"{10 * other / own:.1f}×",
        )
