from pathlib import Path

import pytest

import pgmzoo as pz
from pgmzoo import zoo

ROOT = Path(__file__).parent.parent
CARDS = zoo.catalogue()


def test_every_entry_opens_offline_and_has_its_recipe_and_its_line_in_the_docs():
    assert {f"{family}-mnist" for family in ["rbm", "sbn", "dbn", "dbm"]} <= CARDS.keys()
    page = (ROOT / "docs" / "zoo.md").read_text("utf-8")
    for name, card in CARDS.items():
        assert repr(pz.load(name)) == card["model"]
        assert (ROOT / card["recipe"]).is_file()
        assert f"{abs(card['score']['value']):.2f}" in page
    assert sum(Path(zoo.locate(name)).stat().st_size for name in CARDS) < 20e6


@pytest.mark.parametrize(("name", "slack"), [("rbm", 0), ("dbm", 1), ("dbn", 3), ("sbn", 12)])
def test_the_shipped_weights_have_about_the_score_on_their_card(name, slack, data_folder):
    """A bound on every tenth test row, with the card's own log Z."""
    score, rows = CARDS[f"{name}-mnist"]["score"], pz.datasets.binarized_mnist().test[::10]
    log_z = score["details"].get("log_partition")
    known = {"log_partition": pz.Estimate.exact(log_z)} if log_z else {}
    bounds = pz.load(f"{name}-mnist").log_likelihood(rows, "elbo", seed=0, **known).per_row
    error = float(bounds.std()) / len(rows) ** 0.5
    assert score["value"] - slack - 3 * error < bounds.mean() < score["value"] + 3 * error


def test_the_shipped_autoencoder_has_the_score_on_its_card(data_folder):
    test = pz.datasets.mnist().test
    errors = (pz.load("autoencoder-mnist").reconstruct(test) - test).square().sum(1)
    assert errors.mean() == pytest.approx(CARDS["autoencoder-mnist"]["score"]["value"], abs=1e-3)
