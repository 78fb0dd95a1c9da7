"""What all models share: their columns, their history and their files."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any, ClassVar, Self

import torch
from torch import Generator, Tensor

from pgmzoo.core.columns import Columns
from pgmzoo.core.files import RESUMING, PathLike, write_tensors
from pgmzoo.core.kinds import columns_for
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.rows import checksum
from pgmzoo.inference.history import History
from pgmzoo.models import descriptions


class Model(torch.nn.Module):
    """A model of rows of data."""

    family: ClassVar[str]  # Its name in files.
    _left_by: tuple[str, int] | None = None  # The `_mark` at the end of its last checkpointed fit.

    def __init__(self, n_visible: int) -> None:
        super().__init__()
        self.columns = Columns(n_visible)
        self.history = History()

    @property
    def n_visible(self) -> int:
        return self.columns.count

    def save(self, path: PathLike, *, half: bool = False) -> None:
        """Write the model to a safetensors file, which `pgmzoo.load` opens.

        A file already at `path` is replaced only once the new one is complete. `half` rounds
        the weight matrices to 16 bits, which halves the file; they open as float32.
        """
        tensors, description = self._contents()
        for name, weight in self.named_parameters() if half else ():
            if weight.ndim == 2:
                tensors[name] = weight.detach().half()
                if not tensors[name].isfinite().all():
                    raise ValueError(f"the model's {name} is too large for half precision")
        write_tensors(path, tensors, description)

    @classmethod
    def restore(cls, tensors: dict[str, Tensor], description: dict[str, Any]) -> Self:
        """The model that `save` described."""
        config = description["config"]
        own = {name: t for name, t in tensors.items() if not name.startswith(RESUMING)}
        own = {name: t.float() if t.dtype == torch.half else t for name, t in own.items()}
        descriptions.check_claims(config, own)
        if table := description.get("table"):
            count = config.get("n_visible") or config["sizes"][0]
            config = config | {"visible": columns_for(count, config["visible"], table)}
        with torch.device("meta"):  # A damaged description must not be able to claim memory.
            model = cls(**config)
            model._rebuild(description)
            descriptions.check_tensors(own, model.state_dict())
        model.load_state_dict(own, assign=True)
        model.columns = replace(model.columns, names=description["columns"])
        descriptions.check_columns(model.columns)
        descriptions.check_history(description["history"])
        model._check_finite()
        model.history = History(**description["history"])
        if "checkpoint" in description:
            model._left_by = model._mark(description["checkpoint"]["id"])
        return model

    def _contents(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        self._check_finite()
        return self.state_dict(), {
            "family": self.family,
            "config": self._config(),
            "columns": self.columns.names,
            "history": asdict(self.history),
            **self._additions(),
            **({"table": learned} if (learned := self.columns.learned()) else {}),
        }

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.extra_repr()})"

    def _mark(self, fit: str) -> tuple[str, int]:
        """A fit, and the weights as they stand. Each `fine_tune` makes its predictor anew."""
        own = (p for name, p in self.named_parameters() if not name.startswith("predictor."))
        return fit, checksum(own)

    def _config(self) -> dict[str, Any]:
        """The constructor's arguments."""
        raise NotImplementedError

    def _additions(self) -> dict[str, Any]:
        """A description of the parts that training has added to what the constructor makes."""
        return {}

    def _rebuild(self, description: dict[str, Any]) -> None:
        """Add those parts, to receive their parameters."""

    @property
    def _like(self) -> Tensor:
        """A parameter, for its type and its device."""
        return next(_parameters(self))

    def _generator(self, seed: int | None) -> Generator:
        return make_generator(seed, self._like.device)

    def _check_finite(self) -> None:
        # A sum is one fast pass, and is finite only if every term is.
        if not all(math.isfinite(p.detach().sum()) for p in _parameters(self)):
            name = next(n for n, p in self.named_parameters() if not p.detach().sum().isfinite())
            raise ValueError(f"the model's {name} is not finite")


def _parameters(module: torch.nn.Module) -> Iterator[Tensor]:
    """Those of `Module.parameters`, which takes longer to list them than a small call does."""
    modules = [module]
    while modules:
        module = modules.pop()
        for parameter in module._parameters.values():
            if parameter is not None:
                yield parameter
        modules += [part for part in reversed(module._modules.values()) if part is not None]
