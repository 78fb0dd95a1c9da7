"""Effective samples a second on a trained RBM with separate modes, against plain Gibbs in torch.

A call's draws are worth as many independent ones as would estimate the modes' shares with the same
squared error. The true shares come from enumeration.
"""

from collections.abc import Callable

import torch
from torch import Tensor

import pgmzoo as pz
from benchmarks.cases.plain import Stack
from benchmarks.common import header, row, timed

DRAWS, REPEATS = 1000, 12


def main() -> None:
    torch.manual_seed(0)
    prototypes = (torch.rand(5, 100) < torch.linspace(0.2, 0.5, 5).unsqueeze(1)).float()
    chosen = torch.multinomial(torch.tensor([8.0, 5, 4, 2, 1]), 3000, replacement=True)
    rows = (prototypes[chosen] - (torch.rand(3000, 100) < 0.1).float()).abs()
    rbm = pz.RBM(100, 28).fit(rows, epochs=100, seed=0)  # Too large for `sample` to enumerate.

    def shares(drawn: Tensor) -> Tensor:
        return torch.cdist(drawn, prototypes).argmin(1).bincount(minlength=5) / len(drawn)

    truth, plain = (
        shares(rbm.sample(200_000, method="exact", seed=0)),
        Stack(rbm.energy(), "bernoulli"),
    )

    def gibbs(steps: int) -> Callable[[], Tensor]:
        return lambda: plain.sweep(plain.begin(torch.rand(DRAWS, 100).round()), steps)[0]

    header("Sampler", "Seconds", f"Effective of {DRAWS}", "Per second")
    for name, draw in {
        "`sample`": lambda: rbm.sample(DRAWS, seed=int(torch.randint(2**31, ()))),
        **{f"Gibbs in torch, {steps} sweeps": gibbs(steps) for steps in (30, 100, 1000)},
    }.items():
        runs = [timed(draw) for _ in range(REPEATS if "1000" not in name else 3)]
        error = torch.stack([(shares(drawn) - truth).square().sum() for drawn, _ in runs]).mean()
        worth, seconds = (truth * (1 - truth)).sum() / error, sum(t for _, t in runs) / len(runs)
        row(name, f"{seconds:.2f}", f"{worth:.0f}", f"{worth / seconds:,.0f}")
