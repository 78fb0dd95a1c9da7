"""Reading and writing rows of data."""

import gzip
import math
import re
import zlib
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from pgmzoo.core.files import PathLike, replacing
from pgmzoo.core.rows import Data, as_tensor, is_frame

_GZIP, _NPY, _ZIP = b"\x1f\x8b", b"\x93NUMPY", b"PK\x03\x04"
_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".amat": " ", ".txt": " "}


def read_data(path: PathLike) -> Any:
    """The rows in a text table (CSV, TSV, `.amat`), an IDX file or a `.npy` file, gzipped or not.

    Returns a data frame if the file names its columns, and otherwise a float32 tensor of shape
    (rows, columns); images become one row each. Values are not rescaled, and empty cells are NaN.
    """
    from pgmzoo.io.tables import read_table

    try:
        with _open(path) as file:
            start = file.read(6)
            file.seek(0)
            if start == _NPY:
                rows = np.load(file, allow_pickle=False)
            elif len(start) == 6 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES:
                rows = _read_idx(file)
            elif start.startswith(_ZIP):
                raise ValueError("it is a workbook or an archive; save the table as CSV or .npy")
            else:
                rows = read_table(file)
        if is_frame(rows):
            return rows
        return as_tensor(rows.reshape(len(rows), math.prod(rows.shape[1:])), "it")
    except UnicodeDecodeError:
        raise ValueError(f"cannot read {path}: it is not UTF-8 text, IDX or .npy") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"cannot read {path}: it is truncated or damaged ({error})") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def _open(path: PathLike) -> IO[bytes]:
    with open(path, "rb") as file:
        zipped = file.read(2) == _GZIP
    return cast(IO[bytes], gzip.open(path) if zipped else open(path, "rb"))


def _read_idx(file: IO[bytes]) -> NDArray[Any]:
    *_, kind, dimensions = file.read(4)
    shape = np.frombuffer(file.read(4 * dimensions), ">u4", dimensions).tolist()
    content, size = file.read(), math.prod(shape) * np.dtype(_IDX_TYPES[kind]).itemsize
    if len(content) != size:
        raise ValueError(f"its header promises {size:,} bytes, but {len(content):,} follow")
    return np.frombuffer(content, _IDX_TYPES[kind]).reshape(shape)


def data_format(path: PathLike) -> str:
    """The format that a file name asks for: a suffix such as ".csv", or ".idx"."""
    name = Path(path).name.lower().removesuffix(".gz")
    suffix = ".idx" if re.search(r"[.-]idx(\d-ubyte)?$", name) else Path(name).suffix
    if suffix not in (known := [*_SEPARATORS, ".npy", ".idx"]):
        raise ValueError(f"cannot tell the format of {path}: end it in one of {', '.join(known)}")
    return suffix


def write_data(path: PathLike, rows: Data) -> None:
    """Write rows in the format that the name asks for, gzipped if it ends in `.gz`."""
    from pgmzoo.io.tables import write_table

    suffix = data_format(path)
    with replacing(path) as plain:
        zipped = str(path).lower().endswith(".gz")
        file = cast(IO[bytes], gzip.GzipFile("", "wb", 6, plain, mtime=0)) if zipped else plain
        if suffix == ".npy":
            np.save(file, _smallest(rows))
        elif suffix == ".idx":
            values = _smallest(rows)
            kind = {"u": 8, "i": 9, "f": 14}[values.dtype.kind]
            file.write(bytes([0, 0, kind, 2]) + np.array(values.shape, ">u4").tobytes())
            file.write(values.astype(_IDX_TYPES[kind]).tobytes())
        else:
            header = rows.columns if is_frame(rows) and suffix in (".csv", ".tsv") else None
            write_table(file, rows, header, _SEPARATORS[suffix])
        if zipped:
            file.close()


def _smallest(rows: Data) -> NDArray[Any]:
    from pgmzoo.io.tables import as_digits

    if (digits := as_digits(rows)) is None:
        return as_tensor(rows, "a .npy or IDX file", precise=True).numpy()
    return digits if (digits < 0).any() else digits.view(np.uint8)
