"""`pgmzoo demo`: a tour of four families on scikit-learn's digits, which need no download."""

import time
from argparse import Namespace
from itertools import count
from pathlib import Path
from typing import Any

from torch import Tensor

import pgmzoo as pz
from pgmzoo.cli.inputs import on_device
from pgmzoo.cli.reports import check_output, leads, report
from pgmzoo.cli.scoring import comparison_text
from pgmzoo.core.files import replacing

_EPOCHS = {"RBM": 400, "SBN": 150, "DBN": 150, "DBM": 200}
_SHOWN = 36


def run(options: Namespace) -> None:
    out, seed = _picture(options), options.seed or 0
    train, valid, test = digits = pz.datasets.digits()

    def say(text: str) -> None:
        if not options.json:
            print(text, flush=True)

    models = {name: on_device(model, options.device) for name, model in _models().items()}
    say(f"Fitting four models to {len(train):,} digits of 8 × 8 pixels ({digits.credit}).")
    say("A first run also compiles the kernels.\n")
    for name, model in models.items():
        began = time.monotonic()
        model.fit(train, valid=valid, epochs=options.epochs or _EPOCHS[name], seed=seed)
        say(f"  {name} {'-'.join(map(str, model.sizes)):10}{time.monotonic() - began:5.1f} s")
    pixels = pz.RBM(64, 0).fit(train, method="exact", valid=False, epochs=1, progress=False)

    say(f"\nLog-likelihood of {len(test)} unseen digits, in nats per digit")
    table = pz.compare(models | {"independent pixels": pixels}, test, seed=seed)
    drawn = {name: model.sample(_SHOWN, seed=seed) for name, model in models.items()}
    if leads():
        _draw({"Training digits": train[:_SHOWN]} | drawn, out)
    facts = {"comparison": table.reset_index().to_dict("records"), "out": out}
    report(options, facts, f"{comparison_text(table)}\n\nTheir samples: {out}")


def _models() -> dict[str, Any]:
    """Of such sizes that the table shows exact values, estimates and bounds."""
    return {
        "RBM": pz.RBM(64, 20),
        "SBN": pz.SBN([64, 24]),
        "DBN": pz.DBN([64, 32, 16]),
        "DBM": pz.DBM([64, 20, 16]),
    }


def _picture(options: Namespace) -> str:
    names = (f"pgmzoo-demo{f'-{n}' if n > 1 else ''}.png" for n in count(1))
    out = options.out or next(name for name in names if not Path(name).exists())
    if Path(out).suffix.lower() != ".png":
        raise ValueError(f"the picture is a PNG file, so {out} must end in .png")
    check_output(out, options.force)
    return out


def _draw(panels: dict[str, Tensor], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(2.6 * len(panels), 2.9), layout="constrained")
    for ax, (title, rows) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        pz.plots.samples(rows, ax=ax).set_title(title)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=130)
