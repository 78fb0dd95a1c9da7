"""20 Newsgroups: precision among the 100 training posts nearest to every fourth test post."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import pgmzoo as pz
from benchmarks.common import header, newsgroups, row, timed, warm_up


def main() -> None:
    warm_up()
    train, groups, test, answers = newsgroups()

    def report(name: str, size: int, model: Any, **options: Any) -> None:
        _, seconds = timed(partial(model.fit, train, **options))
        asked, stored = model.transform(test[::4]), model.transform(train)
        curve = pz.precision_recall(asked, answers[::4], stored, groups, [100])
        row(name, size, f"{seconds:.0f}", f"{curve['precision'].item():.3f}")

    header("Codes", "Numbers", "Seconds", "Precision")
    for size in 10, 2:
        net = pz.DeepAutoencoder([2000, 500, 250, 125, size], "multinomial")
        report("2000-500-250-125", size, net, seed=0)
    for size in 2, 10, 50:
        for name, first in [
            ("log counts", FunctionTransformer(np.log1p)),
            ("tf-idf", TfidfTransformer(sublinear_tf=True)),
        ]:
            report(f"LSA on {name}", size, make_pipeline(first, TruncatedSVD(size, random_state=0)))
