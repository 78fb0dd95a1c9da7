"""Directed nets and autoencoders, from Python and through Pyro."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

import pyro
import torch
from pyro.infer import SVI, ReweightedWakeSleep, Trace_ELBO, TraceGraph_ELBO
from pyro.optim import Adam
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, mse_loss, normalize

from benchmarks.cases import plain
from benchmarks.cases.inputs import (
    BATCH,
    DENSE,
    Case,
    Size,
    data,
    encoded,
    new,
    per,
    trained,
    with_gaps,
)
from benchmarks.cases.machines import DRAWS, FEW, LOG_Z, POSTERIOR_SWEEPS
from benchmarks.cases.stock import StockNet
from pgmzoo.inference import completion, directed_mean_field

PARTICLES = {"num_particles": 5, "vectorize_particles": True, "max_plate_nesting": 1}


def _stepper(net: Any, loss: Any, rows: Tensor) -> Callable[[], object]:
    pyro.clear_param_store()
    svi = SVI(net.model, net.guide, Adam({"lr": 1e-5}), loss)
    return per(5, lambda: [svi.step(rows) for _ in range(5)])


def directed(family: str, kind: str, size: Size) -> Iterator[Case]:
    pyro.enable_validation(False)
    model, rows = trained(family, kind, size), data(kind, size)
    stock, units, few = StockNet(model, kind), encoded(model, kind, rows), slice(size.rows // 10)
    yield from _sbn(kind, size, stock, units) if family == "SBN" else _dbn(kind, size, units)
    guess = partial(model.posterior, rows[few], "guide", draws=10)
    yield Case("guide", guess, {"stock Pyro": partial(stock.guess, units[few], 40)})
    means = {"torch": lambda: stock.means(encoded(model, kind, rows))}
    yield Case("transform", partial(model.transform, rows), means, DENSE)
    known = {"log_partition": LOG_Z} if family == "DBN" else {}
    score = per(few.stop, model.log_likelihood, rows[few], "importance", particles=100, **known)
    theirs = per(len(units[few][:100]), stock.importance, units[few][:100], 100)
    yield Case("likelihood", score, {"stock Pyro": theirs})

    net, some = model.net(), rows[: size.rows // 100]
    sweep = partial(plain.posterior_sweep, net.weights[0], net.biases[0], kind=kind)
    ours = per(POSTERIOR_SWEEPS, model.posterior, some, "gibbs", draws=DRAWS)
    yield Case("Gibbs posterior", ours, {"torch": partial(sweep, units[: len(some)].repeat(4, 1))})
    if kind != "multinomial":
        gaps = with_gaps(some)
        chains = completion.count_chains(len(gaps), model._sweep_cost, None)
        theirs = partial(sweep, model.columns.read(gaps, missing=True).repeat(chains, 1))
        yield Case("impute", per(completion.SWEEPS, model.impute, gaps), {"torch": theirs})


def _sbn(kind: str, size: Size, stock: StockNet, units: Tensor) -> Iterator[Case]:
    model, rows = trained("SBN", kind, size), data(kind, size)
    rws = {"stock Pyro": _stepper(stock, ReweightedWakeSleep(**PARTICLES), units[:BATCH])}
    yield Case("fit", per(size.updates, lambda: new("SBN", kind, size).fit(rows, **size.fit)), rws)
    sample = partial(model.sample, len(rows), lengths=60 if kind == "multinomial" else None)
    yield Case("sample", sample, {"stock Pyro": partial(stock.sample, units)})
    some, net = slice(size.rows // 100), model.net()
    ours = per(directed_mean_field.STEPS, model.posterior, rows[some], "mean-field")
    theirs = per(5, plain.ascend_bound, net.weights, net.biases, units[some], 5, kind)
    yield Case("mean field", ours, {"torch": theirs})
    for loss in (Trace_ELBO, TraceGraph_ELBO):
        peers = {"stock Pyro": _stepper(stock, loss(**PARTICLES), units[: size.chains])}
        ours = _stepper(model, loss(**PARTICLES), rows[: size.chains])
        yield Case(f"`{loss.__name__}`", ours, peers, DENSE)


def _dbn(kind: str, size: Size, units: Tensor) -> Iterator[Case]:
    model, rows = trained("DBN", kind, size), data(kind, size)
    lower, upper = trained("RBM", kind, size).energy(), model.top.energy()

    def pretrain() -> None:
        stack, part = plain.Stack(lower, kind), units[: FEW * BATCH]
        stack.fit(part, FEW, 1)
        above = torch.bernoulli(stack.mean_field(part, 1)[1])
        plain.Stack(upper, "bernoulli").fit(above, FEW, 1)

    options = size.fit | {"k": 1}
    ours = per(size.updates, lambda: new("DBN", kind, size).fit(rows, method="pcd", **options))
    yield Case("pretrain", ours, {"torch": per(FEW, pretrain)})

    below, top = StockNet(model, kind, 1), plain.Stack(upper, "bernoulli")
    wake, states = (
        _stepper(below, ReweightedWakeSleep(**PARTICLES), units[:BATCH]),
        model.transform(rows[:BATCH], "h1").round(),
    )

    def tune() -> None:
        wake()
        for _ in range(5):  # The top RBM is each particle's prior.
            top.log_scores(states.repeat(5, 1))
        top.fit(states, 5, 1)

    ours = per(size.updates, lambda: deepcopy(model).fit(rows, **options))
    yield Case("tune", ours, {"stock Pyro": per(5, tune)})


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
    loss = {"gaussian": mse_loss, "multinomial": cross_entropy}.get(
        kind, binary_cross_entropy_with_logits
    )
    net = torch.nn.Sequential(torch.nn.Dropout(0.5 * (kind == "multinomial")), *halves)
    peer = per(FEW, plain.backpropagate, net, rows, rows, FEW, loss)
    options = size.fit | {"pretraining": False}
    fit = per(size.updates, lambda: new("DeepAutoencoder", kind, size).fit(rows, **options))
    yield Case("fit", fit, {"torch": peer}, DENSE)

    @torch.no_grad()
    def codes() -> Tensor:
        damped = kind == "multinomial"
        return halves[0](normalize(rows.log1p()) if damped else encoded(model, kind, rows))

    yield Case("transform", partial(model.transform, rows), {"torch": codes}, DENSE)
