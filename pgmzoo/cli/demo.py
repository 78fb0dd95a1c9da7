"""`pgmzoo demo`: the main job on scikit-learn's digits, which need no download."""

import time
from argparse import Namespace
from itertools import count
from pathlib import Path

from torch import Tensor

from pgmzoo.cli.commands import check_output
from pgmzoo.core.files import replacing
from pgmzoo.core.randomness import make_generator, permutation
from pgmzoo.core.rows import as_tensor
from pgmzoo.models.rbm import RBM

_HIDDEN = 25  # Few enough to enumerate, so that AIS can be seen to be right.
_TEST_ROWS = 300


def run(options: Namespace) -> None:
    from sklearn.datasets import load_digits

    names = (f"pgmzoo-demo{f'-{n}' if n > 1 else ''}.png" for n in count(1))
    out = options.out or next(name for name in names if not Path(name).exists())
    if Path(out).suffix.lower() != ".png":
        raise ValueError(f"the picture is a PNG file, so {out} must end in .png")
    check_output(out, options.force)
    seed = options.seed or 0
    digits = as_tensor(load_digits().data >= 8, "digits")
    digits = digits[permutation(len(digits), make_generator(0))]
    test, train = digits[:_TEST_ROWS], digits[_TEST_ROWS:]

    print(f"Fitting an RBM with {_HIDDEN} hidden units to {len(train):,} digits of 8 × 8 pixels")
    print("(Alpaydin and Kaynak 1998). A first run also compiles the kernels.", flush=True)
    began = time.monotonic()
    rbm = RBM(64, _HIDDEN).fit(train, seed=seed)
    record = rbm.history.fits[-1]
    print(
        f"{record['updates']:,} updates in {time.monotonic() - began:.1f} s: {record['stopped']}."
    )

    print(f"\nLog-likelihood of {len(test)} unseen digits, in nats per digit")
    print(f"{'':21}{'value':>8}   95% interval", flush=True)
    baseline = RBM(64, 0).fit(train, method="exact", valid=False, epochs=1, progress=False)
    for name, model, method in [
        ("RBM, exact", rbm, "exact"),
        ("RBM, AIS", rbm, "ais"),
        ("independent pixels", baseline, "exact"),
    ]:
        estimate = model.log_likelihood(test, method, seed=seed)
        interval = "   [{:.3f}, {:.3f}]".format(*estimate.interval) if method == "ais" else ""
        print(f"  {name:19}{estimate.value:8.3f}{interval}", flush=True)

    _draw(rbm, train, seed, out)
    print(f"\nSamples and filters: {out}")


def _draw(rbm: RBM, train: Tensor, seed: int, path: str) -> None:
    from matplotlib.figure import Figure

    from pgmzoo import plots

    figure = Figure(figsize=(10.5, 3.9), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    plots.samples(train[:49], ax=left).set_title("Training digits")
    plots.samples(rbm.sample(49, seed=seed), ax=middle).set_title("Samples from the RBM")
    plots.filters(rbm, ax=right).set_title("Filters (red +, blue −)")
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=130)
