import errno
import json
import multiprocessing
import os
import shutil
import signal
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from oracle import noisy_prototypes

import pgmzoo as pz
from pgmzoo.inference import training
from pgmzoo.kernels import forks
from pgmzoo.models import checkpoints
from pgmzoo.models import options as options_module

ROWS = noisy_prototypes(150, 6)
RNG = np.random.default_rng(0)
GAPS = np.where(RNG.random(ROWS.shape) < 0.2, np.nan, ROWS)
REALS = ROWS + RNG.normal(size=ROWS.shape) / 3
COUNTS = RNG.poisson(1 + 2 * ROWS)
LABELS = ROWS[:, 0].astype(int)

FITS = {
    **{
        f"rbm {method}": (lambda: pz.RBM(6, 4), "fit", [ROWS], {"method": method})
        for method in ["pcd", "cd", "pt", "exact", "ip"]
    },
    "rbm in torch": (lambda: pz.RBM(6, 4).double(), "fit", [0.1 + 0.8 * ROWS], {}),
    "rbm ip, sampled": (lambda: pz.RBM(18, 18), "fit", [np.tile(ROWS, 3)], {"method": "ip"}),
    "rbm with gaps": (lambda: pz.RBM(6, 4), "fit", [GAPS], {}),
    "rbm of a table": (lambda: pz.RBM(12, 3, "auto"), "fit", [np.hstack([REALS, COUNTS])], {}),
    "rbm of words": (lambda: pz.RBM(6, 3, "multinomial"), "fit", [COUNTS], {"k": 2}),
    "machine": (lambda: pz.BoltzmannMachine(6, 2), "fit", [ROWS], {}),
    **{
        f"sbn {method}": (lambda: pz.SBN([6, 3, 2]), "fit", [ROWS], {"method": method})
        for method in ["rws", "nvil", "wake-sleep", "gibbs", "exact"]
    },
    "dbm": (lambda: pz.DBM([6, 4, 3]), "fit", [ROWS], {}),
    "dbn": (lambda: pz.DBN([6, 4, 6]), "fit", [ROWS], {"labels": LABELS, "method": "up-down"}),
    "hybrid": (
        lambda: pz.DBN([6, 4]),
        "fit",
        [ROWS],
        {"labels": LABELS, "method": "cd", "discrimination": 2},
    ),
    "classifier": (lambda: pz.DBM([6, 4, 3]), "fine_tune", [ROWS, LABELS], {}),
    "autoencoder": (lambda: pz.DeepAutoencoder([6, 4, 2], "gaussian"), "fit", [REALS], {}),
}


def fit(name, model=None, **more):
    build, call, data, options = FITS[name]
    usual = {"epochs": 5, "batch_size": 45, "seed": 0}
    return getattr(model or build(), call)(*data, **options | usual | more)


def assert_same(model, other):
    torch.testing.assert_close(model.state_dict(), other.state_dict(), rtol=0, atol=0)
    assert model.history.fits == other.history.fits
    timeless = [[check | {"seconds": 0} for check in m.history] for m in (model, other)]
    assert timeless[0] == timeless[1]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


@pytest.fixture
def after_write(monkeypatch):
    """Calls a function with the number of each checkpoint written."""

    def install(function):
        write, numbers = checkpoints.write_tensors, iter(range(10**6))
        monkeypatch.setattr(
            checkpoints, "write_tensors", lambda *given: (write(*given), function(next(numbers)))[0]
        )

    return install


def interrupt_at(wanted):
    def interrupt(number):
        if number == wanted:
            raise KeyboardInterrupt

    return interrupt


@pytest.mark.parametrize("name", FITS)
def test_every_trainer_resumes_to_the_unbroken_result(name, path, after_write, monkeypatch):
    versions, unbroken = [], fit(name)
    after_write(lambda _: versions.append(path.read_bytes()))
    assert_same(fit(name, checkpoint=pz.Checkpoint(path, every=0)), unbroken)
    monkeypatch.undo()
    for share in (0.3, 0.85, 1):
        path.write_bytes(versions[int(share * (len(versions) - 1))])
        assert type(pz.load(path)) is type(unbroken)
        assert_same(fit(name, checkpoint=path), unbroken)
    assert_same(pz.load(path), unbroken)


@pytest.mark.parametrize("name", ["rbm of a table", "dbn", "dbm", "autoencoder"])
def test_the_interrupted_model_resumes_and_so_does_the_loaded_one(name, path, after_write):
    model, twin = FITS[name][0](), path.with_name("twin")
    after_write(interrupt_at(7))
    with pytest.raises(KeyboardInterrupt):
        fit(name, model, checkpoint=pz.Checkpoint(path, every=0), seed=None)
    shutil.copy(path, twin)
    loaded = fit(name, pz.load(twin), checkpoint=twin, seed=None)
    assert_same(fit(name, model, checkpoint=path, seed=None), loaded)


def test_early_stopping_resumes_with_its_best_weights(path, after_write):
    options = {"epochs": 1200, "batch_size": 20, "valid": 1 - ROWS[:, ::-1], "k": 40}
    unbroken = fit("rbm pcd", **options)
    assert unbroken.history.fits[0]["kept"] < unbroken.history.fits[0]["updates"] / 2
    after_write(interrupt_at(45))
    with pytest.raises(KeyboardInterrupt):
        fit("rbm pcd", checkpoint=pz.Checkpoint(path, every=0), **options)
    assert len(pz.load(path).history) > 1
    assert_same(fit("rbm pcd", checkpoint=path, **options), unbroken)


def _kill_fifty_times(path, report):
    """Each child resumes, and gets its signal at a random moment after its first write."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    forks._go_serial()  # So that the children find their kernels loaded.
    fit("dbm", epochs=1)
    write, progress = checkpoints.write_tensors, []

    def write_and_arm(*given):
        write(*given)
        checkpoints.write_tensors = write
        threading.Timer(delays[kill], os.kill, [os.getpid(), ending]).start()

    delays = RNG.uniform(0, 0.008, 50)
    for kill in range(50):
        ending = signal.SIGKILL if kill % 5 else signal.SIGINT
        if (child := os.fork()) == 0:
            try:
                checkpoints.write_tensors = write_and_arm
                fit("dbm", checkpoint=pz.Checkpoint(path, every=0), epochs=40)
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        progress.append(sum(stage["updates"] for stage in pz.load(path).history.fits))
    report.write_text(json.dumps(progress))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fifty_kills_change_nothing(path, threads, tmp_path_factory):
    threads(1)
    report = tmp_path_factory.mktemp("kills") / "progress"
    runner = multiprocessing.get_context("spawn").Process(
        target=_kill_fifty_times, args=(path, report)
    )
    runner.start()
    runner.join()
    progress = json.loads(report.read_text())
    assert progress == sorted(progress)
    assert len(set(progress)) > 25
    assert_same(fit("dbm", checkpoint=path, epochs=40), fit("dbm", epochs=40))
    assert list(path.parent.iterdir()) == [path]


def test_a_full_disk_keeps_the_last_checkpoint_and_the_run(path, after_write, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    after_write(lambda number: number == 5 and monkeypatch.setattr(os, "fsync", full))
    with pytest.warns(UserWarning, match="was not updated.*No space"):
        finished = fit("rbm pcd", checkpoint=pz.Checkpoint(path, every=0))
    monkeypatch.undo()
    assert pz.load(path).history.fits[0]["updates"] == 5
    assert_same(fit("rbm pcd", checkpoint=path), finished)


def test_a_time_limit_counts_the_time_before_the_break(path, after_write, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    clock.monotonic = lambda: clock.now
    for module in (checkpoints, training, options_module):
        monkeypatch.setattr(module, "time", clock)
    after_write(lambda number: setattr(clock, "now", clock.now + 1))
    options = {"epochs": None, "time_limit": 20, "valid": False}
    unbroken = fit("rbm pcd", checkpoint=pz.Checkpoint(path.with_name("whole"), 0), **options)
    after_write(interrupt_at(12))
    with pytest.raises(KeyboardInterrupt):
        fit("rbm pcd", checkpoint=pz.Checkpoint(path, every=0), **options)
    clock.now += 1000
    resumed = fit("rbm pcd", checkpoint=pz.Checkpoint(path, every=0), **options)
    assert resumed.history.fits[0]["stopped"] == "time ran out"
    assert resumed.history[-1]["seconds"] == pytest.approx(unbroken.history[-1]["seconds"], abs=1)


def test_another_fit_is_refused_and_nothing_changes(path):
    fit("rbm pcd", checkpoint=path)
    content, options = path.read_bytes(), {"epochs": 5, "batch_size": 45, "seed": 0}
    for model, rows, more, cause in [
        (pz.RBM(6, 5), ROWS, {}, "model"),
        (pz.RBM(6, 4), 1 - ROWS, {}, "data"),
        (pz.RBM(6, 4), ROWS, {"epochs": 6}, "epochs"),
        (fit("rbm cd"), ROWS, {}, "starting weights"),
    ]:
        before = model.weight.clone()
        with pytest.raises(ValueError, match=f"differs in its {cause}"):
            model.fit(rows, checkpoint=path, **options | more)
        assert torch.equal(model.weight, before)
    assert path.read_bytes() == content


def test_an_earlier_checkpoint_does_not_undo_later_training(path):
    model = fit("rbm cd", fit("rbm pcd", checkpoint=path), checkpoint=path.with_name("later"))
    with pytest.raises(ValueError, match="starting weights"):
        fit("rbm pcd", model, checkpoint=path)
    assert len(model.history.fits) == 2


def test_targets_in_other_units_are_another_fit(path):
    model, options = pz.DBN([6, 3]), {"task": "regression", "epochs": 1, "checkpoint": path}
    model.fine_tune(ROWS, LABELS, **options).fine_tune(ROWS, LABELS, **options)
    with pytest.raises(ValueError, match="differs in its targets"):
        model.fine_tune(ROWS, 1024 * LABELS, **options)


def test_a_model_file_or_a_bad_folder_is_refused_before_training(path):
    pz.RBM(2, 2).save(path)
    with pytest.raises(ValueError, match="a model, not a checkpoint"):
        fit("rbm pcd", checkpoint=path)
    with pytest.raises(OSError, match="folder does not exist"):
        fit("rbm pcd", checkpoint=path.with_name("absent") / "run")


@pytest.mark.parametrize("name", ["rbm pcd", "rbm pt", "rbm of a table", "sbn nvil", "dbn", "dbm"])
def test_format_1_resumes(name, path):
    shutil.copy(Path(__file__).parent / "formats" / f"{name.replace(' ', '-')}-1.checkpoint", path)
    assert pz.load(path).history.fits[-1]["stopped"] == "it was interrupted"
    history = fit(name, checkpoint=path).history
    assert {(stage["stopped"], stage["updates"]) for stage in history.fits} == {
        ("the schedule ended", 15)
    }
