"""The settings of a bare `fit` of an energy model, from the model's size and the data."""

from collections.abc import Callable, Sequence

from torch import Generator, Tensor
from torch.nn.functional import normalize

from pgmzoo.core.energy import Energy, State
from pgmzoo.core.graphs import times
from pgmzoo.core.pairwise import low_value
from pgmzoo.core.randomness import initial_noise
from pgmzoo.inference import exact
from pgmzoo.inference.batches import FEWEST_TO_SPLIT

BATCH = 200
_FAINT_DECAY = 5e-5


def initial_scale(shape: Sequence[int]) -> float:
    return 0.5 / sum(shape) ** 0.5


def initial_weight(rows: int, columns: int, generator: Generator) -> Tensor:
    return initial_noise(rows, columns, initial_scale((rows, columns)), generator)


def hidden_bias(units: int) -> float:
    """Many hidden units learn better, and flip less often, if most begin switched off."""
    return -2 * units / (units + 100)


def sweeps(energy: Energy, method: str) -> int:
    if method == "pt":
        return 2
    return 10 if energy.connections <= 100_000 and energy.discrete else 5


def updates(energy: Energy, per_epoch: float) -> int:
    """10,000, or 30 epochs if that is more; fewer where they are dear."""
    if not energy.discrete:  # Adam needs fewer, and each costs more.
        # Over longer runs, the chains of long documents lose track of the likeliest states.
        return int(min(max(1500 if energy.counts_words else 3000, 30 * per_epoch), 10_000))
    affordable = 5e9 / (energy.connections + 100_000)
    return int(max(5000, min(max(10_000, 30 * per_epoch), affordable)))


def projections(energy: Energy, rows: int) -> int:
    cost = 300 * exact.work(energy) + 10 * rows * energy.connections
    return int(min(max(30, 1e10 / cost), 300))


def energy_rate(energy: Energy, drawn: State, method: str) -> float:
    """An RBM's rate, or less where visible units' own edges would overshoot at that."""
    if not energy.discrete:  # Adam's.
        return min(0.02, (0.14 if energy.counts_words else 0.21) / energy.size(energy.units) ** 0.5)
    gap, hidden_gap = (1 - low_value(energy.units[layer]) for layer in ("x", "h1"))
    rows = drawn["x"] / gap
    largest = rate(rows)
    if "x" in energy.tangled and method != "pseudo-likelihood":
        largest = min(largest, 1.5 / max(_edge_variance(energy, rows - rows.mean(0)), 1e-9))
    # A spin's weights act four times as strongly as a bit's, and get four times the gradient.
    return largest / (gap * hidden_gap) ** 2


def _edge_variance(energy: Energy, centred: Tensor) -> float:
    """The largest variance of the products x_i x_j along the edges, by power iteration."""
    pair, variance = ("x", "x"), 0.0
    direction = energy.products(pair, centred, centred)
    for _ in range(8):
        matrix = energy.matrix(pair, normalize(direction, dim=0))
        scores = (times(centred, matrix) * centred).sum(1, keepdim=True)
        variance = float(scores.var(correction=0))
        direction = energy.products(pair, centred, centred * (scores - scores.mean()))
    return variance


def rate(rows: Tensor) -> float:
    """Steps must shrink as the data's largest variance grows, or they overshoot along it."""
    centred = rows - rows.mean(0)
    direction = centred[centred.square().sum(1).argmax()]
    for _ in range(10):
        direction = normalize(centred @ direction @ centred, dim=0)
    variance = float((centred @ direction).square().mean())
    # Between the two slopes it is the chains that cannot follow a larger step.
    return min(2.2 / max(variance, 1e-9), max(0.55, 0.33 / max(variance, 0.22)))


def decay(
    given: float | None, rows: Tensor, size: float, stopping: bool
) -> Callable[[int, float], float]:
    """The weight decay, from the updates made and the share of the run done.

    Noisy data wants a strong one and clean data next to none, and nothing but validation tells
    them apart. So it begins strong and fades, and early stopping picks the point on that path.
    """
    if given is not None:
        return lambda update, done: given
    strong = min(0.1, 1.3 * float(rows.var(0).sum()) / size**1.25)
    faint = min(strong, _FAINT_DECAY)
    if stopping:
        return lambda update, done: max(faint, strong / (1 + max(update / 3000, done / 0.3) ** 4))
    # A handful of rows is a distribution to be learned, not a sample from one.
    return lambda update, done: strong if size >= FEWEST_TO_SPLIT else faint
