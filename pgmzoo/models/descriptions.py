"""Checks of a model file's description, which may be damaged or hostile."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from pgmzoo.core.columns import Columns

_SIZES = ["n", "n_visible", "n_hidden", "sizes", "guide"]


def check_claims(config: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    """Every unit has a number in the file and every layer a tensor, so the file bounds both."""
    sizes = list(_numbers([config.get(name) for name in _SIZES]))
    longest = max((tensor.numel() for tensor in tensors.values()), default=0)
    layers = len(config.get("sizes", [])) * len(list(_numbers(config.get("guide"))))
    if max(sizes, default=0) > longest or max(len(sizes), layers // 2) > len(tensors):
        raise ValueError("its description claims more units or layers than its tensors hold")


def check_tensors(tensors: dict[str, Tensor], expected: dict[str, Tensor]) -> None:
    for name in tensors.keys() & expected.keys():
        given, own = tensors[name], expected[name]
        real = given.dtype in (torch.float32, torch.float64) and own.is_floating_point()
        if not real and given.dtype != own.dtype:
            raise ValueError(f"its {name} holds {given.dtype}, not {own.dtype}")
        if real and not given.sum().isfinite():
            raise ValueError(f"the model's {name} is not finite")


def check_columns(columns: Columns) -> None:
    names, learned = columns.names, columns.learned()
    if names is not None and not _is_list(names, str | int):
        raise ValueError("its columns' names are not a list of names")
    if names is not None and len(names) != columns.count:
        raise ValueError(f"it names {len(names)} of {columns.count} columns")
    if columns.low not in (0, -1):
        raise ValueError(f"its units are off at {columns.low!r}")
    kinds, levels = list(getattr(columns, "kinds", [])), learned.get("levels") or []
    if len(levels) != kinds.count("categorical") or not all(
        _is_list(own, str | int | float) and len(set(own)) == len(own) > 0 for own in levels
    ):
        raise ValueError("its categories do not fit its columns")
    if (learned.get("shifts") is None) != (learned.get("scales") is None):
        raise ValueError("its real columns have only one of shifts and scales")
    for name, least in [("shifts", -math.inf), ("scales", 0)]:
        if (values := learned.get(name)) is not None and not (
            _is_list(values, int | float)
            and len(values) == kinds.count("gaussian")
            and all(least < value < math.inf for value in values)
        ):
            raise ValueError(f"its {name} do not fit its real columns")


def check_history(history: dict[str, Any]) -> None:
    if not all(_is_list(part, dict) for part in history.values()):
        raise ValueError("its history is not a list of records")


def _is_list(values: Any, kind: Any) -> bool:
    return isinstance(values, list) and all(isinstance(value, kind) for value in values)


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, list):
        for part in value:
            yield from _numbers(part)
    elif isinstance(value, int | float):
        yield value
