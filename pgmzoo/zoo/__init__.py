"""The pretrained models: for each name a `.safetensors` file, and a `.json` card about it."""

import json
import os
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).parent


def catalogue() -> dict[str, dict[str, Any]]:
    """For each name that `pgmzoo.load` takes, its `model`, `data`, `recipe` and `score`."""
    cards = sorted(_FOLDER.glob("*.json"), key=lambda card: card.stem)
    return {card.stem: json.loads(card.read_text("utf-8")) for card in cards}


def locate(name: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """The file of a model. A file that has this name comes before the zoo's entry."""
    path = Path(name)
    if path.is_file() or path.suffix or path.name != os.fspath(name):
        return name
    if path.name not in (known := catalogue()):
        raise FileNotFoundError(
            f"{name} is neither a file nor in the zoo, which has {', '.join(known) or 'no models'}"
        )
    return _FOLDER / f"{name}.safetensors"
