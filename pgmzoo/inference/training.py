"""The one training loop: schedule, averaging, early stopping, time limit and divergence."""

import math
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor
from tqdm import tqdm

from pgmzoo.core.checks import DivergenceWarning
from pgmzoo.core.estimate import Estimate
from pgmzoo.inference.batches import Batches
from pgmzoo.inference.history import History

Schedule = Callable[[float], float]  # From the share of the run done to a factor on the rate.
SCHEDULES: dict[str, Schedule] = {
    "hold": lambda done: min(1.0, 2 * (1 - done)),
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
}

_AVERAGE_SPAN = 0.1  # The average reaches back about this share of the updates so far.
_CHECK_GROWTH = 1.4
_PATIENCE = 3  # Checks, over which the number of updates grows 2.7-fold.
_FEWEST_TO_STOP = 5000  # Before this a stall may be a saddle, noise, or the weight decay's doing,
_STEEP = 0.15  # unless the score has fallen by this share.
_LEVEL = 1e-3  # A relative change below this is none.
_VAGUE = 0.02  # A relative error past which a score may be set aside.
_LARGEST = 1e4  # No sound model has a parameter this large.


class Learner(Protocol):
    @property
    def parameters(self) -> list[Tensor]: ...

    def learn(self, batches: Tensor, weights: Tensor, rate: float, decay: float) -> None:
        """Update the parameters in place, once for each batch of weighted rows."""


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
    defend: bool = False  # Whether the parameters that it begins with compete with later ones.


class _Judge:
    """Follows the validation scores. Noise in a score alone never counts against later weights."""

    def __init__(self) -> None:
        self._scores: list[Estimate] = []
        self._worse, self._loss = 0, 0.0

    def accepts(self, score: Estimate) -> bool:
        self._scores.append(score)
        best = max(self._scores, key=lambda s: s.value - _error(s))
        loss = best.value - score.value - math.hypot(_error(score), _error(best))
        if _error(score) > 4 * _error(best) + _VAGUE * abs(best.value):
            return False  # So vague a score says nothing either way, and tends to flatter.
        self._loss = loss / max(abs(best.value), 1)
        self._worse = self._worse + 1 if self._loss > _LEVEL else 0
        return loss <= 0

    def verdict(self, updates: int) -> str | None:
        if self._worse >= _PATIENCE and (updates >= _FEWEST_TO_STOP or self._loss > _STEEP):
            return "the validation likelihood fell"
        if updates >= _FEWEST_TO_STOP and len(self._scores) > _PATIENCE:
            before = max(s.value - _error(s) for s in self._scores[:-_PATIENCE])
            since = max(s.value + _error(s) for s in self._scores[-_PATIENCE:])
            if since - before < _LEVEL * abs(before):
                return "the validation likelihood levelled off"
        return None


def _error(score: Estimate) -> float:
    return (score.interval[1] - score.interval[0]) / 4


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
    live = learner.parameters
    average, kept = _copies(live), None
    record = {
        **settings,
        "batch_size": int(batches.size),
        "learning_rate": float(plan.rate),
        "weight_decay": float(plan.decay(0, 0.0)),
        "scored_on": "validation" if plan.validated else "training",
        "updates": 0,
        "kept": 0,
        "stopped": "it was interrupted",
    }
    history.fits.append(record)
    judge, began = _Judge(), time.monotonic()
    update = checked = averaged = 0
    done = reserve = 0.0
    shown = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
    hidden = None if plan.progress is None else not plan.progress
    bar = tqdm(total=1.0, desc=settings.get("stage", "fit"), bar_format=shown, disable=hidden)
    try:
        if score and plan.defend and plan.early_stopping:
            judge.accepts(score(plan.check_gap))
            kept = _copies(live)
        while done < 1:
            rate = plan.rate * plan.schedule(done)
            count = int(
                min(plan.block, 1 + update / 8, 1 + plan.updates / 40, plan.updates - update)
            )
            learner.learn(batches.take(count), batches.weights, rate, plan.decay(update, done))
            record["updates"] = update = update + count
            elapsed = time.monotonic() - began
            if update == count:
                allowed = min(elapsed + plan.seconds, plan.deadline - began)
                waited = elapsed if elapsed < allowed else 0.0
            done = max(
                update / plan.updates, (elapsed - waited) / max(allowed - waited - reserve, 1e-9)
            )
            if not all(p.numel() == 0 or max(map(abs, p.aminmax())) < _LARGEST for p in live):
                record["stopped"] = _diverged(update, rate)
                break
            for mean, parameter in zip(average, live, strict=True):
                mean.lerp_(parameter, min(1.0, count / (_AVERAGE_SPAN * update)))
            averaged = update
            bar.update(min(done, 1) - bar.n)
            due = update >= max(checked + plan.check_gap, _CHECK_GROWTH * checked) and done <= 0.9
            if score is None or (done < 1 and not due):
                continue

            present = _copies(live)
            _assign(live, average)
            result = score(update - checked)
            scored = _copies(live)
            _assign(live, present)
            checked, seconds = update, time.monotonic() - began
            reserve = 2.5 * (seconds - elapsed)  # For the last check and what follows it.
            history.checks.append(
                {
                    "fit": len(history.fits) - 1,
                    "update": update,
                    "epoch": update / batches.per_epoch,
                    "seconds": seconds,
                    "rate": rate,
                    "log_likelihood": result.value,
                    "interval": list(result.interval),
                }
            )
            bar.set_postfix_str(f"{record['scored_on']} log-likelihood {result.value:.2f}")
            if not plan.early_stopping:
                continue
            if judge.accepts(result):
                kept, record["kept"] = scored, update
            if done < 1 and (verdict := judge.verdict(update)):
                record["stopped"] = verdict
                break
        else:
            record["stopped"] = "the schedule ended" if update >= plan.updates else "time ran out"
    finally:
        bar.close()
        _assign(live, kept or average)
        if kept is None:
            record["kept"] = averaged
    if "diverged" in record["stopped"]:
        warnings.warn(record["stopped"], DivergenceWarning, stacklevel=4)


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
