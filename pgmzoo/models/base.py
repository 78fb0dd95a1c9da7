"""What all models share: their columns, their history and their files."""

from dataclasses import asdict, replace
from typing import Any, ClassVar, Self

import torch
from torch import Generator, Tensor

from pgmzoo.core.checks import check_count
from pgmzoo.core.columns import Columns
from pgmzoo.core.files import PathLike, write_tensors
from pgmzoo.core.kinds import columns_for
from pgmzoo.core.randomness import make_generator
from pgmzoo.inference.history import History


class Model(torch.nn.Module):
    """A model of rows of data."""

    family: ClassVar[str]  # Its name in files.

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
        description = {
            "family": self.family,
            "config": self._config(),
            "columns": self.columns.names,
            "history": asdict(self.history),
            **self._additions(),
            **({"table": learned} if (learned := self.columns.learned()) else {}),
        }
        self._check_finite()
        tensors = self.state_dict()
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
        if table := description.get("table"):
            count = config.get("n_visible") or config["sizes"][0]
            config = config | {
                "visible": columns_for(
                    check_count("its width", count, most=2**24), config["visible"], table
                )
            }
        with torch.device("meta"):  # A damaged description must not be able to claim memory.
            model = cls(**config)
            model._rebuild(description)
        full = {name: t.float() if t.dtype == torch.half else t for name, t in tensors.items()}
        model.load_state_dict(full, assign=True)
        model._check_finite()
        if (names := description["columns"]) is not None and len(names) != model.n_visible:
            raise ValueError(f"it names {len(names)} of {model.n_visible} columns")
        model.columns = replace(model.columns, names=names)
        model.history = History(**description["history"])
        return model

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.extra_repr()})"

    def _config(self) -> dict[str, Any]:
        """The constructor's arguments."""
        raise NotImplementedError

    def _additions(self) -> dict[str, Any]:
        """A description of the parts that training has added to what the constructor makes."""
        return {}

    def _rebuild(self, description: dict[str, Any]) -> None:
        """Add those parts, to receive their parameters."""

    def _generator(self, seed: int | None) -> Generator:
        return make_generator(seed, next(self.parameters()).device)

    def _check_finite(self) -> None:
        for name, parameter in self.named_parameters():
            # The sum is one fast pass, and is finite only if every term is.
            if not parameter.detach().sum().isfinite():
                raise ValueError(f"the model's {name} is not finite")
