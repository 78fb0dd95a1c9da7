"""What surrounds a fit or an AIS run: its seed, its checkpoint and the processes that share it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from torch import Generator

from pgmzoo.core import team
from pgmzoo.core.randomness import chosen_seed
from pgmzoo.core.rows import checksum, chunks
from pgmzoo.inference.batches import Sample
from pgmzoo.models.base import Model
from pgmzoo.models.checkpoints import Checkpoint, CheckpointJournal
from pgmzoo.models.options import Options


@contextmanager
def fitting(
    model: Model, options: Options, *samples: Sample | None
) -> Iterator[tuple[Options, Generator]]:
    """The options and the random stream of a fit to these samples, which may be a resumed one."""

    @cache
    def job() -> dict[str, Any]:
        parts = (p for s in samples if s for p in [s.weights, *chunks(s.rows)])
        like = model._like
        about = {
            "model": repr(model),
            "data": checksum(parts),
            "device": f"{like.device.type} {like.dtype}",
        }
        return json.loads(json.dumps(about | options.arguments, default=_plain))

    with team.together(lambda: job() | {"weights": checksum(model.parameters())}) as unlike:
        if unlike:
            raise ValueError(
                f"the processes differ in their {unlike}; give each the same model, options and "
                "whole data, or fit separate models inside pgmzoo.alone()"
            )
        seed = team.agreed(chosen_seed(options.seed))
        if (given := options.checkpoint) is None:
            yield options, model._generator(seed)
            return
        checkpoint = given if isinstance(given, Checkpoint) else Checkpoint(given)
        journal = CheckpointJournal(model, checkpoint, job() | {"processes": team.size()}, seed)
        began, seed = options.began - journal.facts["seconds"], journal.facts["seed"]
        try:
            yield replace(options, journal=journal, began=began), model._generator(seed)
            journal.write()
        finally:
            model._left_by = model._mark(journal.facts["id"])


@contextmanager
def scoring(model: Model, seed: int | None, *arguments: Any, rows: Any = None) -> Iterator[int]:
    """The seed of an AIS run, which processes share if they all ask for the same one."""

    def job() -> dict[str, Any]:
        tensors = [*model.state_dict().values(), *([] if rows is None else chunks(rows))]
        return {"call": repr((seed, arguments)), "tensors": checksum(tensors)}

    with team.together(job):
        yield team.agreed(chosen_seed(seed))


def _plain(value: Any) -> Any:
    """For JSON. A schedule is known by some of its values."""
    if callable(value):
        return [round(float(value(done)), 9) for done in (0, 0.3, 0.6, 0.9)]
    return value.item() if isinstance(value, np.generic) else str(value)
