"""Lower bounds on log p(x) from a guide's particles, in memory that does not grow with them."""

import math

import torch
from torch import Tensor

from pgmzoo.core.estimate import Estimate
from pgmzoo.core.sites import unlisted_params
from pgmzoo.inference.guides import portions
from pgmzoo.inference.particles import Program, wake


class _Sums:
    """Running sums over each row's log-weights."""

    def __init__(self, rows: Tensor) -> None:
        zeros = rows.new_zeros(len(rows), dtype=torch.float64)
        self.count, self.plain, self.squares = 0, zeros, zeros
        self.halves = [zeros - math.inf] * 2  # log Σ w over the even and the odd particles.
        self.second_moment = zeros - math.inf  # log Σ w²

    def add(self, log_w: Tensor) -> None:
        for parity, half in enumerate(self.halves):
            self.halves[parity] = half.logaddexp(log_w[(parity + self.count) % 2 :: 2].logsumexp(0))
        self.second_moment = self.second_moment.logaddexp((2 * log_w).logsumexp(0))
        self.plain, self.squares = self.plain + log_w.sum(0), self.squares + log_w.square().sum(0)
        self.count += len(log_w)

    def elbo(self) -> list[Tensor]:
        mean = self.plain / self.count
        return [mean, (self.squares / self.count - mean**2).clamp(min=0) / (self.count - 1)]

    def importance(self) -> list[Tensor]:
        (even, odd), count = self.halves, self.count
        total = even.logaddexp(odd)
        effective = (2 * total - self.second_moment).exp()
        # The usual formula cannot pass 1, and understates where one particle carries the weight.
        # There the gap between two halves tells more.
        gap = even - odd - math.log((count - count // 2) / (count // 2))
        usual = (1 / effective - 1 / count) * count / (count - 1)
        variance = usual.maximum(gap**2 / 4 * (1 + 1 / effective))
        return [total - math.log(count), variance, effective]


@torch.no_grad()
@unlisted_params()
def lower_bound(
    model: Program,
    guide: Program,
    rows: Tensor,
    like: Tensor,
    units: int,
    method: str,
    particles: int,
) -> Estimate:
    """With w = p(x, h) / q(h | x): mean log w ("elbo"), or log mean w ("importance")."""
    results = []
    for part, counts in portions(rows, particles, units):
        part = part.to(like)
        sums = _Sums(part)
        for count in counts:
            drawn = wake(model, guide, count, part)
            sums.add(drawn.log_p.double() - drawn.log_q.double())
        results.append(torch.stack(sums.elbo() if method == "elbo" else sums.importance()))
    per_row, variance, *effective = torch.cat(results, dim=1)
    value, margin = float(per_row.mean()), 2 * float(variance.sum().sqrt()) / len(rows)
    details: dict[str, float] = {"particles": particles}
    if effective:
        details["effective_sample_size"] = float(effective[0].mean())
    return Estimate(
        value, (value - margin, value + margin), "lower bound", method, per_row, details
    )
