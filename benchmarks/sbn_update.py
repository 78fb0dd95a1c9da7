"""Milliseconds per `SVI.step` of a 784-200-200-200 net, batch 100, against stock Pyro."""

from collections.abc import Callable
from typing import Any

import pyro
import torch
from pyro.infer import SVI, ReweightedWakeSleep, Trace_ELBO
from pyro.optim import Adam

import pgmzoo as pz
from benchmarks.cases.stock import StockNet
from benchmarks.common import header, mnist, race, row

STEPS = 30


def main() -> None:
    pyro.enable_validation(False)
    rows = mnist("train")[: 100 * STEPS].contiguous()
    sbn = pz.SBN([784, 200, 200, 200]).fit(rows, valid=False, epochs=10, seed=0)
    stock, shape = (
        StockNet(sbn, "bernoulli", 3),
        {"num_particles": 10, "vectorize_particles": True, "max_plate_nesting": 1},
    )

    def stepper(net: Any, loss: Any) -> Callable[[], object]:
        svi = SVI(net.model, net.guide, Adam({"lr": 1e-4}), loss)
        return lambda: [svi.step(batch) for batch in rows.split(100)]

    def fit() -> None:
        sbn.fit(rows, valid=rows[:1], method="rws", particles=10, epochs=5, learning_rate=1e-4)

    with torch.random.fork_rng():
        times = race(
            {
                "stock net, `ReweightedWakeSleep`": stepper(stock, ReweightedWakeSleep(**shape)),
                "`SBN.fit`": fit,
                "`SBN`, `SVI` with `RWS`": stepper(sbn, pz.inference.RWS(10)),
                "`SBN`, `SVI` with `VIMCO`": stepper(sbn, pz.inference.VIMCO(10)),
                "stock net, `Trace_ELBO`": stepper(stock, Trace_ELBO(**shape)),
                "`SBN`, `Trace_ELBO`": stepper(sbn, Trace_ELBO(**shape)),
            },
            rounds=5,
        )
    times["`SBN.fit`"] /= 5
    header("10 particles", "ms per update", "Against the first")
    for name, seconds in times.items():
        row(name, f"{1000 * seconds / STEPS:.1f}", f"{next(iter(times.values())) / seconds:.1f}×")
