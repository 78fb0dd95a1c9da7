"""The one training loop: schedule, averaging, early stopping, time limit and divergence."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor
from tqdm import tqdm

from pgmzoo.core import team
from pgmzoo.core.checks import DivergenceWarning
from pgmzoo.core.estimate import Estimate
from pgmzoo.inference import snapshots
from pgmzoo.inference.batches import Batches
from pgmzoo.inference.history import History
from pgmzoo.inference.snapshots import Snapshot
from pgmzoo.inference.stopping import Judge

Schedule = Callable[[float], float]  # From the share of the run done to a factor on the rate.

SCHEDULES: dict[str, Schedule] = {
    "hold": lambda done: min(1.0, 2 * (1 - done)),
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
}
_AVERAGE_SPAN = 0.1  # The average reaches back about this share of the updates so far.
_CHECK_GROWTH = 1.4
_LARGEST = 1e4  # No sound model has a parameter this large.
_INTERRUPTED = "it was interrupted"
_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"


class Learner(Protocol):
    @property
    def parameters(self) -> list[Tensor]: ...

    def learn(self, batches: Tensor, weights: Tensor, rate: float, decay: float) -> None:
        """Update the parameters in place, once for each batch of weighted rows."""


class Journal(Protocol):
    """Keeps the stages of a fit, so that it can be resumed."""

    def recall(self) -> Snapshot | None:
        """What an earlier run left of the stage that begins now."""

    def is_due(self) -> bool: ...

    def note(self, stage: Snapshot) -> None:
        """Keep this of the present stage."""

    def write(self) -> None: ...


@dataclass(frozen=True)
class Plan:
    rate: float
    schedule: Schedule
    decay: Callable[[int, float], float]  # From the updates made and the share of the run done.
    updates: float  # Infinite where time alone sets the length.
    seconds: float  # From the first update on, as that may have had to wait for the compiler,
    deadline: float  # but never past this, on `time.monotonic`.
    block: int  # The most updates between two looks at the clock and at the parameters.
    check_gap: int  # The fewest updates between checks.
    early_stopping: bool
    validated: bool  # Whether checks score held-out rows or training ones.
    progress: bool | None  # None shows a bar on a terminal only.
    journal: Journal | None = None
    defend: bool = False  # Whether the parameters that it begins with compete with later ones.


def train(
    learner: Learner,
    batches: Batches,
    score: Callable[[int], Estimate] | None,
    plan: Plan,
    history: History,
    settings: dict[str, Any],
) -> None:
    """Train, and leave in the learner's parameters the running average that validated best.

    `score(updates)` rates the parameters as they stand, at a cost in proportion to the `updates`
    made since it was last called. It may improve them; that changes what is kept, not the run.
    Without a `score` there are no checks.
    """
    run, journal = _Run(learner, batches, score, plan, history, settings), plan.journal
    earlier = journal.recall() if journal else None
    outcome = {"run": run.log, "parameters": learner.parameters, "stream": batches.generator}
    if earlier and "/stream" in earlier:
        snapshots.restore(outcome, earlier)
    else:
        with team.own_streams(batches.generator, *snapshots.generators(learner)):
            run.complete(earlier)
        if journal:
            journal.note(snapshots.capture(outcome))
    if "diverged" in run.log.record["stopped"]:
        warnings.warn(run.log.record["stopped"], DivergenceWarning, stacklevel=4)


class _Log:
    """A stage's part of the history."""

    changing = ("record", "checks")

    def __init__(self, history: History, record: dict[str, Any]) -> None:
        self._history, self._earlier, self.record = history, len(history.checks), record
        self.number = len(history.fits)
        history.fits.append(record)

    @property
    def checks(self) -> tuple[dict[str, Any], ...]:
        return tuple(self._history.checks[self._earlier :])

    @checks.setter
    def checks(self, checks: tuple[dict[str, Any], ...]) -> None:
        self._history.checks[self._earlier :] = checks


class _Run:
    changing = (
        *("log", "_learner", "_batches", "_score", "_judge", "_live", "_average", "_kept"),
        *("_has_kept", "_checked", "_done", "_elapsed", "_allowed", "_waited", "_reserve"),
    )

    def __init__(
        self,
        learner: Learner,
        batches: Batches,
        score: Callable[[int], Estimate] | None,
        plan: Plan,
        history: History,
        settings: dict[str, Any],
    ) -> None:
        self._learner, self._batches, self._score, self._plan = learner, batches, score, plan
        self._live, self._judge = learner.parameters, Judge()
        self._average, self._kept, self._has_kept = _copies(self._live), _copies(self._live), False
        self._checked, self._began = 0, time.monotonic()
        self._done = self._elapsed = self._allowed = self._waited = self._reserve = 0.0
        self.log = _Log(
            history,
            {
                **settings,
                "batch_size": int(batches.size),
                "learning_rate": float(plan.rate),
                "weight_decay": float(plan.decay(0, 0.0)),
                "scored_on": "validation" if plan.validated else "training",
                "updates": 0,
                "kept": 0,
                "stopped": _INTERRUPTED,
            },
        )

    def complete(self, earlier: Snapshot | None) -> None:
        plan, record = self._plan, self.log.record
        hidden = team.rank() > 0 or (None if plan.progress is None else not plan.progress)
        try:
            self._begin(earlier)
            title = record.get("stage", "fit")
            with tqdm(None, title, 1.0, bar_format=_BAR, disable=hidden, initial=self._done) as bar:
                while not (ending := self._advance(bar)):
                    if plan.journal and plan.journal.is_due():
                        self._write(plan.journal)
            record["stopped"] = ending
        finally:
            _assign(self._live, self._best)

    @property
    def _best(self) -> list[Tensor]:
        return self._kept if self._has_kept else self._average

    def _begin(self, earlier: Snapshot | None) -> None:
        if earlier:
            # One update makes all that a learner makes only when it needs it, to be overwritten.
            self._learner.learn(self._batches.take(1), self._batches.weights, 0.0, 0.0)
            snapshots.restore(self, earlier)
            self._began = time.monotonic() - self._elapsed
        elif self._score and self._plan.defend and self._plan.early_stopping:
            self._judge.accepts(*self._rate(self._plan.check_gap))
            self._kept, self._has_kept = _copies(self._live), True

    def _advance(self, bar: tqdm) -> str | None:
        """Make a block of updates, and a check if one is due. Say why training ends, if it does."""
        plan, record = self._plan, self.log.record
        made, rate = record["updates"], plan.rate * plan.schedule(self._done)
        block = plan.block if team.size() == 1 else 1
        count = int(min(block, 1 + made / 8, 1 + plan.updates / 40, plan.updates - made))
        decay = plan.decay(made, self._done)
        self._learner.learn(self._batches.take(count), self._batches.weights, rate, decay)
        team.average(self._live)
        record["updates"] = update = made + count
        self._read_clock(first=not made)
        if not _sound(self._live):
            return _diverged(update, rate)
        for mean, parameter in zip(self._average, self._live, strict=True):
            mean.lerp_(parameter, min(1.0, count / (_AVERAGE_SPAN * update)))
        record["kept"] = record["kept"] if self._has_kept else update
        bar.update(min(self._done, 1) - bar.n)
        due = update >= max(self._checked + plan.check_gap, _CHECK_GROWTH * self._checked)
        verdict = None
        if self._score and (self._done >= 1 or (due and self._done <= 0.9)):
            verdict = self._check(update, rate)
            value = self.log.checks[-1]["log_likelihood"]
            bar.set_postfix_str(f"{record['scored_on']} log-likelihood {value:.2f}")
        if self._done < 1:
            return verdict
        return "the schedule ended" if update >= plan.updates else "time ran out"

    def _read_clock(self, first: bool) -> None:
        plan, self._elapsed = self._plan, time.monotonic() - self._began
        if first:
            self._allowed = min(self._elapsed + plan.seconds, plan.deadline - self._began)
            self._waited = self._elapsed if self._elapsed < self._allowed else 0.0
        left = max(self._allowed - self._waited - self._reserve, 1e-9)
        done = max(self.log.record["updates"] / plan.updates, (self._elapsed - self._waited) / left)
        self._done = team.agreed(done) if plan.seconds < math.inf else done

    def _check(self, update: int, rate: float) -> str | None:
        present = _copies(self._live)
        _assign(self._live, self._average)
        value, interval = self._rate(update - self._checked)
        if self._plan.early_stopping and self._judge.accepts(value, interval):
            self._kept, self._has_kept, self.log.record["kept"] = _copies(self._live), True, update
        _assign(self._live, present)
        self._checked, seconds = update, team.agreed(time.monotonic() - self._began)
        self._reserve = 2.5 * (seconds - self._elapsed)  # For the last check and what follows it.
        check = {
            "fit": self.log.number,
            "update": update,
            "epoch": update / self._batches.per_epoch,
            "seconds": seconds,
            "rate": rate,
            "log_likelihood": value,
            "interval": list(interval),
        }
        self.log.checks += (check,)
        return self._judge.verdict(update) if self._plan.early_stopping else None

    def _rate(self, updates: int) -> tuple[float, tuple[float, float]]:
        assert self._score is not None
        found = self._score(updates)
        team.average(self._live)  # The score may have improved them.
        return team.agreed((found.value, found.interval))

    def _write(self, journal: Journal) -> None:
        """The model in the file is the best so far."""
        journal.note(snapshots.capture(self))
        present = _copies(self._live)
        _assign(self._live, self._best)
        journal.write()
        _assign(self._live, present)


def _sound(parameters: list[Tensor]) -> bool:
    """A GPU is waited for once, not for each tensor."""
    ends = [end for parameter in parameters if parameter.numel() for end in parameter.aminmax()]
    return bool(torch.stack(ends).abs().max() < _LARGEST)


def _diverged(update: int, rate: float) -> str:
    return (
        f"training diverged by update {update}: at a rate of {rate:g} a parameter passed "
        f"{_LARGEST:g} or stopped being finite, so the last sound parameters were kept; "
        "lower learning_rate or weight_decay"
    )


def _copies(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor.clone() for tensor in tensors]


def _assign(targets: list[Tensor], sources: list[Tensor]) -> None:
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)
