"""Model files: safetensors with a versioned description, written atomically."""

import json
import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import safetensors
import safetensors.torch
from torch import Tensor

FORMAT = 1
RESUMING = "checkpoint/"  # Begins the names of the tensors that only a resumed fit needs.
PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A file to write, which takes the place of `path` only once it is whole and on disk."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    partial = target.with_name(_partial_name(target, secrets.token_hex(8)))
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def clear_partials(path: PathLike) -> None:
    """Remove what killed writers of this file have left."""
    target = Path(path).resolve()
    for partial in target.parent.glob(_partial_name(target, "*")):
        partial.unlink(missing_ok=True)


def _partial_name(target: Path, token: str) -> str:
    return f".{zlib.crc32(os.fsencode(target.name)):08x}.{token}.partial"


def write_tensors(path: PathLike, tensors: dict[str, Tensor], description: dict[str, Any]) -> None:
    if (suffix := Path(path).suffix.lower()) in (".bif", ".uai", ".tsp"):
        raise ValueError(f"models are saved as safetensors, so the name cannot end in {suffix}")
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {"pgmzoo": json.dumps({"format": FORMAT, **description})}
    with replacing(path) as file:
        file.write(safetensors.torch.save(plain, metadata))


def read_tensors(path: PathLike) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and the description that `write_tensors` stored."""
    Path(path).open("rb").close()  # Python's errors name the file and the cause.
    try:
        with safetensors.safe_open(path, "pt") as file:
            description = _description(path, file.metadata() or {})
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, description
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is truncated, damaged or not a model file ({error})") from None


def _description(path: PathLike, metadata: dict[str, str]) -> dict[str, Any]:
    if "pgmzoo" not in metadata:
        raise ValueError(f"{path} is a safetensors file, but not a pgmzoo model")
    try:
        description = json.loads(metadata["pgmzoo"])
        newer = description["format"] > FORMAT
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ValueError(f"{path} is damaged: its description cannot be read") from None
    if newer:
        raise ValueError(
            f"{path} has format {description['format']} and this pgmzoo reads up to {FORMAT}; "
            "upgrade pgmzoo"
        )
    return description
