"""AIS at growing lengths: its weights, and its two directions as they close in."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Generator, Tensor

from pgmzoo.core.checks import check_count
from pgmzoo.core.estimate import Estimate
from pgmzoo.core.rows import Data
from pgmzoo.diagnostics.observables import Sampled, check_sampled
from pgmzoo.diagnostics.report import Report
from pgmzoo.diagnostics.samplers import row_chains
from pgmzoo.evaluation.ais import LogMean, Schedule, anneal, log_mean, reconcile
from pgmzoo.evaluation.partition import Annealer, default_budget
from pgmzoo.inference.row_chains import redraw
from pgmzoo.models.dbn import DBN
from pgmzoo.models.undirected import EnergyModel

Floats = NDArray[np.float64]
Run = tuple[Estimate, Floats]  # With the forward log-weights, shape (chains, rows or 1).

_MOST_STATE, _MOST_STEPS = 2**26, 10**8
_LEAST_SHARE = 0.1  # Of the chains, that their weights must be worth.


def ais(
    model: Sampled,
    x: Data = None,
    *,
    steps: int | Sequence[int] = (10, 100, 1000),
    chains: int = 100,
    seed: int | None = None,
) -> Report:
    """Is an AIS run of this length long enough? The verdict is on the longest.

    Args:
        x: Without rows, it is the run for log Z: of a DBN, its top's. With them, it is the run
            for the mean of log Σ_h exp(score(x, h)), which in an SBN is the likelihood.
        steps: The numbers of rungs to try.
        chains: In each direction, and for each row.
    """
    check_sampled(model)
    tried = steps if isinstance(steps, Sequence | np.ndarray) else [steps]
    if not (lengths := sorted({check_count("steps", n, 1, _MOST_STEPS) for n in tried})):
        raise ValueError("steps must list at least one number of rungs")
    rows, generator = None if x is None else model._read(x), model._generator(seed)
    width = sum(model.sizes) * (1 if rows is None else len(rows))
    chains = check_count("chains", chains, 2, _MOST_STATE // width)
    if rows is None:
        runs = list(_partition_runs(model, lengths, chains, generator))
    else:
        runs = [_row_run(model, rows, length, chains, generator) for length in lengths]
    dataset = _dataset(lengths, runs)
    if rows is None:
        dataset = dataset.squeeze("row")
    summary = dataset.drop_vars("log_weight").to_dataframe()
    sampler = f"AIS for {'log Z' if rows is None else 'the rows'} ({chains:,} chains)"
    return Report(sampler, _problems(runs[-1][0], summary.iloc[-1], chains), summary, dataset)


def _partition_runs(
    model: Sampled, lengths: list[int], chains: int, generator: Generator
) -> Iterator[Run]:
    machine = model.top if isinstance(model, DBN) else model
    if not isinstance(machine, EnergyModel):
        raise ValueError("an SBN has no log Z; give x, the rows to anneal")
    if machine._counts_words:
        raise ValueError("word counts have a log Z for each length, and no single run to judge")
    energy = machine.energy()
    budget = min(default_budget(energy), chains * lengths[-1])
    annealer = Annealer(energy, machine._anchors(), budget, generator)
    for length in lengths:
        annealer.run(chains, length, math.inf)
        # Where modes have runs of their own, the weights are those of the heaviest.
        main = max(annealer.runs, key=lambda run: max(run.forward.value, run.reverse.value))
        yield annealer.estimate(), main.log_weights_in(main.region)[:, None]


def _row_run(model: Sampled, rows: Tensor, length: int, count: int, generator: Generator) -> Run:
    chains, betas = row_chains(model, rows, count, generator), Schedule().betas(length)
    up = anneal(chains, betas).sum(0).reshape(count, -1)
    redraw(chains, torch.from_numpy(up), generator)
    back = _mean_over_rows(anneal(chains, betas.flip(0)).sum(0).reshape(count, -1))
    return reconcile(_mean_over_rows(up), LogMean(-back.value, back.error)), up


def _mean_over_rows(log_weights: Floats) -> LogMean:
    values, errors = np.array([log_mean(row) for row in log_weights.T]).T
    return LogMean(float(values.mean()), math.hypot(*errors) / len(errors))


def _dataset(lengths: list[int], runs: list[Run]) -> Any:
    import xarray

    lines = [
        {
            "forward": estimate.details["forward"],
            "reverse": estimate.details["reverse"],
            "low": estimate.interval[0],
            "high": estimate.interval[1],
            "ess": min(_worth(row) for row in log_weights.T),
            "spread": max(_spread(row) for row in log_weights.T),
        }
        for estimate, log_weights in runs
    ]
    figures: dict[str, Any] = {key: ("steps", [line[key] for line in lines]) for key in lines[0]}
    figures["log_weight"] = ("steps", "chain", "row"), np.stack([run[1] for run in runs])
    return xarray.Dataset(figures, {"steps": lengths})


def _worth(log_weights: Floats) -> float:
    """Kish's effective sample size: (Σ w)² / Σ w²."""
    if log_weights.max() == -math.inf:
        return 0.0
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / (weights @ weights))


def _spread(log_weights: Floats) -> float:
    counted = log_weights[np.isfinite(log_weights)]
    return float(counted.std()) if len(counted) else math.inf


def _problems(estimate: Estimate, last: Any, chains: int) -> list[str]:
    signs = {
        f"the forward and reverse runs disagree, at {last.forward:.2f} and {last.reverse:.2f}": (
            not estimate.details["agreed"]
        ),
        f"the weights are worth {last.ess:.1f} of {chains:,} chains": (
            last.ess < max(_LEAST_SHARE * chains, 1.5)
        ),
    }
    return [sign for sign, seen in signs.items() if seen]
