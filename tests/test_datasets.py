import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import torch

import pgmzoo as pz
from pgmzoo.io import downloads

PARTS = {"train": b"0,1\n1,1\n", "valid": b"1,0\n", "test": b"0,0\n"}


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder that a server on loopback offers as nltcs, and the only source there is."""
    (folder := tmp_path / "public").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    with open(tmp_path / "registry", "w") as registry:
        for part, content in PARTS.items():
            (folder / part).write_bytes(content)
            url = f"http://127.0.0.1:{server.server_port}/{part}"
            print(
                f"twenty/nltcs.{part}.data", hashlib.sha256(content).hexdigest(), url, file=registry
            )
    monkeypatch.setattr(downloads, "_REGISTRY", tmp_path / "registry")
    monkeypatch.setenv("PGMZOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PGMZOO_DATA", str(tmp_path / "own"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield folder
    server.shutdown()
    server.server_close()


def test_a_set_is_downloaded_once(served):
    assert pz.datasets.density("nltcs").train.tolist() == [[0, 1], [1, 1]]
    for file in served.iterdir():
        file.unlink()
    assert pz.datasets.density("twenty/nltcs").valid.tolist() == [[1, 0]]


def test_a_damaged_cache_is_mended(served, tmp_path):
    pz.datasets.density("nltcs")
    (tmp_path / "cache/twenty/nltcs.test.data").write_text("1,1\n")
    assert pz.datasets.density("nltcs").test.tolist() == [[0, 0]]


def test_a_changed_file_is_refused_and_not_kept(served, tmp_path):
    (served / "train").write_text("1,1\n")
    with pytest.raises(ValueError, match="wrong checksum"):
        pz.datasets.density("nltcs")
    assert not list(tmp_path.glob("cache/twenty/*"))


def test_a_local_copy_comes_first_and_is_the_way_round_a_failed_download(served, tmp_path):
    (served / "train").unlink()
    with pytest.raises(OSError, match=r"cannot download.*PGMZOO_DATA"):
        pz.datasets.density("nltcs")
    with pytest.raises(FileNotFoundError, match="no public copy"):
        pz.datasets.density("adult")
    (tmp_path / "own/twenty").mkdir(parents=True)
    (tmp_path / "own/twenty/nltcs.train.data.gz").write_bytes(gzip.compress(b"0,0\n"))
    assert pz.datasets.density("nltcs").train.tolist() == [[0, 0]]


def test_a_name_must_fit_one_set():
    with pytest.raises(ValueError, match=r"ambiguous.*twenty/dna, uci_binary/dna"):
        pz.datasets.density("dna")
    with pytest.raises(ValueError, match=r"unknown.*silhouettes"):
        pz.datasets.density("mnist")


def test_the_digits_are_always_split_alike():
    bits, greys = pz.datasets.digits(), pz.datasets.digits(binary=False)
    assert bits.test.equal((greys.test >= 0.5).float())
    assert bits.train_labels[:5].tolist() == [2, 8, 2, 6, 6]


def test_bars_and_stripes_come_once_each():
    squares = pz.datasets.bars_and_stripes(3).train.view(-1, 3, 3)
    assert len(squares.unique(dim=0)) == len(squares) == 14
    assert all((s == s[:1]).all() or (s == s[:, :1]).all() for s in squares)


@pytest.mark.usefixtures("data_folder")
def test_the_public_sets_have_their_published_sizes():
    mnist, shapes = pz.datasets.mnist(), pz.datasets.density("silhouettes")
    assert (mnist.train.shape, mnist.valid, mnist.train.max()) == ((60_000, 784), None, 1)
    assert (mnist.test_labels.dtype, mnist.test_labels[:3].tolist()) == (torch.int64, [7, 2, 1])
    assert [len(rows) for rows in shapes] == [4100, 2264, 2307]
    assert shapes.train_labels.unique().tolist() == list(range(101))
    assert [len(rows) for rows in pz.datasets.binarized_mnist()] == [50_000, 10_000, 10_000]
    posts = pz.datasets.newsgroups()
    assert (posts.train.shape, len(posts.test_labels)) == ((11_314, 2000), 7532)
