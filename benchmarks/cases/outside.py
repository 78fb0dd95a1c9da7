"""Files, Bayesian networks, and the calls through scikit-learn and the command line."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from importlib import import_module
from pathlib import Path

import pandas as pd
import torch
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import BIFReader

import pgmzoo as pz
from benchmarks.cases.inputs import (
    BATCH,
    DENSE,
    SIZES,
    THIN,
    Case,
    Size,
    data,
    new,
    trained,
    with_gaps,
)
from benchmarks.common import data_path
from pgmzoo.cli.arguments import parse
from pgmzoo.io.writing import write_data

_FOLDER = tempfile.TemporaryDirectory()
FOLDER = Path(_FOLDER.name)


def files(size: Size) -> Iterator[Case]:
    for kind in ("bernoulli", "gaussian"):
        path = FOLDER / "rows.csv"
        pd.DataFrame(data(kind, size)[: size.rows // 4].numpy()).add_prefix("c").to_csv(
            path, index=False, float_format="%g"
        )
        yield Case(
            f"read {kind}",
            partial(pz.read_data, path),
            {"pandas": partial(pd.read_csv, path)},
            1 / 1.5,
        )
    for family in ("RBM", "SBN"):
        model = trained(family, "bernoulli", size)
        model.save(FOLDER / "model")
        torch.save(model.state_dict(), FOLDER / "model.pt")

        def theirs(family: str = family) -> None:
            new(family, "bernoulli", size).load_state_dict(torch.load(FOLDER / "model.pt"))

        yield Case(f"load {family}", partial(pz.load, FOLDER / "model"), {"torch": theirs}, DENSE)


def networks(size: Size) -> Iterator[Case]:
    name = dict(zip(SIZES.values(), ["asia", "child", "hepar2"], strict=True))[size]
    path = data_path(f"bif/{name}.bif")
    net, peer = pz.load(path), BIFReader(str(path)).get_model()
    yield Case("load", partial(pz.load, path), {"pgmpy": lambda: BIFReader(str(path)).get_model()})
    asked, evidence = net.variables[0], net.sample(1, seed=1).iloc[0, 2::4].to_dict()
    query = partial(VariableElimination(peer).query, [asked], evidence, show_progress=False)
    yield Case("query", partial(net.query, asked, evidence), {"pgmpy": query})
    draw = partial(peer.simulate, size.rows, show_progress=False)
    yield Case("sample", partial(net.sample, size.rows), {"pgmpy": draw})


def estimators(family: str, kind: str, size: Size) -> Iterator[Case]:
    rows, shape = data(kind, size).numpy(), [size.hidden, size.hidden // 2]
    options = {"epochs": size.epochs / 4, "batch_size": BATCH, "early_stopping": False}
    build = partial(
        getattr(pz.sklearn, f"{family}Transformer"), size.hidden if family == "RBM" else shape
    )
    estimator = build(random_state=0, **options).fit(rows[:1000])
    own = {"Python": lambda: new(family, kind, size).fit(rows, seed=0, **options)}
    yield Case("fit", partial(estimator.fit, rows), own, THIN)
    own = {"Python": partial(estimator.model_.transform, rows)}
    yield Case("transform", partial(estimator.transform, rows), own, THIN)
    if family == "RBM":
        gaps = with_gaps(data(kind, size)[: size.rows // 20]).numpy()
        imputer = pz.sklearn.RBMImputer(size.hidden, epochs=1).fit(rows)
        yield Case(
            "impute",
            partial(imputer.transform, gaps),
            {"Python": partial(imputer.model_.impute, gaps)},
            THIN,
        )
    density = getattr(pz.sklearn, f"{family}Density")(
        size.hidden if family == "RBM" else shape, epochs=1
    )
    density.fit(rows[:1000])
    few, known = rows if family == "RBM" else rows[: size.rows // 200 + 1], {}
    if family == "RBM":
        known["log_partition"] = density.log_partition_ = pz.Estimate.exact(0)
    own = {"Python": partial(density.model_.log_likelihood, few, **known)}
    yield Case("likelihood", partial(density.score_samples, few), own, THIN)


def _command(line: str) -> Callable[[], None]:
    """Parsed already, which is a part of starting up."""
    options = parse(line.split())
    work = getattr(import_module(f"pgmzoo.cli.{options.run[0]}"), options.run[1])

    def run() -> None:
        with contextlib.chdir(FOLDER), contextlib.redirect_stdout(io.StringIO()):
            work(copy(options))

    return run


def commands(family: str, size: Size) -> Iterator[Case]:
    """Within one process, so without start-up. Python reads and writes the same files."""
    rows, model = data("bernoulli", size), trained(family, "bernoulli", size)
    paths = {name: FOLDER / name for name in ["rows.csv", "few.csv", "model", "out", "out.csv"]}
    write_data(paths["rows.csv"], rows)
    write_data(paths["few.csv"], with_gaps(rows[: size.rows // 100]))
    model.save(paths["model"])
    hidden, epochs = " ".join(map(str, model.sizes[1:])), size.epochs / 4
    read, load = (lambda name: pz.read_data(paths[name])), partial(pz.load, paths["model"])
    write, effort = (
        partial(write_data, paths["out.csv"]),
        {"budget": 20_000} if family == "RBM" else {},
    )
    flags = "--seed 0 --force --out out"
    budget = "".join(f" --budget {n}" for n in effort.values())
    pairs = {
        f"fit {family} rows.csv --hidden {hidden} --epochs {epochs} {flags}": lambda: (
            new(family, "bernoulli", size)
            .fit(read("rows.csv"), epochs=epochs, seed=0)
            .save(paths["out"])
        ),
        f"evaluate model few.csv --seed 0{budget}": lambda: load().log_likelihood(
            read("few.csv"), seed=0, **effort
        ),
        f"sample model -n {size.chains}{budget} {flags}.csv": lambda: write(
            load().sample(size.chains, seed=0, **effort)
        ),
        f"impute model few.csv {flags}.csv": lambda: write(load().impute(read("few.csv"), seed=0)),
        f"transform model few.csv {flags}.csv": lambda: write(load().transform(read("few.csv"))),
    }
    for command, same in pairs.items():
        yield Case(command.split()[0], _command(command), {"Python": same}, THIN)
