"""`pgmzoo fit`."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

import pgmzoo
from pgmzoo.cli.inputs import given, on_device, read_rows, request_of
from pgmzoo.cli.reports import check_output, leads, report
from pgmzoo.core.columns import fold
from pgmzoo.core.rows import Data
from pgmzoo.io.data import read_data
from pgmzoo.io.tables import Table

_STACKS = {"sbn": "SBN", "dbn": "DBN", "dbm": "DBM", "autoencoder": "DeepAutoencoder"}
_OPTIONS = """method k particles epochs batch_size learning_rate weight_decay sparsity_target
    pretraining time_limit checkpoint valid labels"""


def fit(options: Namespace) -> None:
    inputs = options.data, options.valid, options.labels
    check_output(options.out, options.force, *inputs, options.checkpoint)
    if options.checkpoint:
        check_output(options.checkpoint, True, *inputs, flag="--checkpoint")
    kind = options.units or "bernoulli"
    table = read_rows(options.data, replace(request_of(options), mapped=True), options, kind)
    model = on_device(_build(options, table.rows.shape[1], kind), options.device)
    arguments = _arguments(options, model, table, kind)
    try:
        model.fit(table.rows, **arguments)
    except KeyboardInterrupt:
        # A run with a checkpoint is to be resumed, by a command that must not find its output.
        if model.history.fits and leads() and not options.checkpoint:
            model.save(options.out)
            report(options, {"out": options.out}, f"saved the best model so far to {options.out}")
        raise
    if leads():
        model.save(options.out)
    _report(options, model)


def _build(options: Namespace, width: int, kind: str) -> Any:
    if options.family == "hopfield":
        if options.hidden or kind not in ("bernoulli", "spin"):
            raise ValueError("a Hopfield net has binary units, and no hidden ones")
        return pgmzoo.Hopfield(width)
    usual = 0 if options.family == "bm" else 64
    hidden = [size for sizes in options.hidden or [[usual]] for size in sizes]
    if options.family in _STACKS:
        return getattr(pgmzoo, _STACKS[options.family])([width, *hidden], kind)
    if len(hidden) > 1:
        raise ValueError(f"{options.family} has one hidden layer, so --hidden takes one number")
    if options.family == "bm":
        return pgmzoo.BoltzmannMachine(width, hidden[0], units=kind)
    return pgmzoo.RBM(width, hidden[0], kind)


def _arguments(options: Namespace, model: Any, table: Table, kind: str) -> dict[str, Any]:
    arguments = given(options, model.fit, _OPTIONS)
    if options.family == "autoencoder" and options.pretraining not in (None, "none"):
        raise ValueError("for an autoencoder, --pretraining can only be none")
    if options.pretraining == "none":
        arguments["pretraining"] = False if options.family == "autoencoder" else None
    if options.valid:
        arguments["valid"] = _valid(options, table.rows, kind)
    if options.labels:
        arguments["labels"] = _labels_in(options.labels)
    elif options.label is not None and options.family == "dbn":
        aside = {str(name): column for name, column in table.aside.items()}
        folded = {fold(name): column for name, column in aside.items()}
        arguments["labels"] = aside.get(options.label, folded[fold(options.label)])
    if options.family != "hopfield" and not leads():
        arguments["progress"] = False
    return arguments


def _valid(options: Namespace, train: Data, kind: str) -> Data:
    """Columns that are text in the training rows are so here too."""
    kinds = getattr(train, "dtypes", {})
    text = [name for name, own in kinds.items() if own.kind == "O"]
    known = [str(name) for name, _ in kinds.items()]
    part = options.valid_part or options.part
    request = replace(request_of(options), text=text, known=known, part=part)
    return read_rows(options.valid, request, options, kind).rows


def _labels_in(path: str) -> Data:
    labels = np.asarray(read_data(path))
    if 1 not in labels.shape:
        raise ValueError(f"{path} must have one column of classes, not {labels.shape[1]}")
    whole = labels.dtype.kind == "f" and (labels % 1 == 0).all()
    return labels.ravel().astype(int) if whole else labels.ravel()


def _report(options: Namespace, model: Any) -> None:
    names = "stage", "updates", "stopped"
    fits = [{name: record.get(name) for name in names} for record in model.history.fits]
    if any("diverged" in str(record["stopped"]) for record in fits):
        raise ValueError(f"training diverged; {options.out} holds the last sound parameters")
    lines = [
        f"{record['stage']}: " * bool(record["stage"])
        + f"stopped after {record['updates']:,} updates: {record['stopped']}"
        for record in fits
    ]
    facts = {"model": repr(model), "out": options.out, "fits": fits}
    report(options, facts, "\n".join([*lines, f"saved {model} to {options.out}"]))
