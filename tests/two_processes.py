"""What `test_distributed.py` has each process do under torchrun."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from oracle import noisy_prototypes, random_rbm

import pgmzoo as pz
from pgmzoo.evaluation import regions
from pgmzoo.inference import batches
from pgmzoo.models import checkpoints

ROWS = noisy_prototypes(600, 8)
REALS = ROWS + np.random.default_rng(0).normal(size=ROWS.shape) / 3
FITS = {
    "rbm": (lambda: pz.RBM(8, 4), ROWS),
    "gaussian": (lambda: pz.RBM(8, 4, "gaussian"), REALS),
    "sbn": (lambda: pz.SBN([8, 4]), ROWS),
    "dbn": (lambda: pz.DBN([8, 4, 4]), ROWS),
    "dbm": (lambda: pz.DBM([8, 4, 3]), ROWS),
}


def fit(name, seed, **more):
    build, rows = FITS[name]
    return build().fit(rows, **{"epochs": 25, "batch_size": 60, "seed": seed} | more)


def spy(owner, name, seen, pick):
    real = getattr(owner, name)
    setattr(owner, name, lambda *given: (out := real(*given), seen.append(pick(out, *given)))[0])


def interrupted(journal, write=checkpoints.CheckpointJournal.write):
    write(journal)
    if len(journal._model.history.fits) == 2:
        raise KeyboardInterrupt


def main(folder, rank):
    found = {"places": [], "streams": [], "chains": []}
    spy(batches.Batches, "take", found["places"], lambda _, own, count: own.places)
    spy(batches.Batches, "take", found["streams"], lambda _, own, count: own.generator.get_state())
    spy(regions, "anneal", found["chains"], lambda gains, *_: gains.sum(0))
    found["ais"] = random_rbm(12, 8).log_partition("ais", chains=64, steps=200)
    for name, (_, rows) in FITS.items():
        model = fit(name, None if name == "rbm" else 0)
        found[name] = model.state_dict(), model.log_likelihood(rows, "exact").value
    found["rows"] = [model.log_likelihood(ROWS[:30], m, seed=0) for m in ("ais", "exact")]
    found["own"] = random_rbm(12, 8 + rank).log_partition("ais", budget=50_000)
    with pytest.raises(ValueError, match="processes differ in their data"):
        pz.RBM(8, 2).fit(ROWS[rank::2])
    if rank == 0:
        with pz.alone():
            fit("rbm", 0, epochs=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoints.CheckpointJournal, "write", interrupted)
        with pytest.raises(KeyboardInterrupt):
            fit("dbn", 0, epochs=2, checkpoint=pz.Checkpoint(folder / "run", 0))
    found["resumed"] = [
        fit("dbn", 0, epochs=2, checkpoint=c).state_dict() for c in (folder / "run", None)
    ]
    torch.save(found, folder / f"{rank}.pt")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(os.environ["RANK"]))
