"""Directed nets and autoencoders, from Python and through Pyro."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyro
import torch
from pyro.infer import SVI, ReweightedWakeSleep, Trace_ELBO, TraceGraph_ELBO
from pyro.optim import Adam
from torch import Tensor
from torch.nn.functional import cross_entropy, mse_loss

import pgmzoo as pz
from benchmarks.cases import plain
from benchmarks.cases.inputs import BATCH, DENSE, Case, Size, data, new, per, trained, with_gaps
from benchmarks.cases.machines import FEW, LOG_Z
from benchmarks.cases.stock import StockNet
from pgmzoo.inference import completion

PARTICLES = {"num_particles": 5, "vectorize_particles": True, "max_plate_nesting": 1}


def _stepper(net: Any, loss: Any, rows: Tensor) -> Callable[[], object]:
    pyro.clear_param_store()
    svi = SVI(net.model, net.guide, Adam({"lr": 1e-5}), loss)
    return per(5, lambda: [svi.step(rows) for _ in range(5)])


def directed(family: str, kind: str, size: Size) -> Iterator[Case]:
    pyro.enable_validation(False)
    model, rows = trained(family, kind, size), data(kind, size)
    stock, few = StockNet(model), rows[: size.rows // 10]
    rws = {"stock Pyro": _stepper(stock, ReweightedWakeSleep(**PARTICLES), rows[:BATCH])}
    if family == "SBN":
        yield Case(
            "fit", per(size.updates, lambda: new(family, kind, size).fit(rows, **size.fit)), rws
        )
        yield Case(
            "sample", partial(model.sample, len(rows)), {"stock Pyro": partial(stock.sample, rows)}
        )
    else:
        yield Case("pretrain", *_pretraining(kind, size))
    guess = partial(model.posterior, few, "guide", draws=10)
    yield Case("posterior", guess, {"stock Pyro": partial(stock.guess, few, 40)})
    yield Case(
        "transform", partial(model.transform, rows), {"torch": partial(stock.means, rows)}, DENSE
    )
    gaps, net = with_gaps(rows[: size.rows // 100]), model.net()
    chains = completion.count_chains(len(gaps), sum(model.sizes) + net.connections // 25, None)
    sweep = partial(
        plain.posterior_sweep, net.weights[0], net.biases[0], gaps.repeat(chains, 1), kind
    )
    yield Case("impute", per(completion.SWEEPS, model.impute, gaps), {"torch": sweep})
    known = {"log_partition": LOG_Z} if family == "DBN" else {}
    score = per(len(few), model.log_likelihood, few, "importance", particles=100, **known)
    yield Case(
        "likelihood", score, {"stock Pyro": per(len(few[:100]), stock.importance, few[:100], 100)}
    )
    if family == "SBN":
        batch = rows[: size.chains]
        for loss in (Trace_ELBO, TraceGraph_ELBO):
            theirs = {"stock Pyro": _stepper(stock, loss(**PARTICLES), batch)}
            yield Case(
                f"`{loss.__name__}`", _stepper(model, loss(**PARTICLES), batch), theirs, DENSE
            )


def _pretraining(kind: str, size: Size) -> tuple[Any, dict[str, Any]]:
    rows, options = data(kind, size), size.fit | {"method": "pcd", "k": 1}
    energies = trained("RBM", kind, size).energy(), pz.RBM(size.hidden, size.hidden // 2).energy()

    def theirs() -> None:
        lower, part = plain.Stack(energies[0], kind), rows[: FEW * BATCH]
        lower.fit(part, FEW, 1)
        above = torch.bernoulli(lower.mean_field(part, 1)[1])
        plain.Stack(energies[1], "bernoulli").fit(above, FEW, 1)

    ours = per(size.updates, lambda: new("DBN", kind, size).fit(rows, **options))
    return ours, {"torch": per(FEW, theirs)}


def classifier(size: Size) -> Iterator[Case]:
    model, rows = trained("DBN", "bernoulli", size), data("bernoulli", size)
    labels, net = rows[:, :3].sum(1).long(), plain.perceptron([*model.sizes, 4], 0.3)
    peer = {"torch": per(FEW, plain.backpropagate, net, rows, labels, FEW, cross_entropy)}
    yield Case(
        "fine_tune", per(size.updates, model.fine_tune, rows, labels, **size.fit), peer, DENSE
    )
    model.fine_tune(rows, labels, epochs=1)
    peer = {"torch": torch.no_grad()(lambda: net.eval()(rows).argmax(1))}
    yield Case("predict", partial(model.predict, rows), peer, DENSE)


def autoencoder(kind: str, size: Size) -> Iterator[Case]:
    model, rows = trained("DeepAutoencoder", kind, size), data(kind, size)
    halves = [plain.perceptron(sizes) for sizes in (model.sizes, model.sizes[::-1])]
    loss = [mse_loss] * (kind == "gaussian")
    peer = per(FEW, plain.backpropagate, torch.nn.Sequential(*halves), rows, rows, FEW, *loss)
    options = size.fit | {"pretraining": False}
    fit = per(size.updates, lambda: new("DeepAutoencoder", kind, size).fit(rows, **options))
    yield Case("fit", fit, {"torch": peer}, DENSE)
    peer = torch.no_grad()(lambda: halves[0](model.columns.encode(rows) if loss else rows))
    yield Case("transform", partial(model.transform, rows), {"torch": peer}, DENSE)
