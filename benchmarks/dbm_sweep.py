"""Microseconds per sweep and per AIS rung of a 784-500-1000 DBM, against plain torch."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

import pgmzoo as pz
from benchmarks.common import header, mnist, race, row

CHAINS, OUR_STEPS, THEIR_STEPS = 100, 2000, 100


def plain_sweeps(dbm: pz.DBM, h1: Tensor, betas: list[float], weigh: bool) -> Tensor:
    """Alternate layers, as the 2009 paper has it; with `weigh`, AIS with x and h2 summed out."""
    visible_bias, first_bias, second_bias, lower, upper = dbm.energy().parameters
    log_weights = torch.zeros(len(h1))
    for old, new in zip(betas, betas[1:], strict=False):  # noqa: RUF007
        down, up = h1 @ lower.T + visible_bias, h1 @ upper + second_bias
        if weigh:
            log_weights += (new - old) * (h1 @ first_bias)
            for field in down, up:
                log_weights += (softplus(new * field) - softplus(old * field)).sum(1)
        x, h2 = (torch.bernoulli((new * f if weigh else f).sigmoid()) for f in (down, up))
        field = x @ lower + h2 @ upper.T + first_bias
        h1 = torch.bernoulli((new * field if weigh else field).sigmoid())
    return log_weights


def main() -> None:
    rows = mnist("train")
    dbm = pz.DBM([784, 500, 1000]).fit(rows, epochs=4, early_stopping=False, seed=0)
    start = dbm.gibbs({"x": rows[:CHAINS]}, steps=200, seed=0)
    ladder = torch.linspace(0, 1, THEIR_STEPS + 1).tolist()

    def anneal() -> int:
        return dbm.log_partition("ais", chains=CHAINS, steps=OUR_STEPS, seed=0).details["sweeps"]

    rungs = anneal() / CHAINS  # Both directions, the trial runs and the scouts.
    times = race(
        {
            "sweep": lambda: dbm.gibbs(start, steps=500),
            "plain sweep": lambda: plain_sweeps(dbm, start["h1"], [1.0] * (THEIR_STEPS + 1), False),
            "AIS rung": anneal,
            "plain AIS rung": lambda: plain_sweeps(dbm, start["h1"], ladder, True),
        },
        rounds=3,
    )
    header("100 chains", "pgmzoo", "Plain torch", "Ratio")
    for name, count in [("sweep", 500), ("AIS rung", rungs)]:
        own, plain = times[name] / count, times[f"plain {name}"] / THEIR_STEPS
        row(name, f"{1e6 * own:,.0f}", f"{1e6 * plain:,.0f}", f"{plain / own:.1f}×")
