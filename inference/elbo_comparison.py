"""Which loss trains a sigmoid belief net best?

One net, small enough for an exact likelihood, learns 8 × 8 digits (Alpaydin, Kaynak 1998) under
Pyro's `SVI`, from the same start and with the same optimiser. Only the loss differs. The variance
is that of the guide's gradient, summed over its parameters, on one batch of one half-trained net.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import pandas as pd
import pyro
import torch
from experiment import averaged, run, timed
from matplotlib.figure import Figure
from pyro import infer
from pyro.optim import ClippedAdam

import pgmzoo as pz

SIZES, BATCH, RATE, PARTICLES = [64, 8, 3], 100, 0.03, 5
TOGETHER = {"num_particles": PARTICLES, "vectorize_particles": True, "max_plate_nesting": 1}
ENUMERATING = "Pyro: TraceEnum_ELBO"
LOSSES: dict[str, Callable[[], Any]] = {
    "wake-sleep": pz.inference.WakeSleep,
    "NVIL": lambda: pz.inference.NVIL(layered=True),
    "RWS": lambda: pz.inference.RWS(PARTICLES),
    "VIMCO": lambda: pz.inference.VIMCO(PARTICLES),
    "Pyro: Trace_ELBO": infer.Trace_ELBO,
    "Pyro: TraceGraph_ELBO": infer.TraceGraph_ELBO,
    ENUMERATING: lambda: infer.TraceEnum_ELBO(max_plate_nesting=1),
    "Pyro: ReweightedWakeSleep": lambda: infer.ReweightedWakeSleep(**TOGETHER),
    "Pyro: RenyiELBO": lambda: infer.RenyiELBO(**TOGETHER),
}


def guide_for(name: str, sbn: pz.SBN) -> Callable[..., None]:
    return infer.config_enumerate(sbn.guide) if name == ENUMERATING else sbn.guide


def learn(name: str, sbn: pz.SBN, train: torch.Tensor, updates: int) -> None:
    adam = ClippedAdam({"lr": RATE, "lrd": 0.1 ** (1 / updates), "clip_norm": float("inf")})
    svi = infer.SVI(sbn.model, guide_for(name, sbn), adam, LOSSES[name]())
    for rows in torch.randint(len(train), (updates, BATCH)):
        svi.step(train[rows])


def gradient_variance(name: str, sbn: pz.SBN, batch: torch.Tensor, repeats: int) -> float:
    loss, gradients = LOSSES[name](), []
    for _ in range(repeats):
        sbn.zero_grad()
        loss.loss_and_grads(sbn.model, guide_for(name, sbn), batch)
        gradients.append(torch.cat([p.grad.flatten() for p in sbn.recognition.parameters()]))
    # The first half lets NVIL's baselines settle.
    return float((torch.stack(gradients[repeats // 2 :]) / len(batch)).var(0).sum())


def measure(full: bool) -> pd.DataFrame:
    seeds, updates, repeats = (3, 4000, 600) if full else (1, 400, 100)
    train, _, test = pz.datasets.digits()
    pyro.enable_validation(False)
    lines: list[tuple[object, ...]] = []
    for seed in range(seeds):
        start = pz.SBN(SIZES).fit(train, epochs=1, valid=False, seed=seed)
        halfway = deepcopy(start).fit(train, epochs=30, valid=False, seed=seed)
        for name in LOSSES:
            pyro.set_rng_seed(seed)
            sbn = deepcopy(start)
            _, seconds = timed(learn, name, sbn, train, updates)
            scores = [sbn.log_likelihood(test, how, seed=seed).value for how in ("elbo", "exact")]
            variance = gradient_variance(name, halfway, train[:BATCH], repeats)
            lines.append((name, *scores, variance, 1000 * seconds / updates))
    columns = ["ELBO", "likelihood", "variance", "CPU ms per update"]
    table = averaged(lines, ["loss"], columns).loc[list(LOSSES)]
    return table.dropna(axis=1, how="all")


def draw(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 4), layout="constrained")
    means = table.xs("mean", axis=1, level=1)
    scores, noise, cost = figure.subplots(1, 3, sharey=True)
    scores.plot(means["likelihood"], means.index, "o", label="likelihood")
    scores.plot(means["ELBO"], means.index, ">", label="ELBO")
    scores.set(xlabel="test nats")
    scores.invert_yaxis()
    scores.legend()
    noise.barh(means.index, means["variance"])
    noise.set_xscale("symlog", linthresh=0.1)
    noise.set(xlabel="variance of the guide's gradient")
    cost.barh(means.index, means["CPU ms per update"])
    cost.set(xlabel="CPU ms per update")
    return figure


if __name__ == "__main__":
    run(__file__, __doc__, measure, draw)
