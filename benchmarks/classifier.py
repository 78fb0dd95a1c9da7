"""MNIST test error of a 784-500-500-2000 DBN, pretrained and fine-tuned in a quarter of an hour."""

from functools import partial

from torch import Tensor

import pgmzoo as pz
from benchmarks.common import grey_mnist, header, row, timed, warm_up

SIZES, PRETRAINING, FINE_TUNING = [784, 500, 500, 2000], 300, 590


def main() -> None:
    warm_up()
    (train, labels), (test, answers) = grey_mnist("train"), grey_mnist("t10k")

    def error(model: pz.DBN) -> str:
        wrong: Tensor = model.predict(test) != answers
        return f"{wrong.float().mean():.2%}"

    dbn, options = pz.DBN(SIZES), {"valid": False, "seed": 0}
    _, first = timed(partial(dbn.fit, train, method="pcd", k=1, time_limit=PRETRAINING, **options))
    _, second = timed(partial(dbn.fine_tune, train, labels, time_limit=FINE_TUNING, **options))
    header("Labels", "Seconds", "Pretrained", "Random start")
    row("60,000", f"{first:.0f} + {second:.0f}", error(dbn), "")
    for count in [1000, 100]:
        few = train[:count], labels[:count]
        _, seconds = timed(partial(dbn.fine_tune, *few, **options))
        plain = pz.DBN(SIZES).fine_tune(*few, **options)
        row(f"{count:,}", f"{first:.0f} + {seconds:.0f}", error(dbn), error(plain))
