"""Draws of Gaussian and of softmax units from their fields, each in one pass."""

import numpy as np

from pgmzoo.kernels.bits import words_for
from pgmzoo.kernels.compiler import Array, as_int, inner
from pgmzoo.kernels.lanes import WIDTH, load, magnitude, square_root, store
from pgmzoo.kernels.logistic import logarithm
from pgmzoo.kernels.one_hot import find_odds
from pgmzoo.kernels.philox import fill_random
from pgmzoo.kernels.threads import parallel, spread, threads_for


@inner
def add_noise(row: Array, key: int, stream: int, time: int) -> None:
    """Box and Muller's √(−2 log u) times sin 2t and cos 2t, with 32 bits for each of u and t."""
    half = (len(row) // WIDTH + 1) // 2 * WIDTH
    pairs = np.empty((2, half // 2), np.uint64)
    noise = pairs.view(np.uint16)
    fill_random(pairs, key, as_int(0), stream, time)
    for unit in range(0, half, WIDTH):
        u = (load(noise, unit) + (load(noise, half + unit) + 0.5) * 2.0**-16) * 2.0**-16
        turn = load(noise, 2 * half + unit) + (load(noise, 3 * half + unit) + 0.5) * 2.0**-16
        t = (turn * 2.0**-16 - 0.5) * np.pi
        s, radius = t * t, square_root(2 * magnitude(logarithm(u)))
        sine = cosine = s * 0 + 1
        for n in range(12, 0, -2):  # Their series, from the inside out.
            sine = 1 - s * (1 / (n * (n + 1))) * sine
            cosine = 1 - s * (1 / (n * (n - 1))) * cosine
        sine = t * sine
        store(row, unit, load(row, unit) + radius * 2 * sine * cosine)
        if half + unit < len(row):
            store(row, half + unit, load(row, half + unit) + radius * (1 - 2 * sine * sine))


@inner
def _add_noises(rows: range, fields: Array, key: int) -> None:
    for row in rows:
        add_noise(fields[row], key, row, as_int(0))


@parallel
def _draw_normal(fields: Array, key: int, threads: int) -> None:
    spread(_add_noises, range(len(fields)), threads, (fields, key))


@inner
def count_draws(row: Array, groups: Array, total: int, key: int, stream: int, time: int) -> None:
    """Replace a row of fields by the counts of `total` draws in each group."""
    odds, edges = np.empty(len(row), np.float32), np.empty(len(row))
    find_odds(groups, row, row, 0.0, odds)
    pairs = np.empty((2, (total * len(groups) + 1) // 2), np.uint64)
    fill_random(pairs, key, as_int(0), stream, time)
    noise = pairs.ravel()
    for group in range(len(groups)):
        first, levels, mass = groups[group, 0], groups[group, 1] - groups[group, 0], 0.0
        for level in range(levels):
            mass += odds[np.uint64(first + level)]
            edges[level], row[np.uint64(first + level)] = mass, 0
        for draw in range(group * total, (group + 1) * total):
            point, low, span = (noise[draw] >> np.uint64(11)) * 2.0**-53 * mass, 0, levels
            while span > 1:
                low += span // 2 * (edges[np.uint64(low + span // 2 - 1)] <= point)
                span -= span // 2
            row[first + low] += 1


@inner
def _count_rows(rows: range, fields: Array, groups: Array, totals: Array, key: int) -> None:
    for row in rows:
        count_draws(fields[row], groups, totals[row], key, row, as_int(0))


@parallel
def _draw_counts(fields: Array, groups: Array, totals: Array, key: int, threads: int) -> None:
    spread(_count_rows, range(len(fields)), threads, (fields, groups, totals, key))


def draw_normal(fields: Array, key: int) -> Array:
    """Normal values of variance 1 around `fields`, shape (rows, units)."""
    padded = _padded(fields)
    _draw_normal(padded, key, threads_for(16 * padded.size))
    return padded[:, : fields.shape[1]]


def draw_counts(fields: Array, groups: list[tuple[int, int]], totals: Array, key: int) -> Array:
    """How often each unit comes up in its row's `totals` draws from its group's softmax."""
    padded = _padded(fields)
    threads = threads_for(16 * padded.size)
    _draw_counts(padded, np.array(groups, np.int64), np.array(totals, np.int64), key, threads)
    return padded[:, : fields.shape[1]]


def _padded(fields: Array) -> Array:
    padded = np.zeros((len(fields), words_for(fields.shape[1]) * WIDTH), np.float32)
    padded[:, : fields.shape[1]] = fields
    return padded
