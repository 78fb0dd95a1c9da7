"""The steps of `inference.lengths.LengthChains`: flips of hidden units, the words summed out."""

from typing import Any, NamedTuple

import numpy as np

from pgmzoo.kernels.bits import pack_bits, words_for
from pgmzoo.kernels.compiler import Array, aligned, inlined, inner, serial
from pgmzoo.kernels.lanes import (
    WIDTH,
    from_bits,
    lane_max,
    lane_sum,
    larger,
    load,
    load_some,
    store,
    store_some,
)
from pgmzoo.kernels.logistic import exponential, logarithm, odds_against
from pgmzoo.kernels.row_sums import add_product, add_rows, cut_tiles
from pgmzoo.kernels.threads import parallel, spread, threads_for

_NEVER = -1e30
_GROUP = 64  # Chains at a time.


class Words(NamedTuple):
    bias: Array
    down: Array  # The tiles of the weights to the words.
    factors: Array  # The tiles of exp(weight), and after them those of exp(−weight).


class Chains(NamedTuple):
    """A row for each chain. A step changes the first four."""

    bits: Array
    states: Array
    per_word: Array
    gains: Array
    lengths: Array
    above: Array  # The hidden units' fields without the words.
    noise: Array  # Two uniforms, or none if the chains are only to be looked at.


def make_words(weight: Array, bias: Array) -> Words:
    factors = aligned(2 * words_for(weight.shape[1]), len(weight), WIDTH)
    cut_tiles(weight, factors[: len(factors) // 2])
    _exponentiate(factors)
    return Words(bias, cut_tiles(weight.T), factors)


@serial
def _exponentiate(factors: Array) -> None:
    for place in range(0, factors.size // 2, WIDTH):
        factor = exponential(0 - larger(0 - load(factors, place), -80))  # More would overflow.
        store(factors, place, factor)
        store(factors, factors.size // 2 + place, 1 / factor)


@inlined
def _to_shares(row: Array, size: int) -> float:
    """Replace the logarithms in whole words by their softmax, and return their log-sum-exp."""
    peaks = load(row, 0)
    for unit in range(WIDTH, size, WIDTH):
        peaks = larger(peaks, load(row, unit))
    peak, sums = lane_max(peaks), from_bits(0)
    for unit in range(0, size, WIDTH):
        store(row, unit, exponential(load(row, unit) - peak))
        sums = sums + load(row, unit)
    for unit in range(0, size, WIDTH):
        store(row, unit, load(row, unit) * (1 / lane_sum(sums)))
    return peak + np.log(np.float64(lane_sum(sums)))


@inner
def _look(words: Words, bits: Array, per_word: Array, gains: Array) -> None:
    count, size, tiles = len(bits), len(words.bias), len(words.factors)
    shares = np.empty((count, len(words.down) * WIDTH + 16), np.float32)
    means = np.zeros((count, tiles * WIDTH + 16), np.float32)
    for n in range(count):
        for unit in range(0, size, WIDTH):
            store(shares[n], unit, load_some(words.bias, unit, size - unit, _NEVER))
    add_rows(range(len(words.down)), shares, words.down, bits, bits)
    for n in range(count):
        per_word[n] = _to_shares(shares[n], size)
    add_product(means, range(count), words.factors, range(tiles), shares, range(size))
    for n in range(count):
        for word in range(tiles // 2):
            unit, on = word * WIDTH, from_bits(bits[n, word])
            mean = (1 - on) * load(means[n], unit) + on * load(means[n], tiles // 2 * WIDTH + unit)
            store_some(gains[n], unit, gains.shape[1] - unit, logarithm(mean))


@inner
def _weigh_flips(chains: Chains, chain: int, gains: Array, rates: Array) -> float:
    """Fill `rates` with each flip's share, and return the logarithm of their total rate."""
    for unit in range(0, len(gains), WIDTH):
        left, sign = len(gains) - unit, 1 - 2 * from_bits(chains.bits[chain, unit // WIDTH])
        above: Any = load_some(chains.above[chain % len(chains.above)], unit, left, _NEVER)
        length = chains.lengths[chain % len(chains.lengths)]
        field = length * load_some(gains, unit, left, 0) + sign * above
        store(rates, unit, 0 - larger(0 - field, 0) - logarithm(1 + odds_against(field)))
    return _to_shares(rates, len(gains))


@inner
def _step(every: range, words: Words, chains: Chains) -> None:
    units, bits = chains.gains.shape[1], chains.bits
    rates, gains = np.empty(units + WIDTH, np.float32), np.empty((_GROUP, units), np.float32)
    per_word, there = np.empty(_GROUP, np.float32), np.empty(_GROUP)
    chosen = np.empty(_GROUP, np.int64)
    for first in range(every.start, every.stop, _GROUP):
        group = range(first, min(first + _GROUP, every.stop))
        for n, chain in enumerate(group if len(chains.noise) else range(0)):
            there[n] = _weigh_flips(chains, chain, chains.gains[chain], rates)
            unit, left = 0, chains.noise[chain, 0]
            for flip in range(units):  # Rounding must not leave the choice to an unlikely one.
                unit = flip if left >= 0 and rates[flip] > 1e-30 else unit
                left -= rates[flip]
            chosen[n] = unit
            bits[chain, unit // WIDTH] ^= 1 << (unit % WIDTH)
        _look(words, bits[group.start : group.stop], per_word, gains)
        for n, chain in enumerate(group):
            if len(chains.noise):
                back = _weigh_flips(chains, chain, gains[n], rates)
                if not np.log(chains.noise[chain, 1]) < there[n] - back:
                    continue
                chains.states[chain, chosen[n]] = 1 - chains.states[chain, chosen[n]]
            chains.per_word[chain] = per_word[n]
            for unit in range(units):
                chains.gains[chain, unit] = gains[n, unit]


@parallel
def _step_all(words: Words, chains: Chains, threads: int) -> None:
    spread(_step, range(len(chains.bits)), threads, (words, chains))


def step(words: Words, states: Array, *rest: Array) -> None:
    """With the fields of `Chains` after the first, in float32 but for the noise."""
    chains = Chains(pack_bits(states), states, *rest)
    _step_all(words, chains, threads_for(len(states) * words.factors.size))
