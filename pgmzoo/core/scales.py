"""The learned scales of real columns.

Gaussian units have variance 1, so a standardised column z enters a model as z / σ, and

    log p(z) = log p(z / σ) − log σ.

No normalizer depends on σ, so samplers and AIS never meet it.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from pgmzoo.core.pinned import may_have_gaps

FLOOR = 0.03  # Without one, a repeated value would drive σ to zero and the likelihood to infinity.


class Scales(nn.Module):
    """Of the visible units at `span`; with no span, it has no parameter and changes nothing."""

    def __init__(self, span: slice | None) -> None:
        super().__init__()
        self.span = span
        if span:
            self.raw = nn.Parameter(torch.zeros(span.stop - span.start))

    @property
    def logs(self) -> Tensor:
        """log σ, which is 0 at first."""
        return self._variances.log() / 2

    @property
    def slopes(self) -> Tensor:
        """∂ log σ / ∂ raw."""
        return (2 * self.raw.detach() + math.log(FLOOR**-2 - 1)).sigmoid()

    def stretch(self, rows: Tensor, power: int = 1) -> Tensor:
        """z / σ; a `power` of −1 undoes it. Gradients reach σ."""
        if not self.span:
            return rows
        factors = self.factors(rows.shape[-1], power).to(rows)
        if not factors.requires_grad or not may_have_gaps(rows):
            return rows * factors
        return rows.detach().where(rows.isnan(), rows.nan_to_num() * factors)

    def factors(self, units: int, power: int = 1) -> Tensor:
        """Those of `stretch`, for all the visible units."""
        assert self.span
        factors = self._variances ** (-power / 2)
        ends = self.span.start, units - self.span.stop
        return pad(factors, ends, value=1.0) if any(ends) else factors

    @property
    def _variances(self) -> Tensor:
        return (2 * self.raw).exp().mul(1 - FLOOR**2).add_(FLOOR**2)

    def log_jacobian(self, rows: Tensor, spreads: Tensor | float = 1.0) -> Tensor | float:
        """What each row's log-density gains on the way back to z, or to z × `spreads`."""
        if not self.span:
            return 0.0
        logs = self.logs.double()
        if isinstance(spreads, Tensor):
            logs = logs + spreads.to(logs).log()
        if not may_have_gaps(rows):
            return -logs.sum().expand(rows.shape[:-1])
        return -(~rows[..., self.span].isnan()).to(logs) @ logs
