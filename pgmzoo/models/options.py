"""The options that every model's `fit` takes, and the plan that follows from them."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any

from pgmzoo.core.checks import check_choice, check_count, check_number
from pgmzoo.core.randomness import chosen_seed
from pgmzoo.inference.batches import Batches
from pgmzoo.inference.training import SCHEDULES, Journal, Plan, Schedule

_NOT_PLAIN = {"self", "data", "valid", "weights", "labels", "targets", "progress", "checkpoint"}


@dataclass(frozen=True)
class Options:
    """`RBM.fit` documents them. The clock starts when they are made."""

    epochs: float | None
    batch_size: int | None
    learning_rate: float | None
    schedule: str | Schedule
    weight_decay: float | None
    early_stopping: bool
    time_limit: float | None
    progress: bool | None
    checkpoint: Any
    seed: int | None
    arguments: dict[str, Any]  # All plain ones of the call, by which a checkpoint knows it.
    journal: Journal | None = None
    began: float = field(default_factory=lambda: time.monotonic())
    latest: float | None = None  # For a stage, when the time of the whole fit ends.

    def __post_init__(self) -> None:
        if not callable(self.schedule):
            check_choice("schedule", self.schedule, SCHEDULES)
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size)
        for name in ["epochs", "learning_rate", "time_limit", "weight_decay"]:
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), zero=name == "weight_decay")
        chosen_seed(self.seed)

    @classmethod
    def among(cls, call: dict[str, Any]) -> "Options":
        """From the `locals()` of a `fit` that has just been entered."""
        plain = {name: value for name, value in call.items() if name not in _NOT_PLAIN}
        own = {each.name: call[each.name] for each in fields(cls) if each.name in call}
        return cls(**own, arguments=plain)

    def stage(self, share: float) -> "Options":
        """The options of a stage that begins now, and may take this share of the time left."""
        now, latest = time.monotonic(), self._end
        left = self.time_limit and max(share * (latest - now), 1e-3)
        return replace(self, time_limit=left, began=now, latest=latest)

    def stages(self, costs: list[float], share: float) -> Iterator["Options"]:
        """Stages that divide this share of the time by their costs, each made when it is due."""
        afterwards = sum(costs) * (1 - share) / share
        for level, cost in enumerate(costs):
            yield self.stage(cost / (sum(costs[level:]) + afterwards))

    @property
    def _end(self) -> float:
        return self.latest or self.began + (self.time_limit or math.inf)

    def plan(
        self,
        batches: Batches,
        *,
        validated: bool,
        rate: float,
        decay: Callable[[int, float], float],
        updates: float,
        block: int,
        check_gap: int,
    ) -> Plan:
        """`rate` and `updates` are the model's defaults, which these options may override."""
        if self.epochs is not None:
            updates = math.ceil(self.epochs * batches.per_epoch)
        elif self.time_limit:
            updates = math.inf
        return Plan(
            rate=self.learning_rate or rate,
            schedule=self.schedule if callable(self.schedule) else SCHEDULES[self.schedule],
            decay=decay,
            updates=updates,
            seconds=self.time_limit or math.inf,
            deadline=self._end,
            block=block,
            check_gap=check_gap,
            early_stopping=self.early_stopping and validated,
            validated=validated,
            progress=self.progress,
            journal=self.journal,
        )
