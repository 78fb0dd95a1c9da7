"""The learned scales of real columns.

Gaussian units have variance 1, so a standardised column z enters a model as z / σ, and

    log p(z) = log p(z / σ) − log σ.

No normalizer depends on σ, so samplers and AIS never meet it.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from pgmzoo.core.pinned import may_have_gaps

FLOOR = 0.03  # Without one, a repeated value would drive σ to zero and the likelihood to infinity.
_KNEE = math.log(FLOOR**-2 - 1) / 2


class Scales(nn.Module):
    """Of the visible units at `span`; with no span, it has no parameter and changes nothing."""

    def __init__(self, span: slice | None) -> None:
        super().__init__()
        self.span = span
        if span:
            self.raw = nn.Parameter(torch.zeros(span.stop - span.start))

    @property
    def logs(self) -> Tensor:
        """log σ, where σ² = FLOOR² + (1 − FLOOR²) exp(2 raw). It is 0 at first."""
        return softplus(self.raw + _KNEE, beta=2, threshold=40) + math.log(FLOOR)

    @property
    def slopes(self) -> Tensor:
        """∂ log σ / ∂ raw."""
        return (2 * (self.raw.detach() + _KNEE)).sigmoid()

    def stretch(self, rows: Tensor, power: int = 1) -> Tensor:
        """z / σ; a `power` of −1 undoes it. Gradients reach σ."""
        return self._stretch(rows, self.logs, power) if self.span else rows

    def stretch_in_place(self, rows: Tensor) -> Tensor:
        """Without gradients."""
        with torch.no_grad():
            rows[..., self.span].div_(self.logs.exp_())
        return rows

    def log_jacobian(self, rows: Tensor, spreads: Tensor | float = 1.0) -> Tensor | float:
        """What each row's log-density gains on the way back to z, or to z × `spreads`."""
        return self._log_jacobian(rows, self.logs.double(), spreads) if self.span else 0.0

    def log_density(
        self, of_units: Callable[[Tensor], Tensor], rows: Tensor, spreads: Tensor | float = 1.0
    ) -> Tensor:
        """Of z, or of z × `spreads`, from the log-density of z / σ."""
        if not self.span:
            return of_units(rows)
        logs = self.logs
        return of_units(self._stretch(rows, logs, 1)) + self._log_jacobian(rows, logs, spreads)

    def _stretch(self, rows: Tensor, logs: Tensor, power: int) -> Tensor:
        assert self.span
        ends = self.span.start, rows.shape[-1] - self.span.stop
        factors = ((pad(logs, ends) if any(ends) else logs) * -power).exp().to(rows)
        if not factors.requires_grad or not may_have_gaps(rows):
            return rows * factors
        return rows.detach().where(rows.isnan(), rows.nan_to_num() * factors)

    def _log_jacobian(self, rows: Tensor, logs: Tensor, spreads: Tensor | float) -> Tensor:
        if isinstance(spreads, Tensor):
            logs = logs + spreads.log().to(logs)
        if not may_have_gaps(rows):
            return -logs.sum()
        return -(~rows[..., self.span].isnan()).to(logs) @ logs
