"""From a command's options to its models, its rows and the arguments of a call."""

import inspect
import os
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from pgmzoo.core.checks import check_number
from pgmzoo.core.columns import Columns, Name
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.rows import Data, as_frame, as_tensor, chunks, is_frame
from pgmzoo.core.units import toss
from pgmzoo.io.data import read_table
from pgmzoo.io.limits import check_dense
from pgmzoo.io.models import load
from pgmzoo.io.tables import Request, Table
from pgmzoo.io.writing import as_written

# The method that each command needs of a model.
_NAMESAKES = ["sample", "impute", "transform", "reconstruct", "predict", "recall", "query", "solve"]
_NEEDS = {"evaluate": "log_likelihood", "compare": "log_likelihood"} | {n: n for n in _NAMESAKES}


def open_model(path: str, options: Namespace) -> Any:
    model = load(path)
    if not hasattr(model, _NEEDS[options.command]):
        able = ", ".join(command for command, method in _NEEDS.items() if hasattr(model, method))
        kind = type(model).__name__
        raise ValueError(f"{path} is a {kind}, which cannot {options.command}; it can {able}")
    return on_device(model, options.device)


def on_device(model: Any, name: str) -> Any:
    if name == "cuda" and "LOCAL_RANK" in os.environ:  # Under torchrun each process has its own.
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    known = ["cpu", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    if ("cuda:0" if name == "cuda" else name) not in known:
        raise ValueError(f"the device {name!r} is not available; torch finds {', '.join(known)}")
    return model.to(name) if isinstance(model, torch.nn.Module) else model


def given(options: Namespace, call: Callable[..., Any], names: str = "") -> dict[str, Any]:
    """Those of the named options that were set, each of which `call` must take, and the seed."""
    chosen = {n: vars(options)[n] for n in names.split() if vars(options)[n] is not None}
    taken = inspect.signature(call).parameters.keys()
    if foreign := sorted(chosen.keys() - taken):
        raise ValueError(f"--{foreign[0].replace('_', '-')} does not apply to this kind of model")
    return chosen | ({"seed": options.seed} if "seed" in taken else {})


def request_of(options: Namespace, models: Sequence[Any] = ()) -> Request:
    """How to read a file, given the options and what these models know of their columns."""
    aside = [*options.id, *([] if options.label is None else [options.label])]
    text = [*options.text, *(name for model in models for name in _text_columns(model))]
    known = [name for model in models for name in _names(model) if isinstance(name, str)]
    width = len(_names(models[0])) + len(set(aside)) if models else 1
    return Request(aside, text, options.header, options.part, known, width)


def read_for(models: Sequence[Any], options: Namespace) -> Table:
    kind = getattr(models[0], "visible", "bernoulli")
    table = read_rows(options.data, request_of(options, models), options, kind)
    if models[0].family == "bayes-net":
        return table._replace(rows=_as_states(table.rows, models[0].variables, options.data))
    models[0].columns.in_order(table.rows, options.data)  # Names a column too many, or too few.
    return table


def read_rows(path: str, request: Request, options: Namespace, kind: Any) -> Table:
    """The table, rescaled and binarized as the options say, for columns of this `kind`."""
    changed = options.divide_by is not None or options.binarize
    table = read_table(path, replace(request, mapped=request.mapped and not changed))
    rows = table.rows
    if hasattr(rows, "toarray") and (changed or kind != "multinomial"):
        check_dense(rows.shape)  # Only counts stay sparse in a model.
    if options.divide_by is not None:
        as_tensor(rows[:1], path)  # Text cannot be divided; this names its column.
        rows = rows.astype(float) if is_frame(rows) else rows
        rows = rows / check_number("--divide-by", options.divide_by)
    if options.binarize:
        if kind != "bernoulli":
            raise ValueError("--binarize is for Bernoulli units")
        rows = _binarized(rows, path, options.binarize)
    return table._replace(rows=rows)


def _binarized(data: Data, path: str, how: str) -> Data:
    rows = Columns(data.shape[1]).read(data, path, grey=True, missing=True).clone()
    # One file always gives the same rows, so that models can be compared on them.
    generator = make_generator(0)
    for part in chunks(rows):
        bits = part >= 0.5 if how == "threshold" else toss(part, generator)
        part.copy_(part.where(part.isnan(), bits))
    return as_frame(rows, data.columns) if is_frame(data) else rows.numpy()


def _as_states(rows: Data, variables: list[str], path: str) -> Data:
    """A network's variables are matched as any model's columns are: in any order and case."""
    columns = Columns(len(variables), variables)
    rows = as_written(columns.in_order(rows, path))
    columns.check_shape(rows.shape, path)
    if gaps := [name for name, gap in zip(variables, rows.isna().any(), strict=True) if gap]:
        raise ValueError(f"{path} has an empty cell in {gaps[0]!r}; a network needs every state")
    return rows.set_axis(variables, axis=1)


def _names(model: Any) -> Sequence[Name]:
    return model.variables if model.family == "bayes-net" else model.columns.labels


def _text_columns(model: Any) -> list[Name]:
    """The places and names of columns of text, which in one file may be all 1, or all yes."""
    if model.family == "bayes-net":
        levels = dict(enumerate(model.states.values()))
    else:
        kinds = enumerate(getattr(model.columns, "kinds", ()))
        places = [place for place, kind in kinds if kind == "categorical"]
        levels = dict(zip(places, model.columns.learned().get("levels") or (), strict=False))
    texts = [p for p, own in levels.items() if any(isinstance(level, str) for level in own)]
    return [*texts, *(_names(model)[place] for place in texts)]
