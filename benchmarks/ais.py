"""Microseconds per AIS rung of 100 chains on the published RBM."""

from rbms.partition_function.ais import compute_partition_function_ais

from benchmarks.common import header, published_rbm, race, row
from benchmarks.peers import in_rbms

CHAINS, OUR_STEPS, THEIR_STEPS = 100, 4000, 400


def main() -> None:
    rbm = published_rbm()

    def ours() -> int:
        return rbm.log_partition("ais", chains=CHAINS, steps=OUR_STEPS, seed=0).details["sweeps"]

    rungs = ours() / CHAINS  # Both directions, the trial runs and the scouts.
    theirs = in_rbms(rbm)
    times = race(
        {"ours": ours, "rbms": lambda: compute_partition_function_ais(CHAINS, THEIR_STEPS, theirs)}
    )
    peer = times["rbms"] / THEIR_STEPS
    header("Counting", "pgmzoo", "rbms", "Ratio")
    for name, count in [
        ("every sweep made", rungs),
        ("only the forward rungs asked for", OUR_STEPS),
    ]:
        own = times["ours"] / count
        row(name, f"{1e6 * own:,.0f}", f"{1e6 * peer:,.0f}", f"{peer / own:.1f}×")
