"""Brute force for any visible units: given h1, a model is a product of textbook distributions."""

import itertools

import numpy as np
import pandas as pd
import torch
from oracle import all_states
from scipy import stats
from scipy.special import expit, logsumexp, softmax

import pgmzoo as pz

FAMILIES = ["rbm", "dbm", "sbn", "dbn"]
KINDS = ["bernoulli", "spin", "gaussian", "categorical", "auto", "multinomial"]


def table(kind, rows=60, seed=0):
    rng = np.random.default_rng(seed)
    side = rng.random(rows) < 0.5
    bits = (side[:, None] ^ (rng.random((rows, 3)) < 0.15)).astype(float)
    reals = [40, 0, -1] + (side[:, None] + 0.3 * rng.normal(size=(rows, 3))) * [10, 0.1, 1]
    words = np.where(side, "ant", rng.choice(["bee", "cat"], rows))
    shares = np.where(side[:, None], [0.7, 0.2, 0.1], [0.1, 0.3, 0.6])
    columns = {
        "bernoulli": bits.T,
        "spin": 2 * bits.T - 1,
        "gaussian": reals.T,
        "categorical": [words, 3 + 2 * bits[:, 0], rng.integers(4, size=rows)],
        "auto": [words, reals[:, 0], bits[:, 0]],
        "multinomial": rng.multinomial(rng.integers(0, 9, rows), shares).T,
    }
    return pd.DataFrame(dict(zip("abc", columns[kind], strict=True)))


def with_gaps(frame, share=0.3, seed=0):
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < share)


def new_model(family, kind):
    if family == "rbm":
        return pz.RBM(3, 3, kind)
    return getattr(pz, family.upper())([3, 3, 2], kind)


def random_model(family, kind, seed=0):
    model = new_model(family, kind).fit(table(kind), epochs=1, seed=0)
    generator = torch.Generator().manual_seed(seed)
    for name, parameter in model.named_parameters():
        scale = 0.2 if name.startswith(("scales", "recognition")) else 0.6
        parameter.data = scale * torch.randn(parameter.shape, generator=generator)
    return model


class Mixture:
    """The model as one component for each state of h1."""

    def __init__(self, model):
        p = {
            name: value.detach().double().cpu().numpy() for name, value in model.named_parameters()
        }
        self.columns, self.family = model.columns, model.family
        self.h1, h2 = all_states(model.layers["h1"]), all_states(model.layers.get("h2", 0))
        self.kinds = np.broadcast_to(model.visible, model.n_visible).tolist()
        self.deviations = model.scale.numpy()
        if model.family == "rbm":
            weight, bias = p["weight"].T, p["visible_bias"]
            self.own, self.above = self.h1 @ p["hidden_bias"], 0
        elif model.family == "dbm":
            weight, bias, self.own = p["weights.0"].T, p["biases.0"], self.h1 @ p["biases.1"]
            self.above = logsumexp(self.h1 @ p["weights.1"] @ h2.T + h2 @ p["biases.2"], 1)
        elif model.family == "dbn":
            weight, bias, self.own = p["weights.0"], p["biases.0"], 0
            joint = self.h1 @ p["top.weight"] @ h2.T + h2 @ p["top.hidden_bias"]
            self.above = logsumexp(joint, 1) + self.h1 @ p["top.visible_bias"]
        else:
            weight, bias, self.own = p["weights.0"], p["biases.0"], 0
            top = stats.bernoulli.pmf(h2, expit(p["biases.2"])).prod(1)
            below = stats.bernoulli.pmf(
                self.h1[:, None], expit(h2 @ p["weights.1"] + p["biases.1"])
            )
            self.above = np.log(below.prod(2) @ top)
        self.fields = pd.DataFrame(self.h1 @ weight + bias, columns=model.columns.unit_names)

    def component(self, label):
        """For each state: a column's values and their probabilities, or its mean and deviation."""
        place, fields = list(self.columns.labels).index(label), self.fields
        kind, number = self.kinds[place], self.kinds[:place].count(self.kinds[place])
        if kind == "gaussian":
            field, deviation = fields[label].to_numpy(), self.deviations[number]
            return self.columns.shifts[number] + deviation * field, deviation, field**2 / 2
        if kind == "categorical":
            values = list(self.columns.levels[number])
            logits = fields[[f"{label}={value}" for value in values]].to_numpy()
        else:
            values = [-1, 1] if kind == "spin" else [0, 1]
            logits = np.outer(fields[label], values)
        return values, softmax(logits, 1), logsumexp(logits, 1)

    def prior(self, total=0):
        if self.family in ("sbn", "dbn"):
            return softmax(self.above)
        if self.kinds[0] == "multinomial":
            return softmax(self.above + total * (self.own + logsumexp(self.fields, 1)))
        return softmax(
            self.above + self.own + sum(self.component(c)[2] for c in self.columns.labels)
        )

    def joint(self, row):
        """p(the row's known entries, h1) for each state."""
        if self.kinds[0] == "multinomial":
            shares, counts = softmax(self.fields, 1), row.to_numpy(int)
            given = [
                stats.multinomial.pmf(counts, counts.sum(), p) if counts.any() else 1
                for p in shares
            ]
            return self.prior(counts.sum()) * given
        joint = self.prior()
        for label, value in row.dropna().items():
            first, second, _ = self.component(label)
            listed = isinstance(first, list)
            joint = joint * (
                second[:, first.index(value)] if listed else stats.norm.pdf(value, first, second)
            )
        return joint

    def log_likelihoods(self, frame):
        return np.log([self.joint(row).sum() for _, row in frame.iterrows()])

    def posterior(self, row):
        return self.joint(row) / self.joint(row).sum()

    def expectation(self, row, label):
        """The mean, or the likeliest category."""
        (first, second, _), shares = self.component(label), self.posterior(row)
        if not isinstance(first, list):
            return shares @ first
        categorical = self.kinds[list(self.columns.labels).index(label)] == "categorical"
        return first[(shares @ second).argmax()] if categorical else shares @ second @ first

    def assert_drew(self, drawn, given=None, sigmas=4):
        """Pearson's test of the joint cells, with each real column cut at three quantiles."""
        given = pd.Series(dtype=object) if given is None else given.dropna()
        cells, tables = [], []
        for label in drawn.columns.difference(given.index):
            first, second, _ = self.component(label)
            if isinstance(first, list):
                cells.append([first.index(value) for value in drawn[label]])
                tables.append(second)
            else:
                edges = np.quantile(first, [0.25, 0.5, 0.75])
                cells.append(np.searchsorted(edges, drawn[label]))
                tables.append(
                    np.diff(stats.norm.cdf([-np.inf, *edges, np.inf], first[:, None], second))
                )
        shape = [part.shape[1] for part in tables]
        expected = [
            self.posterior(given)
            @ np.prod([part[:, n] for part, n in zip(tables, cell, strict=True)], 0)
            for cell in itertools.product(*map(range, shape))
        ]
        assert_counts(np.ravel_multi_index(cells, shape), np.array(expected), sigmas)


def assert_counts(codes, probabilities, sigmas=4):
    seen, expected = np.bincount(codes, minlength=len(probabilities)), probabilities * len(codes)
    statistic = ((seen - expected) ** 2 / np.maximum(expected, 5)).sum()
    assert stats.norm.isf(stats.chi2.sf(statistic, len(seen) - 1)) < sigmas
