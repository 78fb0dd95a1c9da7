import tracemalloc

import numpy as np
import pytest
import torch
from oracle import noisy_prototypes
from torch.utils.data import DataLoader, TensorDataset

import pgmzoo as pz
from pgmzoo.core import streams

ROWS = noisy_prototypes(400, 6).astype(np.float32)
RNG = np.random.default_rng(0)
OPTIONS = {"epochs": 3, "batch_size": 50, "seed": 0}


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "_AT_A_TIME", 600)

    def store(rows):
        np.save(tmp_path / "rows.npy", rows)
        return np.load(tmp_path / "rows.npy", mmap_mode="r")

    return store


@pytest.mark.parametrize(
    ("build", "rows", "more"),
    [
        (lambda: pz.RBM(6, 3), ROWS.astype(np.uint8), {}),
        (lambda: pz.RBM(6, 3), 0.1 + 0.8 * ROWS, {"weights": np.arange(400) % 3}),
        (lambda: pz.RBM(6, 3, "gaussian"), ROWS + RNG.normal(size=ROWS.shape), {}),
        (lambda: pz.RBM(6, 3, "multinomial"), RNG.poisson(1 + ROWS), {}),
        (lambda: pz.BoltzmannMachine(6), ROWS > 0, {}),
        (lambda: pz.SBN([6, 3]), ROWS, {}),
        (lambda: pz.DBM([6, 3, 2]), ROWS, {}),
        (lambda: pz.DBN([6, 3, 4]), ROWS, {"labels": ROWS[:, 0]}),
        (lambda: pz.DeepAutoencoder([6, 4, 2]), ROWS, {}),
    ],
)
def test_a_memory_map_gives_the_model_of_the_array(build, rows, more, mapped):
    streamed, plain = (build().fit(data, **OPTIONS, **more) for data in (mapped(rows), rows))
    torch.testing.assert_close(streamed.state_dict(), plain.state_dict(), atol=2e-3, rtol=0)
    torch.testing.assert_close(plain.transform(mapped(rows)), plain.transform(rows))
    if hasattr(plain, "log_likelihood") and "weights" not in more:
        scores = [plain.log_likelihood(data).per_row for data in (mapped(rows), rows)]
        torch.testing.assert_close(*scores)


def test_gaps_are_learned_and_filled(mapped):
    rows = np.where(RNG.random(ROWS.shape) < 0.2, np.nan, ROWS)
    streamed, plain = (pz.RBM(6, 4).fit(d, **OPTIONS) for d in (mapped(rows), rows))
    torch.testing.assert_close(streamed.state_dict(), plain.state_dict())
    torch.testing.assert_close(plain.impute(mapped(rows)), plain.impute(rows))


def test_a_level_in_one_late_row_is_found(mapped):
    rows = np.column_stack([RNG.integers(0, 2, (30_000, 2)), RNG.normal(size=30_000)])
    rows[-2, 0] = 7
    rbm = pz.RBM(3, 2, "auto").fit(mapped(rows), epochs=0.01)
    assert rbm.visible == ["categorical", "bernoulli", "gaussian"]
    assert rbm.columns.levels == [[0, 1, 7]]


def test_rows_without_weight_do_not_set_the_scales(mapped):
    rows, weights = RNG.normal(size=(20_000, 2)), np.arange(20_000) % 100 > 0
    rows[~weights] = -9999
    columns = pz.RBM(2, 1, "gaussian").fit(mapped(rows), weights=weights, epochs=0.01).columns
    np.testing.assert_allclose([columns.shifts, columns.scales], [[0, 0], [1, 1]], atol=0.07)


def test_a_bad_value_is_located(mapped):
    rows = ROWS.copy()
    rows[307, 2] = 9
    with pytest.raises(ValueError, match=r"data\[300:\].*row 7, column 2"):
        pz.RBM(6, 2).fit(mapped(rows))


def test_the_rows_are_never_all_in_memory(mapped, monkeypatch):
    monkeypatch.setattr(streams, "_AT_A_TIME", 2**16)
    rows = mapped(RNG.random((100_000, 100)) < 0.3)
    pz.RBM(100, 4).fit(rows[:2000], epochs=1)
    tracemalloc.start()
    pz.RBM(100, 4).fit(rows, epochs=0.2, valid=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * rows.size / 4


def test_a_loader_of_images_and_labels_gives_the_model_of_its_images(mapped):
    images = TensorDataset(torch.tensor(ROWS).view(-1, 1, 2, 3), torch.zeros(400))
    plain = pz.RBM(6, 3).fit(ROWS, **OPTIONS)
    loaded = pz.RBM(6, 3).fit(DataLoader(images, 64), **OPTIONS)
    torch.testing.assert_close(loaded.weight, plain.weight, atol=2e-3, rtol=0)
    shuffled = DataLoader(images, 64, shuffle=True)
    torch.testing.assert_close(plain.transform(DataLoader(images, 64)), plain.transform(ROWS))
    with pytest.raises(ValueError, match="shuffle=False"):
        plain.transform(shuffled)
    assert torch.equal(*(pz.RBM(6, 3).fit(shuffled, **OPTIONS).weight for _ in range(2)))
    with pytest.raises(ValueError, match="unless it keeps their order"):
        pz.DBN([6, 3]).fit(shuffled, labels=ROWS[:, 0])
