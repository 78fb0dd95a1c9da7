"""Whole runs of tempered Gibbs sweeps over two sides of units."""

from typing import NamedTuple

import numpy as np

from pgmzoo.kernels.compiler import Array, as_bool, inner
from pgmzoo.kernels.extras import Extras, add_reals, draw_extras, weigh_extras
from pgmzoo.kernels.sides import Side, catch_up, draw, weigh
from pgmzoo.kernels.threads import parallel, share, spread, threads_for

_REFRESH = 64  # Sweeps after which drives are summed anew, which bounds their rounding drift.
_GROUP = 128  # Chains that share one pass over the weights.
_SHARED_WEIGHTS = 200_000  # From this size on, threads that have no chain of their own help out.

# Of the two sides. For None, Numba leaves out the code for them.
BothExtras = tuple[Extras, Extras] | None


class Run(NamedTuple):
    """What to do. `betas` has a row per step and one more, and a column per chain or just one."""

    betas: Array
    log_weights: Array  # Gains each step's log ratio; empty if that is not wanted.
    move: bool
    key: int
    clock: int  # Sweeps made so far.
    trail: Array = np.zeros((0, 0, 0), np.int64)  # Gains each step's bits, of both sides in a row.


@inner
def run_chains(
    every: range, summed: Side, kept: Side, extras: BothExtras, run: Run, helpers: int | None
) -> None:
    summed_anew = kept_anew = False  # Real values all change, so their drives cannot be kept.
    if extras is not None:
        kept_anew, summed_anew = extras[0].last > extras[0].first, extras[1].last > extras[1].first
    groups = -(-len(every) // _GROUP)
    for group in range(groups):
        chains = share(every, group, groups)
        for step in range(len(run.betas) - 1):
            time, old, new = run.clock + step, run.betas[step], run.betas[step + 1]
            refresh = time % _REFRESH == _REFRESH - 1
            catch_up(summed, kept, chains, as_bool(refresh or summed_anew), helpers)
            if extras is not None:
                add_reals(summed, extras[1], chains)
            if len(run.log_weights):
                weigh(summed, kept, chains, old, new, run.log_weights)
                if extras is not None:
                    weigh_extras(summed, kept, extras, chains, old, new, run.log_weights)
            if not run.move:
                continue
            if summed.has_bits:
                draw(summed.base, summed.drive, summed.bits, chains, new, run.key, 2 * time)
            if extras is not None:
                draw_extras(summed, extras[0], chains, new, run.key, 2 * time)
            catch_up(kept, summed, chains, as_bool(refresh or kept_anew), helpers)
            if extras is not None:
                add_reals(kept, extras[0], chains)
            if kept.has_bits:
                draw(kept.base, kept.drive, kept.bits, chains, new, run.key, 2 * time + 1)
            if extras is not None:
                draw_extras(kept, extras[1], chains, new, run.key, 2 * time + 1)
            if len(run.trail):
                words = summed.bits.shape[1]
                for chain in chains:
                    for word in range(words):
                        run.trail[step, chain, word] = summed.bits[chain, word]
                    for word in range(kept.bits.shape[1]):
                        run.trail[step, chain, words + word] = kept.bits[chain, word]


@parallel
def _run_apart(summed: Side, kept: Side, extras: BothExtras, run: Run, threads: int) -> None:
    spread(run_chains, range(len(kept.bits)), threads, (summed, kept, extras, run, None))


@parallel
def _run_together(summed: Side, kept: Side, extras: BothExtras, run: Run, threads: int) -> None:
    run_chains(range(len(kept.bits)), summed, kept, extras, run, threads)


def run_sweeps(summed: Side, kept: Side, extras: BothExtras, run: Run) -> None:
    """At each step weigh the change of β, then draw `summed` and `kept` at the new one."""
    threads = threads_for(len(kept.bits) * kept.tiles.size * len(run.betas))
    if len(kept.bits) < threads and kept.tiles.size >= _SHARED_WEIGHTS:
        _run_together(summed, kept, extras, run, threads)
    else:
        _run_apart(summed, kept, extras, run, threads)
