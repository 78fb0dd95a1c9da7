"""Seconds for one epoch of CD-1 on each layer of a DBN. Ours includes its likelihood checks."""

import contextlib
import io
import logging

import torch
from learnergy.models.deep import DBN
from torch.utils.data import TensorDataset

import pgmzoo as pz
from benchmarks.common import header, mnist, race, row, warm_up


def compare(rows: torch.Tensor, hidden: tuple[int, ...], batch: int) -> None:
    def each(value: object) -> tuple[object, ...]:
        return (value,) * len(hidden)

    def theirs() -> None:
        settings = each(1), each(0.1), each(0.0), each(0.0), each(1.0)
        peer = DBN(each("bernoulli"), rows.shape[1], hidden, *settings)
        with contextlib.redirect_stderr(io.StringIO()):
            peer.fit(TensorDataset(rows, torch.zeros(len(rows))), batch, each(1))

    def ours() -> None:
        options = {"method": "cd", "k": 1, "epochs": 1, "early_stopping": False}
        pz.DBN([rows.shape[1], *hidden]).fit(rows, batch_size=batch, start="random", **options)

    own, peer = race({"ours": ours, "theirs": theirs}, rounds=2).values()
    sizes = "-".join(map(str, [rows.shape[1], *hidden]))
    row(sizes, batch, f"{own:.2f}", f"{peer:.2f}", f"{peer / own:.1f}×")


def main() -> None:
    warm_up()
    logging.disable(logging.INFO)
    rows = mnist("train").contiguous()
    header("Layers", "Batch", "pgmzoo", "learnergy", "Ratio")
    compare(rows, (500, 2000), 100)
    compare(rows, (256, 128, 64), 128)
