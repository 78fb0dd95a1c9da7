"""The commands that give rows, with the columns that were set aside carried along."""

import sys
import warnings
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pgmzoo.cli.inputs import given, open_model, read_for, request_of
from pgmzoo.cli.reports import check_output, leads, report
from pgmzoo.core.rows import is_frame
from pgmzoo.io.completing import completed
from pgmzoo.io.data import read_table
from pgmzoo.io.tables import Table
from pgmzoo.io.writing import ARRAYS, SEPARATORS, as_written, data_format, write_data, write_text


def sample(options: Namespace) -> None:
    model = _begin(options)
    arguments = given(options, model.sample, "label lengths method budget")
    if "label" in arguments and model.label_units:
        named = {str(label): label for label in model.label_units}
        named |= {text.removesuffix(".0"): v for text, v in named.items() if isinstance(v, float)}
        arguments["label"] = named.get(options.label, options.label)
    _deliver(options, as_written(model.sample(options.n, **arguments)))


def impute(options: Namespace) -> None:
    model = _begin(options)
    table = read_for([model], options)
    filled = as_written(model.impute(table.rows, **given(options, model.impute, "method")))
    rescaled = options.divide_by is not None or options.binarize
    if not (rescaled or _format(options) in ARRAYS or hasattr(table.rows, "toarray")):
        cells, spelled = table.rows, _format(options) in SEPARATORS
        # A pipe cannot be read twice.
        if not (spelled and table.digits) and Path(options.data).is_file():
            request = replace(request_of(options, [model]), verbatim=True)
            cells = read_table(options.data, request).rows
        filled = completed(as_written(cells), as_written(table.rows), filled, spelled)
    _deliver(options, _beside(options, filled, table, in_place=True))


def transform(options: Namespace) -> None:
    _apply(options, "layer", in_place=False)


def predict(options: Namespace) -> None:
    _apply(options, "", in_place=False)


def reconstruct(options: Namespace) -> None:
    _apply(options, "", in_place=True)


def recall(options: Namespace) -> None:
    _apply(options, "steps", in_place=True)


def _apply(options: Namespace, names: str, in_place: bool) -> None:
    """Call the method that the command is named after."""
    model = _begin(options)
    method = getattr(model, options.command)
    arguments, table = given(options, method, names), read_for([model], options)
    result = method(table.rows, **arguments)
    if not is_frame(result) and result.ndim == 1:
        result = as_written(result).set_axis(["prediction"], axis=1)
    _deliver(options, _beside(options, as_written(result), table, in_place))


def _begin(options: Namespace) -> Any:
    if options.out:
        data_format(options.out)
        check_output(options.out, options.force, options.model, vars(options).get("data"))
    return open_model(options.model, options)


def _format(options: Namespace) -> str:
    return data_format(options.out) if options.out else ".json" if options.json else ".csv"


def _beside(options: Namespace, frame: Any, table: Table, in_place: bool) -> Any:
    """The result with the columns that were set aside: where they stood, or else first."""
    if table.aside is None:
        return frame
    if _format(options) in ARRAYS:
        warnings.warn(f"{options.out} has no room for the columns set aside", stacklevel=1)
        return frame
    count, both = table.aside.shape[1], pd.concat([table.aside, frame], axis=1)
    order = list(range(count, both.shape[1]))
    for rank, (place, own) in enumerate(sorted(zip(table.places, range(count), strict=True))):
        order.insert(place if in_place else rank, own)
    both = both.iloc[:, order]
    numbered = not any(isinstance(name, str) for name in both.columns)
    return both.set_axis(range(len(order)), axis=1) if numbered else both


def _deliver(options: Namespace, frame: Any) -> None:
    if not leads():
        return
    if options.out:
        write_data(options.out, frame)
        facts = {"out": options.out, "rows": len(frame), "columns": frame.shape[1]}
        report(options, facts, f"wrote {len(frame):,} rows to {options.out}")
    elif options.json:
        known = frame.astype(object).where(frame.notna(), None)
        report(options, known.to_dict("records"), "")
    else:
        write_text(sys.stdout.buffer, frame, ",")
