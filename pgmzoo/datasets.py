"""Standard data sets. The large ones come from the folder PGMZOO_DATA, or are downloaded once.

Example:
    >>> import pgmzoo as pz
    >>> train, valid, test = pz.datasets.digits()
    >>> tuple(train.shape), len(valid), len(test)
    ((1297, 64), 200, 300)
"""

import tarfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pgmzoo.core.checks import check_count
from pgmzoo.io.data import read_data
from pgmzoo.io.downloads import fetch

__all__ = [
    "Dataset",
    "bars_and_stripes",
    "binarized_mnist",
    "density",
    "digits",
    "fashion_mnist",
    "mnist",
    "newsgroups",
]

_PARTS = ("train", "valid", "test")
_CREDITS = {
    "twenty": "Lowd, Davis 2010; Van Haaren, Davis 2012",
    "uci_binary": "Larochelle, Murray 2011",
}
_DENSITY_SETS = [
    *(f"twenty/{name}" for name in ["baudio", "c20ng", "dna", "msnbc", "msweb", "nltcs"]),
    *(f"twenty/{name}" for name in ["plants", "tmovie"]),
    *(f"uci_binary/{name}" for name in ["adult", "connect4", "dna", "mushrooms", "nips"]),
    "silhouettes",
]


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A set's parts, with None for what it lacks. It unpacks as `train, valid, test`.

    Attributes:
        train, valid, test: float32 tensors of shape (rows, columns); words are a sparse matrix.
        train_labels, valid_labels, test_labels: int64 tensors of classes, counted from 0.
        credit: Whom to cite.
        classes, columns: Their names, where numbers do not tell.
    """

    train: Any
    valid: Any = None
    test: Any = None
    train_labels: Any = None
    valid_labels: Any = None
    test_labels: Any = None
    credit: str = ""
    classes: Sequence[str] | None = None
    columns: Sequence[str] | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.train, self.valid, self.test))

    def __repr__(self) -> str:
        parts = zip(_PARTS, self, strict=True)
        sizes = [f"{name} {rows.shape[0]:,}" for name, rows in parts if rows is not None]
        return f"Dataset({', '.join(sizes)} × {self.train.shape[1]:,} columns; {self.credit})"


def digits(binary: bool = True) -> Dataset:
    """scikit-learn's digits of 8 × 8 pixels, as bits or as greys from 0 to 1. No download."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    # Unlike the newer generators, RandomState promises one stream for ever.
    order, sizes = np.random.RandomState(0).permutation(len(labels)), [1297, 200, 300]
    rows = torch.from_numpy((pixels >= 8 if binary else pixels / 16)[order]).float()
    classes = torch.from_numpy(labels[order]).long().split(sizes)
    return _from_parts(rows.split(sizes), "Alpaydin, Kaynak 1998", classes)


def bars_and_stripes(side: int = 4) -> Dataset:
    """As `train`, once each, the 2^(side + 1) − 2 squares of whole rows or whole columns."""
    side = check_count("side", side, most=16)
    lines = torch.arange(2**side).unsqueeze(1) >> torch.arange(side) & 1
    rows = torch.cat([lines.repeat_interleave(side, 1), lines[1:-1].repeat(1, side)])
    return Dataset(rows.float(), credit="Hinton, Sejnowski 1986; MacKay 2003")


def mnist() -> Dataset:
    """60,000 and 10,000 digits of 28 × 28 greys from 0 to 1, in the files' order, with labels."""
    return _images("mnist", "LeCun, Cortes, Burges")


def fashion_mnist() -> Dataset:
    """Pictures of clothes, in the form of `mnist`."""
    return _images("fashion_mnist", "Xiao, Rasul, Vollgraf 2017")


def binarized_mnist() -> Dataset:
    """The fixed binarization that published likelihoods use: 50,000, 10,000 and 10,000 rows."""
    rows = (read_data(fetch(f"binarized_mnist/binarized_mnist_{part}.amat")) for part in _PARTS)
    return _from_parts(rows, "Salakhutdinov, Murray 2008; Larochelle, Murray 2011")


def newsgroups() -> Dataset:
    """20 Newsgroups by date: counts of the 2000 commonest words, less headers and stop words."""
    from sklearn.feature_extraction.text import CountVectorizer

    (_, groups, train), (_, answers, test) = (zip(*posts, strict=True) for posts in _posts())
    words, classes = CountVectorizer(stop_words="english", max_features=2000), sorted(set(groups))
    return Dataset(
        train=words.fit_transform(train).astype(np.float32),
        test=words.transform(test).astype(np.float32),
        train_labels=torch.tensor([classes.index(group) for group in groups]),
        test_labels=torch.tensor([classes.index(group) for group in answers]),
        credit="Lang 1995; split by Rennie",
        classes=classes,
        columns=words.get_feature_names_out().tolist(),
    )


def density(name: str) -> Dataset:
    """A binary density-estimation set, such as "nltcs", "uci_binary/dna" or "silhouettes"."""
    found = [known for known in _DENSITY_SETS if name in (known, known.rpartition("/")[2])]
    if len(found) != 1:
        fault = "ambiguous" if found else "unknown"
        raise ValueError(f"{fault} set {name!r}; choose from {', '.join(found or _DENSITY_SETS)}")
    if name == "silhouettes":
        return _silhouettes()
    rows = (read_data(fetch(f"{found[0]}.{part}.data")) for part in _PARTS)
    return _from_parts(rows, _CREDITS[found[0].partition("/")[0]])


def _from_parts(rows: Iterable[Any], credit: str, labels: Iterable[Any] = (None,) * 3) -> Dataset:
    (train, valid, test), (train_labels, valid_labels, test_labels) = rows, labels
    return Dataset(train, valid, test, train_labels, valid_labels, test_labels, credit)


def _images(folder: str, credit: str) -> Dataset:
    def read(what: str) -> Iterator[Tensor]:
        return (read_data(fetch(f"{folder}/{part}-{what}-ubyte.gz")) for part in ("train", "t10k"))

    train, test = (pixels.div_(255) for pixels in read("images-idx3"))
    labels, answers = (column.flatten().long() for column in read("labels-idx1"))
    return _from_parts([train, None, test], credit, [labels, None, answers])


def _silhouettes() -> Dataset:
    from scipy.io import loadmat

    stored = loadmat(fetch("caltech101_silhouettes/caltech101_silhouettes_28_split1.mat"))
    parts = "train", "val", "test"
    rows = [torch.from_numpy(np.ascontiguousarray(stored[f"{p}_data"], "f4")) for p in parts]
    labels = [torch.from_numpy(stored[f"{p}_labels"].ravel().astype("i8") - 1) for p in parts]
    return _from_parts(rows, "Marlin, Swersky, Chen, de Freitas 2010", labels)


def _posts() -> list[list[tuple[str, str, str]]]:
    """The training and the test posts, each as its number, its group and its body."""
    posts: dict[str, list[tuple[str, str, str]]] = {"train": [], "test": []}
    with tarfile.open(fetch("20newsgroups/20news-bydate.tar.gz")) as archive:
        for member in archive:
            if file := archive.extractfile(member):
                folder, group, number = member.name.split("/")[-3:]
                body = file.read().decode("latin-1").partition("\n\n")[2]
                posts[folder.rpartition("-")[2]].append((number, group, body))
    return [sorted(part) for part in posts.values()]
