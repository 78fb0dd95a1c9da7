"""Whole runs of tempered single-site Gibbs sweeps, on any graph of bits.

A unit is on with probability sigmoid(base + β × drive) if it is on whenever its drive passes

    threshold = (logistic noise − base) / β.

Thresholds do not depend on the state, so they are made 64 at a time, and only the units that flip
cost scalar work. At β = ∞ they are zero, and a sweep is a Hopfield net's.
"""

from typing import Any, NamedTuple

import numpy as np

from pgmzoo.kernels.bits import words_for
from pgmzoo.kernels.compiler import Array, aligned, as_int, inlined, inner
from pgmzoo.kernels.lanes import WIDTH, load, lowest_bit, positive_bits, store
from pgmzoo.kernels.logistic import logistic_noise
from pgmzoo.kernels.philox import fill_random
from pgmzoo.kernels.sweeps import Run
from pgmzoo.kernels.threads import parallel, spread, threads_for

REFRESH = 128  # Sweeps after which drives are summed anew, which bounds their rounding drift.
_SIGNS = np.array([1, -1], np.float32)


class Wiring(NamedTuple):
    """Each unit's edges: a row of `matrix` if that has any, and otherwise a stretch of lists."""

    matrix: Array
    starts: Array
    neighbours: Array
    weights: Array
    crowded: Array  # (words,): the units that may have a later neighbour in their own word


class Sites(NamedTuple):
    """The units in every chain, padded to whole words."""

    base: Array  # (rows, units): the field at β = 0; chain n has row n modulo their number
    tilt: Array  # (rows, units): the bias less `base`
    drive: Array  # (chains, units): `tilt`, plus the weights of active neighbours
    bits: Array  # (chains, words)
    scores: Array  # (chains,): the derivative of log f_β by β


def matrix_wiring(matrix: Array) -> Wiring:
    """From symmetric weights with a zero diagonal, `padded` with zeros."""
    words, none = words_for(len(matrix)), np.zeros(0, np.uint32)
    return Wiring(matrix, none, none, np.zeros(0, np.float32), np.full(words, -1))


def list_wiring(weights: Array, starts: Array, neighbours: Array, crowded: Array) -> Wiring:
    lists = starts.astype(np.uint32, copy=False), neighbours.astype(np.uint32, copy=False)
    return Wiring(np.zeros((0, 0), np.float32), *lists, weights, crowded)


def make_sites(bias: Array, base: Array, bits: Array) -> Sites:
    """`bits` is the packed state, and is changed."""
    bias, base = np.broadcast_arrays(np.atleast_2d(bias), base)
    drive = aligned(len(bits), bits.shape[1] * WIDTH)
    return Sites(padded(base, -100), padded(bias - base, 0), drive, bits, np.zeros(len(bits)))


def padded(rows: Array, filling: float) -> Array:
    """To whole words."""
    wider = aligned(len(rows), words_for(rows.shape[1]) * WIDTH)
    wider[:, : rows.shape[1]], wider[:, rows.shape[1] :] = rows, filling
    return wider


@inlined
def _spread(wiring: Wiring, drive: Array, unit: int, sign: float) -> None:
    """Add a unit's weights to its neighbours' drives, or take them away."""
    if len(wiring.matrix):
        for other in range(0, len(drive), WIDTH):
            row = load(wiring.matrix, unit * len(drive) + other)
            store(drive, other, load(drive, other) + sign * row)
    else:
        for edge in range(wiring.starts[np.uint64(unit)], wiring.starts[np.uint64(unit + 1)]):
            drive[wiring.neighbours[np.uint64(edge)]] += sign * wiring.weights[np.uint64(edge)]


@inner
def _sum_anew(wiring: Wiring, tilt: Array, drive: Array, bits: Array) -> float:
    """Find the drives and the score, by turning the active units on one at a time."""
    for unit in range(0, len(drive), WIDTH):
        store(drive, unit, load(tilt, unit))
    score = 0.0
    for word in range(len(bits)):
        active = bits[word]
        while active:
            unit = word * WIDTH + lowest_bit(active)
            active &= active - 1
            score += drive[unit]
            _spread(wiring, drive, unit, _SIGNS[0])
    return score


@inlined
def _restless(drive: Array, word: int, thresholds: Any, state: int) -> int:
    """The units of a word that would flip. One that is exactly at its threshold stays."""
    lead = load(drive, word * WIDTH) - thresholds
    return (positive_bits(lead) & ~state) | (positive_bits(lead * -1) & state)


@inner
def _sweep(
    wiring: Wiring, base: Array, drive: Array, bits: Array, noise: Array, beta: float
) -> float:
    """Visit every unit in turn, and return the change of the score."""
    change, warmth = 0.0, 1 / beta
    for word in range(len(bits)):
        first, state, crowded = word * WIDTH, bits[word], wiring.crowded[word]
        thresholds = (logistic_noise(noise, first, len(drive) + first) - load(base, first)) * warmth
        waiting = _restless(drive, word, thresholds, state)
        while waiting:
            bit = lowest_bit(waiting)
            waiting &= waiting - 1
            sign = _SIGNS[(state >> bit) & 1]
            state ^= 1 << bit
            change += sign * drive[np.uint64(first + bit)]
            _spread(wiring, drive, first + bit, sign)
            if (crowded >> bit) & 1:
                waiting = _restless(drive, word, thresholds, state) & (-2 << bit)
        bits[word] = state
    return change


@inner
def _run_chains(chains: range, wiring: Wiring, sites: Sites, run: Run) -> None:
    pairs = np.zeros((2, sites.base.shape[1] // 4), np.uint64)
    noise = pairs.view(np.uint16)
    for chain in chains:
        base, tilt = sites.base[chain % len(sites.base)], sites.tilt[chain % len(sites.tilt)]
        drive, bits, column = sites.drive[chain], sites.bits[chain], chain % run.betas.shape[1]
        score, log_weight = sites.scores[chain], 0.0
        for step in range(len(run.betas) - 1):
            time, old, new = run.clock + step, run.betas[step, column], run.betas[step + 1, column]
            if time % REFRESH == 0:
                score = _sum_anew(wiring, tilt, drive, bits)
            log_weight += (np.float64(new) - old) * score
            if run.move:
                fill_random(pairs, run.key, as_int(0), chain, time)
                change = _sweep(wiring, base, drive, bits, noise, new)
                score += change
                if new == np.inf and change == 0:
                    break
        sites.scores[chain] = score
        if len(run.log_weights):
            run.log_weights[chain] += log_weight


@parallel
def _run_all(wiring: Wiring, sites: Sites, run: Run, threads: int) -> None:
    spread(_run_chains, range(len(sites.bits)), threads, (wiring, sites, run))


def run_sites(wiring: Wiring, sites: Sites, run: Run) -> None:
    """At each step weigh the change of β, then sweep at the new one. At β = ∞, until at rest."""
    _run_all(wiring, sites, run, threads_for(2**12 * sites.bits.size * len(run.betas)))
