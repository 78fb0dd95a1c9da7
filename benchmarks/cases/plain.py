"""The obvious torch version of each job, in float32 and with no checks."""

from collections.abc import Callable
from itertools import cycle, islice, pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot, softplus

from benchmarks.cases.inputs import BATCH, LEVELS


def draw(kind: str, field: Tensor) -> Tensor:
    if kind == "bernoulli":
        return torch.bernoulli(field.sigmoid())
    if kind == "spin":
        return 2 * torch.bernoulli((2 * field).sigmoid()) - 1
    if kind == "gaussian":
        return field + torch.randn_like(field)
    if kind == "categorical":
        levels = torch.multinomial(field.reshape(-1, LEVELS).softmax(1), 1)
        return one_hot(levels, LEVELS).view(field.shape).float()
    if kind == "multinomial":
        words = torch.multinomial(field.softmax(1), 60, replacement=True)
        return torch.zeros_like(field).scatter_add_(1, words, torch.ones(words.shape))
    return torch.cat([draw(*part) for part in parts(kind, field).items()], dim=1)


def parts(kind: str, units: Tensor) -> dict[str, Tensor]:
    if kind != "mixed":
        return {kind: units}
    quarter = units.shape[-1] // 4
    split = units.split([quarter, quarter, 2 * quarter], dim=-1)
    return dict(zip(["bernoulli", "gaussian", "categorical"], split, strict=True))


def costs(kind: str, field: Tensor, x: Tensor) -> Tensor:
    """Each row's log-normalizer, over its entries that are not NaN."""
    if kind == "mixed":
        return sum(costs(k, own, parts(kind, x)[k]) for k, own in parts(kind, field).items())
    if kind == "multinomial":
        return x.sum(1) * field.logsumexp(1)
    if kind == "categorical":
        field, x = field.unflatten(1, (-1, LEVELS)).logsumexp(2), x[:, ::LEVELS]
    elif kind == "spin":
        field = field.logaddexp(-field)
    else:
        field = softplus(field) if kind == "bernoulli" else field * field / 2
    return (field * ~x.isnan()).sum(1)


def batches(rows: Tensor, count: int) -> list[Tensor]:
    return list(islice(cycle(torch.randperm(len(rows)).split(BATCH)), count))


class Stack:
    """An RBM or a DBM, with copies of an energy's parameters."""

    def __init__(self, energy: object, kind: str) -> None:
        self.biases = [bias.clone() for bias in energy.biases.values()]
        self.weights = [weight.clone() for weight in energy.weights.values()]
        self.kinds = [kind] + ["bernoulli"] * len(self.weights)

    def field(self, level: int, state: list[Tensor]) -> Tensor:
        field = self.biases[level]
        if level:
            field = torch.addmm(field, state[level - 1], self.weights[level - 1])
        if level < len(self.weights):
            field = torch.addmm(field, state[level + 1], self.weights[level].T)
        return field

    def begin(self, x: Tensor) -> list[Tensor]:
        return [x, *(torch.zeros(len(x), len(bias)) for bias in self.biases[1:])]

    def sweep(self, state: list[Tensor], steps: int, known: Tensor | None = None) -> list[Tensor]:
        for _ in range(steps):
            for level in [*range(1, len(state)), 0]:
                state[level] = draw(self.kinds[level], self.field(level, state))
            if known is not None:
                state[0] = torch.where(known.isnan(), state[0], known)
        return state

    def posterior_sweeps(self, x: Tensor, steps: int) -> None:
        state, below = self.begin(x), torch.addmm(self.biases[1], x, self.weights[0])
        for _ in range(steps):
            state[1] = draw("bernoulli", torch.addmm(below, state[2], self.weights[1].T))
            state[2] = draw("bernoulli", self.field(2, state))

    def anneal(self, x: Tensor, rungs: int) -> Tensor:
        """With the first hidden layer summed out."""
        state, total = self.begin(x), torch.zeros(len(x))
        for old, new in pairwise(torch.linspace(0, 1, rungs + 1).tolist()):
            field = self.field(1, state)
            total += (softplus(new * field) - softplus(old * field)).sum(1)
            state[1] = draw("bernoulli", new * field)
            for level in range(0, len(state), 2):
                total += (new - old) * (state[level] @ self.biases[level])
                state[level] = draw(self.kinds[level], new * self.field(level, state))
        return total

    def mean_field(self, x: Tensor, steps: int) -> list[Tensor]:
        if len(self.weights) == 1:
            return [x, torch.addmm(self.biases[1], x, self.weights[0]).sigmoid()]
        state = self.begin(x)
        for _ in range(steps):
            for level in range(1, len(state)):
                state[level] = self.field(level, state).sigmoid()
        return state

    def log_scores(self, x: Tensor, steps: int = 1) -> Tensor:
        """Minus the free energy; for a DBM, its mean-field bound."""
        if len(self.weights) == 1:
            return x @ self.biases[0] + softplus(self.field(1, [x])).sum(1)
        state = self.mean_field(x, steps)
        total = sum(layer @ bias for layer, bias in zip(state, self.biases, strict=True))
        for (below, above), weight in zip(pairwise(state), self.weights, strict=True):
            entropy = torch.special.entr(above) + torch.special.entr(1 - above)
            total = total + (below @ weight * above + entropy).sum(1)
        return total

    def fit(self, rows: Tensor, updates: int, k: int) -> None:
        chains = self.begin(rows[:BATCH])
        for places in batches(rows, updates):
            data, model = self.mean_field(rows[places], 5), self.sweep(chains, k)
            model = [model[0], self.field(1, model).sigmoid(), *model[2:]]
            for level, bias in enumerate(self.biases):
                bias += 0.001 * (data[level].mean(0) - model[level].mean(0))
            for n, weight in enumerate(self.weights):
                weight += 0.001 / BATCH * (data[n].T @ data[n + 1] - model[n].T @ model[n + 1])


def site_sweeps(weight: Tensor, bias: Tensor, state: Tensor, steps: int, kind: str) -> Tensor:
    for _ in range(steps):
        for unit in range(len(bias)):
            state[:, unit] = draw(kind, state @ weight[unit] + bias[unit])
    return state


def posterior_sweep(weight: Tensor, bias: Tensor, x: Tensor, kind: str) -> None:
    """Of the first hidden layer of a directed net, one unit at a time."""
    hidden, field, known = torch.zeros(len(x), len(weight)), bias.expand_as(x), x.nan_to_num()
    for unit, row in enumerate(weight):
        off = field - hidden[:, unit, None] * row
        gain = known @ row - costs(kind, off + row, x) + costs(kind, off, x)
        hidden[:, unit] = draw("bernoulli", gain)
        field = off + hidden[:, unit, None] * row


def ascend_bound(
    weights: list[Tensor], biases: list[Tensor], x: Tensor, steps: int, kind: str
) -> None:
    """Mean field for a directed net. Only two-valued children need both of their tilts."""
    logits = [torch.zeros(len(x), len(bias), requires_grad=True) for bias in biases[1:]]
    slopes = [torch.zeros(len(x), len(bias), requires_grad=True) for bias in biases[:-1]]
    optimiser = torch.optim.Adam(logits + slopes, maximize=True)
    for _ in range(steps):
        means = [x, *(layer.sigmoid() for layer in logits)]
        total = sum((softplus(z) - z * z.sigmoid()).sum() for z in logits)
        total = total + (means[-1] @ biases[-1]).sum()
        for level, (weight, parents) in enumerate(zip(weights, logits, strict=True)):
            slope, above = slopes[level].sigmoid(), means[level + 1]
            field = torch.addmm(biases[level], above, weight)
            if kind == "gaussian" and not level:
                noise = above * (1 - above) @ weight.square()
                total = total - ((x - field).square() + noise).sum() / 2
                continue
            tilts = [1 - slope] + [-slope] * bool(level or kind in ("bernoulli", "spin", "mixed"))
            logs = [softplus(parents[:, :, None] + t[:, None] * weight).sum(1) for t in tilts]
            total = total + ((means[level] - slope) * field - torch.stack(logs).logsumexp(0)).sum()
        optimiser.zero_grad()
        total.backward()
        optimiser.step()


def fit_sites(rows: Tensor, updates: int, kind: str) -> None:
    weight, bias = torch.zeros(rows.shape[1], rows.shape[1]), torch.zeros(rows.shape[1])
    chains = rows[:BATCH].clone()
    for places in batches(rows, updates):
        data, model = rows[places], site_sweeps(weight, bias, chains, 1, kind)
        weight += 0.001 / BATCH * (data.T @ data - model.T @ model).fill_diagonal_(0)
        bias += 0.001 * (data.mean(0) - model.mean(0))


def recall(weight: Tensor, spins: Tensor) -> Tensor:
    spins, before = spins.clone(), None
    while before is None or not torch.equal(before, spins):
        before = spins.clone()
        for unit in range(len(weight)):
            spins[:, unit] = torch.where(spins @ weight[unit] >= 0, 1.0, -1.0)
    return spins


def perceptron(sizes: list[int], dropout: float = 0) -> nn.Sequential:
    layers = [(nn.Dropout(dropout), nn.Linear(a, b), nn.Sigmoid()) for a, b in pairwise(sizes)]
    return nn.Sequential(*[part for layer in layers for part in layer][:-1])


def backpropagate(
    net: nn.Module,
    rows: Tensor,
    targets: Tensor,
    updates: int,
    loss: Callable[[Tensor, Tensor], Tensor] = binary_cross_entropy_with_logits,
) -> None:
    optimiser = torch.optim.Adam(net.parameters())
    for places in batches(rows, updates):
        optimiser.zero_grad()
        loss(net(rows[places]), targets[places]).backward()
        optimiser.step()
