from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from scipy import sparse
from scipy.linalg import subspace_angles
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import pgmzoo as pz

DIGITS = load_digits().data / 16


def documents(count=400, seed=0):
    rng = np.random.default_rng(seed)
    topics, labels = rng.dirichlet(np.full(60, 0.2), 4), rng.integers(4, size=count)
    return sparse.csr_array(rng.multinomial(rng.integers(0, 60, count), topics[labels])), labels


def test_the_linear_autoencoder_finds_the_subspace_of_pca():
    rng = np.random.default_rng(0)
    rows = 100 + rng.normal(size=(500, 6)) * [9, 5, 1, 1, 0.5, 0.1] @ rng.normal(size=(6, 6))
    net, pca = (
        pz.DeepAutoencoder([6, 2], "gaussian").fit(rows, valid=False, seed=0),
        PCA(2).fit(rows),
    )
    directions = net.inverse_transform(np.eye(2)) - net.inverse_transform(np.zeros((2, 2)))
    assert subspace_angles(directions.numpy().T, pca.components_.T).max() < 0.01
    np.testing.assert_allclose(
        net.reconstruct(rows), pca.inverse_transform(pca.transform(rows)), atol=0.3
    )


@pytest.mark.parametrize("visible", ["bernoulli", "gaussian"])
@pytest.mark.parametrize("pretraining", [True, False])
def test_a_deep_net_beats_pca_on_new_rows(visible, pretraining, on_path):
    net = on_path(pz.DeepAutoencoder([64, 80, 4], visible))
    net.fit(DIGITS[:1500], pretraining=pretraining, epochs=50, seed=0)
    test, pca = DIGITS[1500:], PCA(4).fit(DIGITS[:1500])
    own = ((net.reconstruct(test).cpu().numpy() - test) ** 2).sum(1).mean()
    assert own < 0.9 * ((pca.inverse_transform(pca.transform(test)) - test) ** 2).sum(1).mean()
    assert len(net.history.fits) == 1 + 2 * pretraining


@pytest.mark.parametrize("visible", ["bernoulli", "gaussian"])
def test_pretraining_alone_reconstructs_with_tied_weights_which_fine_tuning_unties(visible):
    net = pz.DeepAutoencoder([64, 40, 20, 8], visible).fit(
        DIGITS, epochs=60, learning_rate=1e-12, seed=0
    )
    assert ((net.reconstruct(DIGITS).numpy() - DIGITS) ** 2).sum(1).mean() < 0.7 * DIGITS.var(
        0
    ).sum()
    torch.testing.assert_close(net.encoder.weights[1], net.decoder.weights[1].T)
    net.fit(DIGITS, epochs=2, seed=0)
    assert not torch.allclose(net.encoder.weights[1], net.decoder.weights[1].T)
    assert [fit["stage"] for fit in net.history.fits] == ["h1", "h2", "h3", *["fine-tuning"] * 2]


def test_documents_find_their_own_topic():
    counts, labels = documents()
    net = pz.DeepAutoencoder([60, 20, 2], "multinomial").fit(counts[:300], epochs=60, seed=0)
    codes = net.transform(counts)
    curve = pz.precision_recall(codes[300:], labels[300:], codes[:300], labels[:300])
    assert curve.loc[32, "precision"] > 0.9
    np.testing.assert_allclose(net.reconstruct(counts).sum(1), counts.sum(1), atol=1e-3)
    np.testing.assert_allclose(net.inverse_transform(codes).sum(1), 1, atol=1e-5)
    left, right = Figure().subplots(1, 2)
    assert len(pz.plots.code_map(codes, labels, left).get_legend().texts) == 4
    assert len(pz.plots.precision_recall({"net": curve}, right).lines) == 1


def test_a_lone_document_is_reconstructed_as_its_counts():
    net = pz.DeepAutoencoder([4, 1], "multinomial").fit([[50, 5, 1, 0]], dropout=0, epochs=500)
    np.testing.assert_allclose(net.reconstruct([[50, 5, 1, 0]]), [[50, 5, 1, 0]], atol=0.5)


def test_neighbours_and_precision_follow_their_definitions():
    stored, labels = [[1, 0], [9, 1], [0, 1], [-1, 0]], ["a", "b", "a", "b"]
    found = pz.nearest([[2, 0]], stored, 3)
    assert found.places.tolist() == [[0, 1, 2]]
    np.testing.assert_allclose(found.cosines, [[1, 9 / 82**0.5, 0]], atol=1e-6)
    curve = pz.precision_recall([[2, 0], [-1, 0.1]], ["a", "b"], stored, labels)
    assert curve.to_dict("list") == {"precision": [1, 0.5, 0.5], "recall": [0.5, 0.5, 1]}


@pytest.mark.parametrize("visible", ["bernoulli", "gaussian", "multinomial"])
def test_it_keeps_frames_and_comes_back_whole(visible, tmp_path):
    frame = pd.DataFrame(DIGITS[:50, 20:26].round(), range(50, 100), list("abcdef"))
    net = pz.DeepAutoencoder([6, 4, 2], visible).fit(frame, epochs=3, seed=0)
    net.save(tmp_path / "net")
    loaded = pz.load(tmp_path / "net")
    pd.testing.assert_frame_equal(loaded.reconstruct(frame), net.reconstruct(frame))
    decoded = loaded.inverse_transform(loaded.transform(frame))
    assert decoded.index.equals(frame.index) and decoded.columns.equals(frame.columns)  # noqa: PT018


def test_format_1_opens():
    folder, rows = Path(__file__).parent / "formats", [["ant", 2.5, 1], ["bee", -1, 0]]
    net, rbm = (pz.load(folder / f"{name}-1.safetensors") for name in ("autoencoder", "mixed-rbm"))
    np.testing.assert_allclose(net.reconstruct([[4, 8]]), [[4, 8]], atol=0.05)
    assert rbm.visible == ["categorical", "gaussian", "bernoulli"]
    assert rbm.log_likelihood(rows).value == pytest.approx(-3.18042, abs=1e-4)


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda: pz.DeepAutoencoder([4]), "at least one more"),
        (lambda: pz.DeepAutoencoder([4, 2], "categorical"), "unknown units"),
        (lambda: pz.DeepAutoencoder([2, 1]).fit([[0, 255]]), "255"),
        (lambda: pz.DeepAutoencoder([2, 1]).fit([[0, np.nan]]), "missing"),
        (lambda: pz.DeepAutoencoder([2, 1]).inverse_transform([[0, 1]]), r"\(rows, 1\)"),
        (lambda: pz.nearest([[0, 1]], [[1, 1]], 2), "k is 2"),
        (lambda: pz.plots.code_map(np.ones((3, 5))), r"\(rows, 2\)"),
    ],
)
def test_bad_input_is_refused_with_its_cause(use, cause):
    with pytest.raises(ValueError, match=cause):
        use()
