"""These run when PGMZOO_DATA names the folder of public data."""

import numpy as np
import pytest
import scipy.io

import pgmzoo as pz


def test_the_published_rbm_gets_its_published_scores(data_folder):
    """Salakhutdinov and Murray 2008. A uniform start is 4 nats short of this log Z."""
    stored = scipy.io.loadmat(data_folder / "published_rbm/mnistvh_CD25.mat")
    rbm = pz.RBM.from_arrays(stored["vishid"], stored["visbiases"], stored["hidbiases"])
    test = pz.read_data(data_folder / "binarized_mnist/binarized_mnist_test.amat.gz")
    estimate = rbm.log_likelihood(test, seed=0)
    assert estimate.details["log_partition"] == pytest.approx(451.28, abs=0.3)
    assert estimate.value == pytest.approx(-86.34, abs=0.3)
    assert np.ptp(estimate.interval) < 1


@pytest.mark.parametrize(
    ("name", "hidden", "published"),
    [
        ("uci_binary/dna", 200, 90.15),
        ("uci_binary/mushrooms", 200, 13.17),
        ("twenty/nltcs", 32, 6.02),
    ],
)
def test_a_bare_fit_is_near_the_published_figure(data_folder, name, hidden, published):
    train, test = (
        pz.read_data(data_folder / f"{name}.{part}.data.gz") for part in ("train", "test")
    )
    rbm = pz.RBM(train.shape[1], hidden).fit(train, seed=0)
    assert -rbm.log_likelihood(test, seed=0).value < 1.02 * published


def test_mnist_images_are_refused_until_they_are_rescaled(data_folder):
    images = pz.read_data(data_folder / "mnist/t10k-images-idx3-ubyte.gz")
    assert images.shape == (10_000, 784)
    with pytest.raises(ValueError, match="255"):
        pz.RBM(784, 10).fit(images)
