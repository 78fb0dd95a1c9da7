"""What the recipes share: their command line, their work folder and the card of a zoo entry."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pgmzoo as pz

SAMPLED = "MNIST's training images, binarized anew at each visit"
GREY = "MNIST's grey training images"
NAME = Path(sys.argv[0]).stem.replace("_", "-")

_parser = argparse.ArgumentParser(
    description=sys.modules["__main__"].__doc__, epilog="Run it again to resume."
)
_parser.add_argument("--out", type=Path, default=Path("runs"), help="a folder (default: runs)")
FOLDER: Path = _parser.parse_args().out
FOLDER.mkdir(parents=True, exist_ok=True)


def resumable(stage: str = "fit") -> dict[str, Any]:
    """The options that make one call of `fit` repeat, and survive being stopped."""
    return {"seed": 0, "checkpoint": FOLDER / f"{NAME}.{stage}.checkpoint"}


def publish(model: Any, data: str, score: Callable[[Any], dict[str, Any]]) -> None:
    """Save the model with weights in half precision, and score it as that file holds it."""
    path = FOLDER / f"{NAME}.safetensors"
    model.save(path, half=True)
    recipe = f"models/{Path(sys.argv[0]).name}"
    card = {"model": repr(model), "data": data, "recipe": recipe, "score": score(pz.load(path))}
    path.with_suffix(".json").write_text(text := json.dumps(card, indent=2) + "\n")
    print(text)


def likelihood(method: str) -> Callable[[Any], dict[str, Any]]:
    def score(model: Any) -> dict[str, Any]:
        found = model.log_likelihood(pz.datasets.binarized_mnist().test, method, seed=0)
        return {"of": "log-likelihood of the fixed binarized test set", **found.as_dict()}

    return score


def error_rate(model: Any) -> dict[str, Any]:
    mnist = pz.datasets.mnist()
    wrong = int((model.predict(mnist.test) != mnist.test_labels).sum())
    return {"of": "percent of the test images misclassified", "value": wrong / 100}
