"""Energy models, from Python."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from rbms.partition_function.ais import compute_partition_function_ais
from sklearn.neural_network import BernoulliRBM

import pgmzoo as pz
from benchmarks.cases import plain
from benchmarks.cases.inputs import (
    BATCH,
    DENSE,
    Case,
    Done,
    Size,
    data,
    encoded,
    new,
    per,
    trained,
    with_gaps,
)
from benchmarks.peers import dwave_run, gibbs_runs, in_rbms
from pgmzoo.inference import completion

SWEEPS, RUNGS, FEW = 200, 1000, 20  # The peers make `FEW` steps, and all are charged per step.
DRAWS, POSTERIOR_SWEEPS = 100, 200  # As many sweeps warm the chains up.
LOG_Z = pz.Estimate(0, (0, 0), "estimate", "ais")  # So that only the rows are timed.


def _annealing(model: Any, chains: int) -> Done:
    found = model.log_partition("ais", chains=chains, steps=RUNGS // 4, seed=0)
    return Done(found.details["sweeps"] / chains)


def stack(family: str, kind: str, size: Size) -> Iterator[Case]:
    model, rows = trained(family, kind, size), data(kind, size)
    peer, units = plain.Stack(model.energy(), kind), model.columns.read(rows).to("cpu")
    start, usual, deep = (
        units[: size.chains],
        family == "RBM" and kind == "bernoulli",
        family == "DBM",
    )

    options = size.fit | {"k": 1 if usual else 3} | ({"pretraining": None} if deep else {})
    peers = {"torch": per(FEW, plain.Stack(model.energy(), kind).fit, units, FEW, options["k"])}
    if usual:
        scikit = BernoulliRBM(size.hidden, batch_size=BATCH, n_iter=1)
        peers["scikit-learn"] = per(len(rows[:2000]) / BATCH, scikit.fit, rows[:2000].numpy())
    yield Case(
        "fit", per(size.updates, lambda: new(family, kind, size).fit(rows, **options)), peers
    )

    peers = {"torch": per(FEW, lambda: peer.sweep(peer.begin(start), FEW))}
    if usual:
        peers |= {name: per(FEW, run) for name, run in gibbs_runs(model, start, FEW).items()}
    yield Case("gibbs", per(SWEEPS, model.gibbs, rows[: size.chains], steps=SWEEPS), peers)

    if kind != "multinomial":
        peers = {"torch": per(FEW, peer.anneal, start, FEW)}
        if usual:
            peers["rbms"] = per(
                FEW, compute_partition_function_ais, len(start), FEW, in_rbms(model)
            )
        yield Case("AIS", partial(_annealing, model, size.chains), peers)
        gaps = with_gaps(rows[: size.rows // 20])
        known = model.columns.read(gaps, missing=True)
        chains = completion.count_chains(len(known), sum(model.sizes), None)
        known = known.repeat(chains, 1)
        clamped = per(2, lambda: peer.sweep(peer.begin(known.nan_to_num()), 2, known))
        yield Case("impute", per(completion.SWEEPS, model.impute, gaps), {"torch": clamped})

    read = partial(encoded, model, kind, rows)

    steps = _steps_to_settle(peer, units[:200]) if deep else 1
    means = {"torch": lambda: peer.mean_field(read(), steps)}
    yield Case("transform", partial(model.transform, rows), means, DENSE)
    yield Case("posterior", partial(model.posterior, rows, "mean-field", draws=1), means, DENSE)
    if deep:
        some = slice(size.rows // 100)
        ours = per(POSTERIOR_SWEEPS, model.posterior, rows[some], "gibbs", draws=DRAWS)
        theirs = per(FEW, peer.posterior_sweeps, units[some].repeat(4, 1), FEW)
        yield Case("Gibbs posterior", ours, {"torch": theirs})
    if kind != "multinomial":
        score = partial(model.log_likelihood, rows, "elbo" if deep else "auto", log_partition=LOG_Z)
        yield Case(
            "rows' likelihood", score, {"torch": lambda: peer.log_scores(read(), steps)}, DENSE
        )


def _steps_to_settle(peer: plain.Stack, rows: torch.Tensor) -> int:
    """By pgmzoo's own rule, so that both give the same answer."""
    before = peer.mean_field(rows, 1)
    for steps in range(2, 100):
        after = peer.mean_field(rows, steps)
        if max((a - b).abs().mean() for a, b in zip(after, before, strict=True)) < 1e-4:
            break
        before = after
    return steps


def general(kind: str, size: Size) -> Iterator[Case]:
    model, rows = trained("BoltzmannMachine", kind, size), data(kind, size)
    fit = per(size.updates, lambda: new("BoltzmannMachine", kind, size).fit(rows, k=1, **size.fit))
    yield Case("fit", fit, {"torch": per(3, plain.fit_sites, rows, 3, kind)})
    start, (couplings, fields, _) = rows[: size.chains], model.to_ising()
    peers = {"dwave-samplers": per(FEW, dwave_run(couplings, fields, 2.0 * (start > 0) - 1, FEW))}
    yield Case("gibbs", per(SWEEPS, model.gibbs, start, steps=SWEEPS), peers)
    yield Case("AIS", partial(_annealing, model, size.chains), peers)


def hopfield(size: Size) -> Iterator[Case]:
    generator = torch.Generator().manual_seed(0)
    patterns = torch.randn(size.columns // 12, size.columns, generator=generator).sign()
    probes = patterns[torch.arange(size.chains) % len(patterns)]
    probes = probes * (torch.rand(probes.shape, generator=generator) - 0.1).sign()
    net = pz.Hopfield(size.columns).fit(patterns)
    peer = {"torch": lambda: (torch.linalg.pinv(patterns) @ patterns).fill_diagonal_(0)}
    yield Case("fit", lambda: pz.Hopfield(size.columns).fit(patterns), peer, DENSE)
    yield Case(
        "recall", partial(net.recall, probes), {"torch": partial(plain.recall, net.weight, probes)}
    )
