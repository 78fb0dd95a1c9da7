"""Every public operation, family, kind of unit and interface, at three sizes, beside its peer.

MATRIX=MODELS:OPERATIONS, two regular expressions, times only some rows.
"""

import os
import re
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from numba.core import event

from benchmarks.cases import machines, nets, outside
from benchmarks.cases.inputs import SIZES, Case, Done, Size
from benchmarks.common import header, megabytes, row, trim

KINDS = ["bernoulli", "spin", "gaussian", "categorical", "multinomial", "mixed"]
GROUPS: dict[str, Callable[[Size], Iterator[Case]]] = {
    **{f"RBM, {kind}": partial(machines.stack, "RBM", kind) for kind in KINDS},
    **{f"DBM, {kind}": partial(machines.stack, "DBM", kind) for kind in KINDS},
    **{f"General, {kind}": partial(machines.general, kind) for kind in KINDS[:2]},
    "Hopfield": machines.hopfield,
    **{f"{f}, {kind}": partial(nets.directed, f, kind) for f in ("SBN", "DBN") for kind in KINDS},
    "DBN, classifier": nets.classifier,
    **{f"Autoencoder, {kind}": partial(nets.autoencoder, kind) for kind in KINDS[::2]},
    "BayesNet": outside.networks,
    "Files": outside.files,
    "scikit-learn RBM": partial(outside.estimators, "RBM", "bernoulli"),
    "scikit-learn RBM, mixed": partial(outside.estimators, "RBM", "mixed"),
    "scikit-learn SBN": partial(outside.estimators, "SBN", "bernoulli"),
    **{f"Command, {family}": partial(outside.commands, family) for family in ("RBM", "SBN")},
}
_ENOUGH = 0.06  # Seconds for which an entrant is repeated in a turn.
clock = time.perf_counter


class Timing(NamedTuple):
    seconds: float  # Of a call.
    ratio: float
    peer: str
    megabytes: float
    met: bool


def _turn(work: Callable[[], object]) -> tuple[float, float]:
    """The least time of a call, and of a step of it."""
    times: list[float] = []
    while sum(times) < _ENOUGH and len(times) < 20:
        with event.install_recorder("numba:compile") as compiled:
            began, done = clock(), work()
            seconds = clock() - began
        times += [] if compiled.buffer else [seconds]  # A larger size may need further kernels.
    return min(times), min(times) / (done if isinstance(done, Done) else 1)


def _measure(case: Case, first: bool) -> Timing:
    for work in [case.ours, *case.peers.values()] if first else ():
        work()  # Imports and kernels.
    trim()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = megabytes("VmRSS")
    (seconds, own), added = _turn(case.ours), megabytes("VmHWM") - before
    peers = {name: _turn(work)[1] for name, work in case.peers.items()}
    # They take turns, so that a slow spell of the machine does not meet one of them alone.
    for _ in range(2 if seconds < 0.2 else 1 if seconds < 1 else 0):
        seconds, own = min((seconds, own), _turn(case.ours))
        peers = {name: min(peers[name], _turn(work)[1]) for name, work in case.peers.items()}
    peer = min(peers, key=peers.__getitem__)
    return Timing(seconds, peers[peer] / own, peer, added, peers[peer] / own >= case.goal)


def _cell(timing: Timing) -> str:
    ratio = f"{timing.ratio:.2f}×" if timing.ratio < 3 else f"{timing.ratio:.1f}×"
    milliseconds = f"{1000 * timing.seconds:,.{int(timing.seconds < 0.01)}f}"
    return f"{milliseconds} ({ratio if timing.met else f'**{ratio}**'})"


def main() -> None:
    warnings.simplefilter("ignore")
    models, _, operations = os.environ.get("MATRIX", "").partition(":")
    header("Model", "Operation", "Against", "Goal", *(f"{s}, ms" for s in SIZES), "Peak MB")
    cells = []
    for group, cases in GROUPS.items():
        found, goals = defaultdict(list), {}
        for number, size in enumerate(SIZES.values() if re.search(models, group) else ()):
            for case in cases(size):
                if re.search(operations, case.operation):
                    found[case.operation].append(_measure(case, number == 0))
                    goals[case.operation] = f"{case.goal:.2g}×"
        for operation, timings in found.items():
            peers = ", ".join(dict.fromkeys(timing.peer for timing in timings))
            peaks = ", ".join(f"{timing.megabytes:.0f}" for timing in timings[1:])
            row(group, operation, peers, goals[operation], *map(_cell, timings), peaks)
            cells += timings
    print(f"\n{sum(cell.met for cell in cells)} of {len(cells)} meet their goal; misses are bold.")
