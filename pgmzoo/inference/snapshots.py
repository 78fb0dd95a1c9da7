"""All that training changes, by name, to be written to a checkpoint and put back.

A class lists in `changing` its attributes that do. These names are part of the file format.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor

Snapshot = dict[str, Any]  # Tensors, and what JSON can hold.
_Slot = tuple[str, Any, Any]  # A name, and the dict or list and the key that hold its value.


def capture(owner: Any) -> Snapshot:
    found = {name: holder[key] for name, holder, key in _slots("", [owner], 0)}
    return {name: _stored(value) for name, value in found.items()}


@torch.no_grad()
def restore(owner: Any, snapshot: Snapshot) -> None:
    """Arrays are filled in place, as others may share them."""
    for name, holder, key in list(_slots("", [owner], 0)):
        if name not in snapshot:
            raise ValueError(f"the checkpoint is damaged: it lacks {name}")
        present, saved = holder[key], snapshot[name]
        if isinstance(present, Generator):
            present.set_state(saved)
        elif isinstance(present, np.ndarray):
            present[...] = saved.numpy()
        elif isinstance(present, Tensor) and present.shape == saved.shape:
            present.copy_(saved)
        elif isinstance(present, Tensor):
            holder[key] = saved.to(present)
        else:
            holder[key] = tuple(saved) if isinstance(present, tuple) else saved


def generators(owner: Any) -> list[Generator]:
    values = (holder[key] for _, holder, key in _slots("", [owner], 0))
    return [value for value in values if isinstance(value, Generator)]


class _Attributes:
    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def __getitem__(self, name: str) -> Any:
        return getattr(self._owner, name)

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self._owner, name, value)


def _stored(value: Any) -> Any:
    if isinstance(value, Generator):
        return value.get_state()
    if isinstance(value, np.ndarray):
        return torch.tensor(value)
    return value.detach().to("cpu", copy=True) if isinstance(value, Tensor) else value


def _slots(name: str, holder: Any, key: Any) -> Iterator[_Slot]:
    value = holder[key]
    if isinstance(value, torch.nn.Module):
        value = list(value.parameters())
    if hasattr(value, "changing"):
        keys, value = value.changing, _Attributes(value)
    elif isinstance(value, dict | list):
        keys = list(value) if isinstance(value, dict) else range(len(value))
    else:
        if not callable(value):  # A function has no state.
            yield name, holder, key
        return
    for inner in keys:
        yield from _slots(f"{name}/{str(inner).lstrip('_')}", value, inner)
