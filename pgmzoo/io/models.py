"""Opening saved models."""

from importlib import import_module
from pathlib import Path
from typing import Any

from pgmzoo.core.files import PathLike, read_tensors
from pgmzoo.zoo import locate

# A family is imported only when it is met, as the directed ones bring in Pyro.
_FAMILIES = {
    "rbm": ("rbm", "RBM"),
    "sbn": ("sbn", "SBN"),
    "dbn": ("dbn", "DBN"),
    "dbm": ("dbm", "DBM"),
    "boltzmann-machine": ("boltzmann", "BoltzmannMachine"),
    "autoencoder": ("autoencoder", "DeepAutoencoder"),
    "hopfield": ("hopfield", "Hopfield"),
    "bayes-net": ("bayes_net", "BayesNet"),
}
_OUTSIDE = {".bif": "bif", ".uai": "uai", ".tsp": "tsplib"}


def load(path: PathLike, *, guide: Any = None) -> Any:
    """The model that `save` wrote to `path`, on the CPU, or the one in an outside format.

    Those are `.bif` (a `BayesNet`), `.uai` (a `BoltzmannMachine`) and `.tsp` (a
    `TravellingSalesman`). The name of a pretrained model, such as "rbm-mnist", gives that model;
    `pgmzoo list` shows them.

    Nothing in a file is run. So an SBN saved with a guide of your own modules needs modules like
    them as `guide`, which then receive the saved parameters.
    """
    path = locate(path)
    if kind := _OUTSIDE.get(Path(path).suffix.lower()):
        parse = getattr(import_module(f"pgmzoo.io.{kind}"), f"parse_{kind}")
        try:
            # Only a BIF file has text that matters.
            return parse(
                Path(path).read_text("utf-8-sig", "strict" if kind == "bif" else "replace")
            )
        except ValueError as error:
            raise ValueError(f"cannot read {path}: {error}") from None
    if Path(path).suffix.lower() == ".gz" and Path(Path(path).stem).suffix.lower() in _OUTSIDE:
        raise ValueError(f"{path} is compressed; unpack it first")
    tensors, description = read_tensors(path)
    family, config = description.get("family"), description.get("config")
    if not isinstance(family, str) or family not in _FAMILIES:
        raise ValueError(f"{path} holds a model of the unknown family {family!r}")
    if isinstance(config, dict) and config.get("guide") == "own":
        if guide is None:
            raise ValueError(
                f"{path} was saved with its owner's guide; pass one like it as `guide`"
            )
        config["guide"] = guide
    elif guide is not None:
        raise ValueError(f"{path} was not saved with a guide of your own")
    module, name = _FAMILIES[family]
    try:
        return getattr(import_module(f"pgmzoo.models.{module}"), name).restore(tensors, description)
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError, OverflowError) as e:
        fault = "is damaged" if guide is None else "is damaged or does not fit this guide"
        raise ValueError(f"{path} {fault}: {' '.join(str(e).split())}") from None
