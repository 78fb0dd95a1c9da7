"""Checkpoints: a model file that also holds what its fit needs to go on.

A fit is a function of the model that it began with, its data, its options and its seed. So a
resumed one begins again: finished stages hand over their results, and the last its whole state.
"""

from __future__ import annotations

import secrets
import time
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from pgmzoo.core import team
from pgmzoo.core.checks import check_number
from pgmzoo.core.files import RESUMING, PathLike, clear_partials, read_tensors, write_tensors
from pgmzoo.inference.history import History
from pgmzoo.inference.snapshots import Snapshot

if TYPE_CHECKING:
    from pgmzoo.models.base import Model


@dataclass(frozen=True)
class Checkpoint:
    """For a fit's argument `checkpoint`: a file, and the seconds between two writes of it."""

    path: PathLike
    every: float = 30.0

    def __post_init__(self) -> None:
        check_number("every", self.every, zero=True)


class CheckpointJournal:
    """Resumes the fit in the file, which must be the same `job`, or else begins the file."""

    def __init__(
        self, model: Model, checkpoint: Checkpoint, job: dict[str, Any], seed: int
    ) -> None:
        self._model, self._path, self._every = model, Path(checkpoint.path), checkpoint.every
        self._stages: list[Snapshot] = []
        self._stage, self._written = -1, time.monotonic()
        self.facts: dict[str, Any]
        earlier = _as_the_first_finds(self._read)
        if earlier:
            self._resume(job, *earlier)
        else:
            self._start = {name: t.to("cpu", copy=True) for name, t in model.state_dict().items()}
            self.facts = {"id": secrets.token_hex(8), "job": job, "seed": seed, "seconds": 0.0}
            self.facts = team.agreed(self.facts | {"history": asdict(model.history)})
        self._began = time.monotonic() - self.facts["seconds"]
        if not earlier:
            self._write()  # A file that cannot be written is refused before the work.

    def recall(self) -> Snapshot | None:
        self._stage += 1
        if self._stage == len(self._stages):
            self._stages.append({})
        return self._stages[self._stage]

    def is_due(self) -> bool:
        return team.agreed(time.monotonic() >= self._written + self._every)

    def note(self, stage: Snapshot) -> None:
        self._stages[self._stage] = stage

    def write(self) -> None:
        """A full disk should not end a long run: the last checkpoint stays, and a later may fit."""
        try:
            self._write()
        except OSError as error:
            warnings.warn(f"the checkpoint {self._path} was not updated: {error}", stacklevel=2)
        self._written = time.monotonic()

    def _write(self) -> None:
        tensors, description = self._model._contents()
        tensors |= {f"{RESUMING}start/{name}": tensor for name, tensor in self._start.items()}
        values: list[list[Snapshot]] = []  # By process and stage.
        for rank, stages in enumerate(team.gathered(self._stages)):
            values.append([{} for _ in stages])
            for number, stage in enumerate(stages):
                for name, value in stage.items():
                    if isinstance(value, Tensor):
                        tensors[f"{RESUMING}{rank}/{number}{name}"] = value
                    else:
                        values[rank][number][name] = value
        facts = self.facts | {"seconds": time.monotonic() - self._began, "values": values}
        description["checkpoint"] = facts
        _as_the_first_finds(lambda: write_tensors(self._path, tensors, description))

    def _read(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        clear_partials(self._path)
        if not self._path.exists():
            return None
        tensors, description = read_tensors(self._path)
        if "checkpoint" not in description:
            raise ValueError(f"{self._path} is a model, not a checkpoint; choose another name")
        return tensors, description["checkpoint"]

    def _resume(self, job: dict[str, Any], tensors: dict[str, Tensor], facts: Any) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {n.removeprefix(prefix): t for n, t in tensors.items() if n.startswith(prefix)}

        model, self._start, self.facts = self._model, under(f"{RESUMING}start/"), facts
        unlike = [key for key, value in facts["job"].items() if job.get(key) != value]
        untouched = model._left_by == model._mark(facts["id"])
        if not untouched and not _alike(model.state_dict(), self._start):
            unlike.append("starting weights")
        if unlike:
            raise ValueError(
                f"{self._path} is the checkpoint of another fit, which differs in its {unlike[0]}; "
                "to resume it, repeat that call on a model as it then was; or choose another name"
            )
        for number, values in enumerate(facts["values"][team.rank()]):
            own = under(f"{RESUMING}{team.rank()}/{number}/")
            self._stages.append(values | {f"/{name}": tensor for name, tensor in own.items()})
        model.load_state_dict(self._start)
        model.history = History(**{key: list(part) for key, part in facts["history"].items()})


def _alike(own: dict[str, Tensor], saved: dict[str, Tensor]) -> bool:
    """Up to the rounding in which two machines' initial weights may differ."""
    return own.keys() == saved.keys() and all(
        own[name].shape == tensor.shape
        and torch.allclose(own[name].cpu().double(), tensor.double(), atol=1e-6)
        for name, tensor in saved.items()
    )


def _as_the_first_finds(use_file: Any) -> Any:
    """Only the first process touches the file. All get its result, or its error."""
    result = error = None
    try:
        result = None if team.rank() else use_file()
    except (OSError, ValueError) as raised:
        error = raised
    result, error = team.agreed((result, error))
    if error:
        raise error
    return result
