"""The commands `fit`, `evaluate`, `sample` and `compare`."""

import inspect
import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pgmzoo
from pgmzoo.core.checks import check_number
from pgmzoo.core.columns import Columns
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.rows import Data, as_frame, chunks, is_frame
from pgmzoo.core.units import toss
from pgmzoo.io.data import data_format, read_data, write_data
from pgmzoo.io.models import load
from pgmzoo.io.tables import write_table
from pgmzoo.models.layered import LayeredModel

_FIT_OPTIONS = """method k particles epochs batch_size learning_rate weight_decay sparsity_target
    pretraining time_limit seed"""


def fit(options: Namespace) -> None:
    check_output(options.out, options.force, options.data, options.valid)
    data = _read(options.data, options, options.units)
    valid = _read(options.valid, options, options.units) if options.valid else None
    model = _build(options, data.shape[1])
    given = _given(options, model.fit, _FIT_OPTIONS)
    if given.get("pretraining") == "none":
        given["pretraining"] = None
    try:
        model.fit(data, valid=valid, **given)
    except KeyboardInterrupt:
        if model.history.fits:
            model.save(options.out)
            print(f"saved the best model so far to {options.out}")
        raise
    model.save(options.out)
    if any("diverged" in record["stopped"] for record in model.history.fits):
        raise ValueError(f"training diverged; {options.out} holds the last sound parameters")
    for record in model.history.fits:
        stage = f"{record['stage']}: " if "stage" in record else ""
        print(f"{stage}stopped after {record['updates']:,} updates: {record['stopped']}")
    print(f"saved {model} to {options.out}")


def evaluate(options: Namespace) -> None:
    model = _load(options.model)
    given = _given(options, model.log_likelihood, "method particles chains steps budget seed")
    rows = _read(options.data, options, model.visible, grey=False)
    estimate = model.log_likelihood(rows, **given)
    print(json.dumps(estimate.as_dict()) if options.json else f"log-likelihood per row: {estimate}")


def sample(options: Namespace) -> None:
    if options.out:
        data_format(options.out)
        check_output(options.out, options.force, options.model)
    model = _load(options.model)
    given = _given(options, model.sample, "label lengths method budget seed")
    if "label" in given and model.label_units:
        named = {str(label): label for label in model.label_units}
        named |= {text.removesuffix(".0"): v for text, v in named.items() if isinstance(v, float)}
        given["label"] = named.get(options.label, options.label)
    rows = model.sample(options.n, **given)
    if options.out:
        write_data(options.out, rows)
        print(f"wrote {options.n:,} rows to {options.out}")
    else:
        write_table(sys.stdout.buffer, rows, model.columns.names, ",")
        sys.stdout.flush()


def compare(options: Namespace) -> None:
    paths = [*options.models, options.data]
    if len(set(paths)) < len(paths):
        raise ValueError(f"{max(paths, key=paths.count)} is named twice")
    models = {path: _load(path) for path in options.models}
    rows = _read(options.data, options, models[options.models[0]].visible, grey=False)
    table = pgmzoo.compare(models, rows, options.method or "auto", seed=options.seed).reset_index()
    if options.json:
        print(table.to_json(orient="records", double_precision=15))
        return
    print(table.to_string(index=False, float_format="{:.3f}".format))
    if (table["kind"] == "lower bound").any():
        print("\nA lower bound may lie several nats below its model's likelihood.")


def check_output(path: str, force: bool, *inputs: str | None) -> None:
    """Refuse before the work, not after it, a file that cannot or should not be written."""
    target = Path(path).resolve()
    if target.is_dir():
        raise ValueError(f"{path} is a folder; --out needs a file name")
    if target in [Path(name).resolve() for name in inputs if name]:
        raise ValueError(f"{path} is also an input; choose another name for --out")
    if target.exists() and not force:
        raise ValueError(f"{path} exists; add --force to replace it")
    if not target.parent.is_dir() or not os.access(target.parent, os.W_OK):
        raise ValueError(f"cannot write {path}: its folder does not exist or is not writable")


def _build(options: Namespace, width: int) -> Any:
    usual = 0 if options.family == "bm" else 64
    hidden = [size for sizes in options.hidden or [[usual]] for size in sizes]
    if options.family not in ("rbm", "bm"):
        return getattr(pgmzoo, options.family.upper())([width, *hidden], options.units)
    if len(hidden) > 1:
        raise ValueError(f"{options.family} has one hidden layer, so --hidden takes one number")
    if options.family == "bm":
        return pgmzoo.BoltzmannMachine(width, hidden[0], units=options.units)
    return pgmzoo.RBM(width, hidden[0], options.units)


def _load(path: str) -> Any:
    model = load(path)
    if not isinstance(model, LayeredModel):
        kind = type(model).__name__
        raise ValueError(f"{path} is a {kind}, which only Python can use: pgmzoo.load(path)")
    return model


def _given(options: Namespace, call: Callable[..., Any], names: str) -> dict[str, Any]:
    """Those of the named options that were set, each of which `call` must take."""
    given = {name: vars(options)[name] for name in names.split() if vars(options)[name] is not None}
    if foreign := given.keys() - inspect.signature(call).parameters.keys():
        raise ValueError(
            f"--{foreign.pop().replace('_', '-')} does not apply to this kind of model"
        )
    return given


def _read(path: str, options: Namespace, kind: Any, grey: bool = True) -> Data:
    data = read_data(path)
    if options.divide_by is not None:
        data /= check_number("--divide-by", options.divide_by)
    if kind != "bernoulli":
        if options.binarize:
            raise ValueError("--binarize is for Bernoulli units")
        return data
    try:
        rows = Columns(data.shape[1]).read(
            data, path, grey or options.binarize is not None, missing=True
        )
    except ValueError as error:
        flags = {"dividing pixels": "--divide-by 255", "binarize them": "--binarize"}
        flags["other units"] = "--units"
        hints = [f" (see {flag})" for advice, flag in flags.items() if advice in str(error)]
        raise ValueError("".join([str(error), *hints])) from None
    if options.binarize is None:
        return data
    # One file always gives the same rows, so that models can be compared on them.
    generator = make_generator(0)
    for part in chunks(rows):
        bits = part >= 0.5 if options.binarize == "threshold" else toss(part, generator)
        part.copy_(part.where(part.isnan(), bits))
    return as_frame(rows, data.columns) if is_frame(data) else rows
