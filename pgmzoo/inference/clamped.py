"""Exact inference in a clamped energy, which has one set of biases for each row of data."""

from collections.abc import Iterator

import torch
from torch import Generator, Tensor

from pgmzoo.core.energy import Energy, State, concatenate
from pgmzoo.core.rows import chunks
from pgmzoo.inference import exact, thin

# Work is rows × states × units.
CHEAP = 2**28
LIMIT = 2**35
MOST_AT_ONCE = 2**26  # For one row, or for one batch in `fit`.


def factorises(energy: Energy) -> bool:
    """Whether the hidden units are independent given x."""
    return all("x" in pair for pair in energy.weights)


def work(energy: Energy, rows: Tensor) -> float:
    posterior = energy.clamp({"x": rows[:0].to(energy.biases["x"])}, scored=False)
    return len(rows) * min(_enumerated(posterior), 4 * thin.entries(posterior))


def _enumerated(posterior: Energy) -> float:
    return exact.count_states(posterior) * max(posterior.size(posterior.units), 1)


def _eliminates(posterior: Energy) -> bool:
    return 4 * thin.entries(posterior) < _enumerated(posterior)


def check_within(energy: Energy, rows: Tensor, limit: int, instead: str) -> None:
    if work(energy, rows) > limit or work(energy, rows[:1]) > MOST_AT_ONCE:
        raise ValueError(
            f"too large for the exact method: enumerating {energy.size(energy.without(['x']))} "
            f"hidden units for {len(rows):,} rows is past the limit; use {instead}"
        )


def is_chosen(energy: Energy, rows: Tensor, method: str, instead: str) -> bool:
    """Whether `method` is "exact" (refused past the limit), or "auto" where that is cheap."""
    if method == "exact":
        check_within(energy, rows, LIMIT, instead)
    cheap = work(energy, rows) <= CHEAP and work(energy, rows[:1]) <= MOST_AT_ONCE
    return method == "exact" or (method == "auto" and cheap)


def log_partitions(energy: Energy, rows: Tensor) -> Tensor:
    """log Σ_h exp(score(x, h)) for each row."""
    return torch.cat(
        [
            thin.log_partition(part) if _eliminates(part) else _scores(part)[1].logsumexp(0)
            for part in _posteriors(energy, rows)
        ]
    )


def means(energy: Energy, rows: Tensor) -> State:
    """E[h | x] for each row."""
    parts = []
    for posterior in _posteriors(energy, rows):
        if _eliminates(posterior):
            parts.append(thin.means(posterior))
            continue
        kept, scores = _scores(posterior)
        shares, state = scores.softmax(0).unsqueeze(-1), kept | posterior.means(kept)
        parts.append({layer: (shares * state[layer]).sum(0) for layer in posterior.units})
    return concatenate(parts)


def draws(energy: Energy, rows: Tensor, count: int, generator: Generator) -> State:
    """Independent draws of h given x, as int8 of shape (count, rows, units)."""
    parts = []
    for posterior in _posteriors(energy, rows, count):
        state = (thin.sample if _eliminates(posterior) else _draw)(posterior, count, generator)
        parts.append({layer: state[layer].transpose(0, 1).char() for layer in posterior.units})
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
    energy = energy.double()
    width = int(work(energy, rows[:1])) + draws * energy.size(energy.units)
    for part in chunks(rows, width // 4):
        yield energy.clamp({"x": part.to(energy.biases["x"])})


def _scores(posterior: Energy) -> tuple[State, Tensor]:
    """The kept layers' states, shape (states, 1, units), and their scores, (states, rows)."""
    count = int(exact.count_states(posterior))
    codes = torch.arange(count, device=posterior.parameters[0].device)
    kept = exact.decode(posterior, codes.unsqueeze(1))
    return kept, posterior.score(kept).view(count, -1)
