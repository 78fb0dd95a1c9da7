"""Arrays in binary files: `.npy`, `.npz`, `.mat` and IDX."""

import math
import zipfile
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from pgmzoo.core.files import PathLike
from pgmzoo.io.limits import check_dense, check_packing, check_sparse

IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_NOT_MATRICES = {"cell", "struct", "char", "object", "function", "opaque", "unknown"}


def choose_part(names: Sequence[str], part: str | None, what: str) -> str:
    """The sheet, array or variable that is asked for, or else the only one."""
    if not names:
        raise ValueError(f"it has no {what} with data")
    if part in names or (part is None and len(names) == 1):
        return part or names[0]
    fault = f"more than one {what}" if part is None else f"no {what} {part!r}"
    raise ValueError(f"it has {fault}; choose with part= from {', '.join(map(repr, names))}")


def read_npy(file: IO[bytes], size: int, mapped: PathLike | None = None) -> NDArray[Any]:
    """With its path as `mapped`, the array stays on the disk."""
    formats = np.lib.format
    early = formats.read_magic(file) == (1, 0)
    shape, _, kind = (formats.read_array_header_1_0 if early else formats.read_array_header_2_0)(
        file
    )
    if kind.hasobject:
        raise ValueError("it holds pickled objects, which could run code")
    _check_promise(shape, kind.itemsize, size - file.tell())
    if mapped:
        return np.load(mapped, mmap_mode="r")
    check_dense(shape)
    file.seek(0)
    return formats.read_array(file)


def read_npz(archive: zipfile.ZipFile, part: str | None) -> Any:
    def array(name: str) -> NDArray[Any]:
        with archive.open(f"{name}.npy") as file:
            return read_npy(file, archive.getinfo(f"{name}.npy").file_size)

    names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
    if not {"format", "shape", "data"} <= set(names):
        return array(choose_part(names, part, "NumPy array"))
    from scipy import sparse

    check_sparse({name: array(name) for name in names}["shape"].tolist())  # No header may lie.
    assert archive.fp is not None
    archive.fp.seek(0)
    return _sound(sparse.load_npz(archive.fp))


def read_mat(file: IO[bytes], size: int, part: str | None) -> Any:
    from scipy.io import loadmat, whosmat
    from scipy.io.matlab import matfile_version

    if matfile_version(file)[0] == 2:
        raise ValueError("it has MATLAB's format 7.3; save it there with -v7")
    found = {name: about for name, *about in whosmat(file) if about[1] not in _NOT_MATRICES}
    name = choose_part(list(found), part, "variable")
    shape, kind = found[name]
    if kind == "sparse":
        check_sparse(shape)
    else:
        check_dense(shape)
        check_packing(math.prod(shape), size)
    matrix = loadmat(file, variable_names=[name])[name]
    return matrix if isinstance(matrix, np.ndarray) else _sound(matrix)


def read_idx(file: IO[bytes], size: int) -> NDArray[Any]:
    *_, code, dimensions = file.read(4)
    shape = np.frombuffer(file.read(4 * dimensions), ">u4", dimensions).tolist()
    kind = np.dtype(IDX_TYPES[code])
    _check_promise(shape, kind.itemsize, size - file.tell())
    check_dense(shape)
    return np.frombuffer(file.read(), kind).reshape(shape)


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """As float32 if that changes no value, and otherwise as float64."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32, copy=False)
    if np.can_cast(values.dtype, np.float32) or not ((single != values) & (single == single)).any():
        return single
    return values.astype(np.float64, copy=False)


def _check_promise(shape: Sequence[int], itemsize: int, following: int) -> None:
    if (promised := math.prod(shape) * itemsize) != following:
        raise ValueError(f"its header promises {promised:,} bytes, but {following:,} follow")


def _sound(matrix: Any) -> Any:
    """SciPy's compiled code trusts the indices, which here come from a file."""
    from scipy import sparse

    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return sparse.csr_array(matrix)
