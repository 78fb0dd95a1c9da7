"""The commands that print numbers: `evaluate`, `compare`, `query` and `solve`."""

from argparse import Namespace
from collections import Counter
from typing import Any

import pgmzoo
from pgmzoo.cli.inputs import given, open_model, read_for
from pgmzoo.cli.reports import report


def evaluate(options: Namespace) -> None:
    model = open_model(options.model, options)
    arguments = given(options, model.log_likelihood, "method particles chains steps budget")
    estimate = model.log_likelihood(read_for([model], options).rows, **arguments)
    report(options, estimate.as_dict(), f"log-likelihood per row: {estimate}")


def compare(options: Namespace) -> None:
    path, count = Counter([*options.models, options.data]).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{path} is named twice")
    models = {path: open_model(path, options) for path in options.models}
    rows = read_for(list(models.values()), options).rows
    table = pgmzoo.compare(models, rows, options.method or "auto", seed=options.seed)
    report(options, table.reset_index().to_dict("records"), comparison_text(table))


def comparison_text(table: Any) -> str:
    text = table.reset_index().to_string(index=False, float_format="{:.3f}".format)
    note = "\n\nA lower bound may lie several nats below its model's likelihood."
    return text + note * bool((table["kind"] == "lower bound").any())


def query(options: Namespace) -> None:
    net = open_model(options.model, options)
    evidence: dict[str, Any] = {}
    for pair in options.given:
        variable, equals, state = pair.partition("=")
        if not equals or variable in evidence:
            raise ValueError(f"--given takes NAME=STATE, once for each name, not {pair!r}")
        evidence[variable] = {str(s): s for s in net.states.get(variable, ())}.get(state, state)
    found = net.query(options.variable, evidence, **given(options, net.query, "method"))
    width = max(len(str(state)) for state in found)
    lines = [f"{state!s:{width}}  {probability:.6g}" for state, probability in found.items()]
    report(options, found, "\n".join(lines))


def solve(options: Namespace) -> None:
    net = open_model(options.model, options)
    tour = net.solve(**given(options, net.solve, "steps"))
    if tour.cities is None:
        raise ValueError("no run ended in a tour; allow more --steps")
    cities = [city + 1 for city in tour.cities]  # As the file numbers them.
    text = f"length {tour.length:g}: {' '.join(map(str, cities))}"
    report(options, {"length": tour.length, "cities": cities}, text)
