"""Data, timing and tables."""

import os
import tarfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import scipy.io
from torch import Tensor

import pgmzoo as pz

Result = TypeVar("Result")


def data_path(name: str) -> Path:
    if "PGMZOO_DATA" not in os.environ:
        raise SystemExit("set PGMZOO_DATA to the folder of public data (see docs/benchmarks.md)")
    return Path(os.environ["PGMZOO_DATA"]) / name


def mnist(part: str) -> Tensor:
    return pz.read_data(data_path(f"binarized_mnist/binarized_mnist_{part}.amat.gz"))


def grey_mnist(part: str) -> tuple[Tensor, Tensor]:
    """The images of "train" or "t10k", from 0 to 1, and their labels."""
    images = pz.read_data(data_path(f"mnist/{part}-images-idx3-ubyte.gz"))
    labels = pz.read_data(data_path(f"mnist/{part}-labels-idx1-ubyte.gz"))
    return images / 255, labels.flatten().long()


def splits(name: str) -> list[Tensor]:
    return [
        pz.read_data(data_path(f"{name}.{part}.data.gz")) for part in ("train", "valid", "test")
    ]


def newsgroups() -> tuple[Any, list[str], Any, list[str]]:
    """Counts of the 2000 commonest words, less headers and stop words, with the posts' groups."""
    from sklearn.feature_extraction.text import CountVectorizer

    posts: dict[str, list[tuple[str, str, str]]] = {"train": [], "test": []}
    with tarfile.open(data_path("20newsgroups/20news-bydate.tar.gz")) as archive:
        for member in archive:
            if file := archive.extractfile(member):
                folder, group, name = member.name.split("/")[-3:]
                body = file.read().decode("latin-1").partition("\n\n")[2]
                posts[folder.rpartition("-")[2]].append((name, group, body))
    (_, groups, train), (_, answers, test) = (zip(*sorted(p), strict=True) for p in posts.values())
    words = CountVectorizer(stop_words="english", max_features=2000)
    return words.fit_transform(train), list(groups), words.transform(test), list(answers)


def published_rbm() -> pz.RBM:
    stored = scipy.io.loadmat(data_path("published_rbm/mnistvh_CD25.mat"))
    return pz.RBM.from_arrays(stored["vishid"], stored["visbiases"], stored["hidbiases"])


def warm_up() -> None:
    """Compile or load the kernels, which no figure includes."""
    rbm = pz.RBM(300, 300)
    rbm.fit(rbm.gibbs([[0] * 300] * 200), epochs=1)


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def race(entrants: dict[str, Callable[[], object]], rounds: int = 4) -> dict[str, float]:
    """Each one's best time. They take turns, so that a slow spell of the machine hits them all."""
    best = dict.fromkeys(entrants, float("inf"))
    for _ in range(rounds):
        for name, work in entrants.items():
            time.sleep(0.25)  # The last one's idle threads stop spinning.
            best[name] = min(best[name], timed(work)[1])
    return best


def megabytes(field: str) -> float:
    """A line of the process's status on Linux: "VmRSS" now, or "VmHWM" at its peak."""
    status = Path("/proc/self/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1000


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def spread(estimate: pz.Estimate) -> str:
    return "{:.2f} [{:.2f}, {:.2f}]".format(estimate.value, *estimate.interval)
