"""Perplexity of word sequences on 20 Newsgroups: Replicated Softmax against LDA, both by AIS."""

from functools import partial
from typing import Any

import numba
import numpy as np
from scipy.special import logsumexp
from sklearn.decomposition import LatentDirichletAllocation

import pgmzoo as pz
from benchmarks.common import header, newsgroups, row, timed

TOPICS, CHAINS, RUNGS = 50, 4, 1000


@numba.njit(fastmath=True)
def anneal(shares: Any, prior: float, seed: int) -> float:
    """One AIS log-weight for p(words), where `shares` is p(word | topic), shape (words, topics)."""
    np.random.seed(seed)  # noqa: NPY002
    tempered, factors = np.ones_like(shares), shares ** (1 / RUNGS)
    counts, topics, total = np.full(TOPICS, prior), np.full(len(shares), -1), 0.0
    for rung in range(RUNGS):  # The first pass draws from the prior, one word after another.
        for word in range(len(shares)):
            if rung:
                counts[topics[word]] -= 1
            mass = 0.0
            for topic in range(TOPICS):
                mass += counts[topic] * tempered[word, topic]
            point, topic = mass * np.random.random(), -1  # noqa: NPY002
            while point >= 0 and topic < TOPICS - 1:
                topic += 1
                point -= counts[topic] * tempered[word, topic]
            counts[topic] += 1
            topics[word] = topic
            total += np.log(shares[word, topic]) / RUNGS
        tempered *= factors
    return total


def lda_perplexity(lda: Any, documents: Any) -> float:
    table, total = (lda.components_ / lda.components_.sum(1, keepdims=True)).T, 0.0
    for number, counts in enumerate(documents):
        shares = table[np.repeat(counts.indices, counts.data.astype(int))]
        seeds = range(number * CHAINS, (number + 1) * CHAINS)
        total += logsumexp([anneal(shares, lda.doc_topic_prior_, s) for s in seeds], b=1 / CHAINS)
    return float(np.exp(-total / documents.sum()))


def main() -> None:
    train, _, test, _ = newsgroups()
    for counts in train, test:
        counts.data = np.log1p(counts.data).round()
    test = test[::8]
    header("Model", "Seconds to fit", "Perplexity")
    for name, hidden, epochs in [("unigram", 0, 0.1), ("Replicated Softmax-50", TOPICS, None)]:
        rbm = pz.RBM(2000, hidden, "multinomial")
        _, seconds = timed(partial(rbm.fit, train, epochs=epochs, seed=0))
        found = rbm.perplexity(test, seed=0)
        row(name, f"{seconds:.0f}", "{:.0f} [{:.0f}, {:.0f}]".format(found.value, *found.interval))
    for prior in 1 / TOPICS, 0.1:
        lda = LatentDirichletAllocation(TOPICS, doc_topic_prior=prior, max_iter=50, random_state=0)
        _, seconds = timed(partial(lda.fit, train))
        row(f"LDA-50, α = {prior}", f"{seconds:.0f}", f"{lda_perplexity(lda, test):.0f}")
