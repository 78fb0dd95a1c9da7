"""Opening saved models."""

from pgmzoo.core.files import PathLike, read_tensors
from pgmzoo.models.rbm import RBM

_FAMILIES = {family.family: family for family in [RBM]}


def load(path: PathLike) -> RBM:
    """The model that `save` wrote to `path`, on the CPU. Nothing in the file is run."""
    tensors, description = read_tensors(path)
    family = description.get("family")
    if not isinstance(family, str) or family not in _FAMILIES:
        raise ValueError(f"{path} holds a model of the unknown family {family!r}")
    try:
        return _FAMILIES[family].restore(tensors, description)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{path} is damaged: {' '.join(str(error).split())}") from None
