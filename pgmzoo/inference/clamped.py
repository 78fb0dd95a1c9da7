"""Exact inference on what visible rows leave open: the hidden layers, and any missing entries."""

from collections.abc import Iterator
from types import ModuleType

import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, State, concatenate
from pgmzoo.core.pinned import Pinned, has_gaps
from pgmzoo.core.posterior import compact
from pgmzoo.core.rows import chunks
from pgmzoo.inference import exact, gaussian, thin

# Work is rows × states × units.
CHEAP = 2**28
LIMIT = 2**35
MOST_AT_ONCE = 2**26  # For one row, or for one batch in `fit`.


def factorises(energy: Energy, rows: Tensor | None = None) -> bool:
    """Whether the hidden units are independent given x, or given these rows."""
    return all("x" in pair for pair in energy.weights) and (rows is None or not has_gaps(rows))


def work(energy: Energy, rows: Tensor) -> float:
    return len(rows) * _work_of_each(energy, rows)


def _work_of_each(energy: Energy, rows: Tensor) -> float:
    seen = rows if has_gaps(rows) else rows[:0]
    posterior = energy.given(seen.to(energy.biases["x"]), scored=False)
    other = _shortcut(posterior)
    return 4 * other.entries(posterior) if other else _enumerated(posterior)


def _enumerated(posterior: Energy) -> float:
    return exact.count_states(posterior) * max(posterior.size(posterior.units), 1)


def _shortcut(posterior: Energy) -> ModuleType | None:
    if gaussian.fits(posterior):
        return gaussian
    return thin if 4 * thin.entries(posterior) < _enumerated(posterior) else None


def check_within(energy: Energy, rows: Tensor, limit: int, instead: str) -> None:
    if _work_of_each(energy, rows) > min(limit / len(rows), MOST_AT_ONCE):
        raise ValueError(
            f"too large for the exact method: enumerating {energy.size(energy.without(['x']))} "
            f"hidden units{' or the missing entries' * has_gaps(rows)} for {len(rows):,} rows is "
            f"past the limit; use {instead}"
        )


def is_chosen(energy: Energy, rows: Tensor, method: str, instead: str) -> bool:
    """Whether `method` is "exact" (refused past the limit), or "auto" where that is cheap."""
    if method == "exact":
        check_within(energy, rows, LIMIT, instead)
        return True
    return method == "auto" and _work_of_each(energy, rows) <= min(CHEAP / len(rows), MOST_AT_ONCE)


def log_partitions(energy: Energy, rows: Tensor) -> Tensor:
    """log Σ_h exp(score(x, h)) for each row."""
    return torch.cat(
        [
            other.log_partition(part)
            if (other := _shortcut(part))
            else _scores(part)[1].logsumexp(0)
            for part in _posteriors(energy, rows)
        ]
    )


def means(energy: Energy, rows: Tensor) -> State:
    """The mean of each hidden layer given each row, and of "x" if any row has gaps."""
    parts = []
    for posterior in _posteriors(energy, rows):
        if other := _shortcut(posterior):
            parts.append(other.means(posterior))
            continue
        kept, scores = _scores(posterior)
        shares, state = scores.softmax(0).unsqueeze(-1), kept | posterior.means(kept)
        parts.append({layer: (shares * state[layer]).sum(0) for layer in posterior.units})
    return concatenate(parts)


def draws(energy: Energy, rows: Tensor, count: int, generator: Generator) -> State:
    """Independent draws of the same layers, shape (count, rows, units); int8 where that will do."""
    parts = []
    for posterior in _posteriors(energy, rows, count):
        other = _shortcut(posterior)
        state = (other.sample if other else _draw)(posterior, count, generator)
        parts.append(
            {a: compact(state[a].transpose(0, 1), energy.units[a]) for a in posterior.units}
        )
    return {layer: value.transpose(0, 1) for layer, value in concatenate(parts).items()}


def _draw(posterior: Energy, count: int, generator: Generator) -> State:
    shares = _scores(posterior)[1].softmax(0).T
    codes = torch.multinomial(shares, count, replacement=True, generator=generator).T
    state = exact.decode(posterior, codes)
    for layer in posterior.without(state):
        field = posterior.field(layer, state).expand(*codes.shape, -1)
        state[layer] = posterior.units[layer].sample(field, generator)
    return state


def every_state(posterior: Energy) -> tuple[State, Tensor]:
    """Every state for every row, (states × rows, units), and its probability, (states, rows)."""
    kept, scores = _scores(posterior)
    state = kept | posterior.means(kept)
    spread = {a: value.expand(*scores.shape, -1).flatten(0, 1) for a, value in state.items()}
    return spread, scores.softmax(0)


def _posteriors(energy: Energy, rows: Tensor, draws: int = 0) -> Iterator[Energy]:
    energy, gaps = energy.double(), has_gaps(rows)
    width = int(_work_of_each(energy, rows)) + draws * energy.size(energy.units)
    for part in chunks(rows, width // 4):
        yield energy.given(part.to(energy.biases["x"]), gaps=gaps)


def _scores(posterior: Energy) -> tuple[State, Tensor]:
    """The kept layers' states, shape (states, 1, units), and their scores, (states, rows)."""
    count = int(exact.count_states(posterior))
    codes = torch.arange(count, device=posterior.parameters[0].device)
    kept = exact.decode(posterior, codes.unsqueeze(1))
    scores = posterior.score(kept).view(count, -1)
    if "x" in kept and isinstance(units := posterior.units["x"], Pinned):
        own = codes.unsqueeze(1) % int(units.count_states(posterior.size(["x"])))
        scores = scores.where(own < units.log_counts.exp().round(), -torch.inf)
    return kept, scores
