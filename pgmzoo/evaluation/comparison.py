"""Models side by side on the same rows."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from pgmzoo.core.estimate import Estimate
from pgmzoo.core.randomness import draw_key, make_generator
from pgmzoo.core.rows import Data, is_frame
from pgmzoo.core.streams import on_disk, read_rows

# How a difference reads, by whether this model's value and the best one's are lower bounds.
_READINGS = {
    (False, False): "about",
    (True, False): "at least",
    (False, True): "at most",
    (True, True): "between bounds",
}


def compare(
    models: Mapping[str, Any] | Sequence[Any],
    x: Data,
    method: str | Mapping[str, str] = "auto",
    *,
    seed: int | None = None,
) -> Any:
    """A data frame of the models' mean log-likelihoods on the same rows, the highest first.

    Args:
        models: Models by name, or a list of them. An `Estimate` of these rows may stand for one.
        x: The rows.
        method: The `log_likelihood` method of all, or of some by name.
        seed: Repeats the result.

    Returns:
        For each model its `value`, 95% interval (`low`, `high`), `kind` and `method`, and its
        `difference` from the first with a `standard_error`. That pairs the models row by row, and
        includes both estimators' own errors. `reads` says what the difference tells of the true
        one: it is "about" that, "at least" or "at most" that where one value is a lower bound, and
        nothing certain "between bounds".

    Example:
        >>> import pgmzoo as pz
        >>> table = pz.compare({"rbm": pz.RBM(3, 2), "sbn": pz.SBN([3, 2])}, [[0, 1, 1], [1, 0, 0]])
        >>> table["kind"].tolist()
        ['exact', 'exact']
    """
    import pandas as pd

    named = _named(models)
    methods = method if isinstance(method, Mapping) else dict.fromkeys(named, method)
    if unknown := methods.keys() - named.keys():
        raise ValueError(f"method names {unknown.pop()!r}, which is not among the models")
    x = on_disk(x)
    rows = x.shape[0] if hasattr(x, "shape") else len(x)
    for name, model in named.items():  # Before any long run.
        _check(name, model, x, rows)
    _check_measures(named, x)
    generator = make_generator(seed)
    found = {
        name: _estimate(name, model, x, methods.get(name, "auto"), draw_key(generator))
        for name, model in named.items()
    }
    order = sorted(found, key=lambda name: -found[name].value)
    lines = [_line(found[name], found[order[0]], name == order[0]) for name in order]
    return pd.DataFrame(lines, pd.Index(order, name="model"))


def _named(models: Any) -> dict[str, Any]:
    if isinstance(models, Sequence) and not isinstance(models, str):
        models = {f"{n}: {type(model).__name__}": model for n, model in enumerate(models)}
    if not isinstance(models, Mapping) or not models:
        raise ValueError("models must be a dict or a list of at least one model")
    return dict(models)


def _check(name: str, model: Any, x: Data, rows: int) -> None:
    if isinstance(model, Estimate):
        if model.per_row is None or len(model.per_row) != rows:
            raise ValueError(f"{name!r} is not an estimate for these {rows:,} rows")
        if model.method == "pseudo-likelihood":
            raise ValueError(f"{name!r} is a pseudo-likelihood, which is not a likelihood")
    elif not hasattr(model, "log_likelihood"):
        raise ValueError(f"{name!r} is a {type(model).__name__}, which has no likelihood")
    elif hasattr(model, "columns"):
        read_rows(model.columns, x, f"the data for {name!r}", False, True)


def _check_measures(models: dict[str, Any], x: Data) -> None:
    """A density is no probability, and a likelihood of counts is given their total."""
    measures = {}
    for name, model in models.items():
        if hasattr(model, "visible"):
            kinds = (
                model.visible
                if isinstance(model.visible, list)
                else [model.visible] * model.n_visible
            )
            own = (
                model.columns.in_order(x[:0], "data").columns if is_frame(x) else range(len(kinds))
            )
            pairs = zip(own, kinds, strict=True)
            measures[name] = {pair for pair in pairs if pair[1] in ("gaussian", "multinomial")}
    for (a, first), (b, second) in pairwise(measures.items()):
        if first != second:
            raise ValueError(
                f"{a!r} and {b!r} differ in which columns they take as real or as counts, "
                "so their likelihoods cannot be compared"
            )


def _estimate(name: str, model: Any, x: Data, method: str, seed: int | None) -> Estimate:
    if isinstance(model, Estimate):
        return model
    try:
        if model.family == "bayes-net":
            return model.log_likelihood(x)
        return model.log_likelihood(x, method, seed=seed)
    except ValueError as error:
        raise ValueError(f"{name!r}: {error}") from None


def _line(own: Estimate, best: Estimate, first: bool) -> dict[str, Any]:
    assert own.per_row is not None
    assert best.per_row is not None
    gaps = own.per_row.cpu() - best.per_row.cpu()
    paired = float(gaps.std()) / math.sqrt(len(gaps)) if len(gaps) > 1 else math.nan
    errors = [(high - low) / 4 for low, high in (own.interval, best.interval)]
    reading = _READINGS[own.kind == "lower bound", best.kind == "lower bound"]
    return {
        "value": own.value,
        "low": own.interval[0],
        "high": own.interval[1],
        "kind": own.kind,
        "method": own.method,
        "difference": 0.0 if first else own.value - best.value,
        "standard_error": 0.0 if first else math.hypot(paired, *errors),
        "reads": "" if first else reading,
    }
