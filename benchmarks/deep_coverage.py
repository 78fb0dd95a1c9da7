"""How often intervals hold the enumerated value, on nets of two and three hidden layers."""

import itertools
from collections import defaultdict

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor
from torch.distributions import Bernoulli

import pgmzoo as pz
from benchmarks.common import header, row

SHAPES = [[64, 8, 12], [64, 10, 6], [64, 6, 5, 10], [64, 7, 4, 4]]
RUNS, BUDGET = 25, 100_000  # For each shape.


@torch.no_grad()
def enumerated_elbo(dbn: pz.DBN, rows: Tensor) -> float:
    """Over every state of the layers between the rows and the top, which is summed out."""
    between = dbn.sizes[1:-1]
    states = torch.tensor(list(itertools.product([0.0, 1.0], repeat=sum(between))))
    layers = [rows, *states.unsqueeze(1).split(between, dim=-1)]
    log_p = dbn.top.log_likelihood(layers[-1].squeeze(1), "exact").per_row.unsqueeze(1)
    log_q = torch.zeros(())
    for level, guide in enumerate(dbn.recognition.layers):
        below, above = layers[level : level + 2]
        down = Bernoulli(logits=above @ dbn.weights[level] + dbn.biases[level])
        log_p = log_p + down.log_prob(below).sum(-1)
        log_q = log_q + Bernoulli(logits=guide(below).logits).log_prob(above).sum(-1)
    return float((log_q.exp() * (log_p - log_q)).sum(0).mean())


def main() -> None:
    digits = torch.tensor(load_digits().data >= 8).float()
    train, test = digits[:1500], digits[1500:1540]
    found: dict[str, list[tuple[pz.Estimate, float]]] = defaultdict(list)
    excess = {"DBN": -np.inf, "DBM": -np.inf}
    for place, sizes in enumerate(SHAPES):
        dbn, dbm = (kind(sizes).fit(train, epochs=100, seed=0) for kind in (pz.DBN, pz.DBM))
        for name, model in [("DBN", dbn), ("DBM", dbm)]:
            truth = model.log_likelihood(test, "exact").value
            bound = (
                enumerated_elbo(dbn, test)
                if model is dbn
                else dbm.log_likelihood(test, "elbo").value
            )
            excess[name] = max(excess[name], bound - truth)
            for seed in range(place * RUNS, (place + 1) * RUNS):
                log_z = model.log_partition("ais", budget=BUDGET, seed=seed)
                options = {"log_partition": log_z, "budget": BUDGET, "seed": seed}
                for method, target in [("elbo", bound), ("ais", truth), ("importance", truth)]:
                    if method != "importance" or model is dbn:
                        estimate = model.log_likelihood(test, method, **options)
                        found[f"{name}, {method}"].append((estimate, target))
    header("Model and method", "Runs", "Held", "Median width", "Largest error")
    for name, runs in found.items():
        held = sum(e.interval[0] <= target <= e.interval[1] for e, target in runs)
        width = np.median([np.ptp(e.interval) for e, _ in runs])
        error = max(abs(e.value - target) for e, target in runs)
        row(name, len(runs), held, f"{width:.3f}", f"{error:.3f}")
    for name, value in excess.items():
        print(f"\n{name}: the exactly computed bound less the likelihood is at most {value:.3f}")
