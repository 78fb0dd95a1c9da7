"""Early stopping on scores that have errors."""

import math

_PATIENCE = 3  # Checks, over which the number of updates grows 2.7-fold.
_FEWEST_TO_STOP = 5000  # Before this a stall may be a saddle, noise, or the weight decay's doing,
_STEEP = 0.15  # unless the score has fallen by this share.
_LEVEL = 1e-3  # A relative change below this is none.
_VAGUE = 0.02  # A relative error past which a score may be set aside.


class Judge:
    """Follows the validation scores. Noise in a score alone never counts against later weights."""

    changing = ("_scores", "_worse", "_loss")

    def __init__(self) -> None:
        self._scores: tuple[tuple[float, float], ...] = ()  # Values and their standard errors.
        self._worse, self._loss = 0, 0.0

    def accepts(self, value: float, interval: tuple[float, float]) -> bool:
        error = (interval[1] - interval[0]) / 4
        self._scores += ((value, error),)
        best, its_error = max(self._scores, key=lambda score: score[0] - score[1])
        loss = best - value - math.hypot(error, its_error)
        if error > 4 * its_error + _VAGUE * abs(best):
            return False  # So vague a score says nothing either way, and tends to flatter.
        self._loss = loss / max(abs(best), 1)
        self._worse = self._worse + 1 if self._loss > _LEVEL else 0
        return loss <= 0

    def verdict(self, updates: int) -> str | None:
        if self._worse >= _PATIENCE and (updates >= _FEWEST_TO_STOP or self._loss > _STEEP):
            return "the validation likelihood fell"
        if updates >= _FEWEST_TO_STOP and len(self._scores) > _PATIENCE:
            before = max(value - error for value, error in self._scores[:-_PATIENCE])
            since = max(value + error for value, error in self._scores[-_PATIENCE:])
            if since - before < _LEVEL * abs(before):
                return "the validation likelihood levelled off"
        return None
