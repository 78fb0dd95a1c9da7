"""Reading rows of data. A file's content tells its format, whatever its name."""

import io
import math
import os
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pandas as pd
import torch

from pgmzoo.core.columns import Name
from pgmzoo.core.files import PathLike
from pgmzoo.core.rows import is_frame
from pgmzoo.io import arrays, foreign
from pgmzoo.io.doubts import warn_of_doubts
from pgmzoo.io.limits import check_dense, gunzipped, unzipped
from pgmzoo.io.tables import Request, Table
from pgmzoo.io.text import read_text

_GZIP, _NPY, _ZIP, _OLD_EXCEL = b"\x1f\x8b", b"\x93NUMPY", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_LARGE = 2**26  # Bytes of a `.npy` file that is worth mapping.


def read_data(
    path: PathLike,
    *,
    aside: Name | Sequence[Name] = (),
    text: Name | Sequence[Name] = (),
    header: bool | None = None,
    part: str | None = None,
) -> Any:
    """The rows in a text table, or in an Excel, Parquet, NumPy, MATLAB, IDX or aligned FASTA file.

    The file may be gzipped. Values are not rescaled, images become one row each, true/false and
    yes/no become 1 and 0, and empty cells are NaN.

    Args:
        aside: Identifier or label columns, which become the index and so are not modelled. Without
            a header, columns are numbered from 0.
        text: Columns of categories that must stay text, although they look like numbers.
        header: Whether a text table or a sheet begins with its columns' names. By default that is
            worked out, and refused where it is unclear.
        part: The sheet, array or variable, if the file has several.

    Returns:
        A data frame if the file has names or text, a SciPy matrix if it is sparse, and otherwise a
        tensor of shape (rows, columns). Numbers are float32, or float64 if that would round any.
    """
    aside, text = ([given] if isinstance(given, Name) else list(given) for given in (aside, text))
    rows, beside, *_ = read_table(path, Request(aside, text, header, part))
    if beside is None:
        return torch.from_numpy(rows) if isinstance(rows, np.ndarray) else rows
    index = pd.MultiIndex.from_frame(beside) if beside.shape[1] > 1 else pd.Index(beside.iloc[:, 0])
    return rows.set_axis(index.set_names([name if name != "" else None for name in index.names]))


def read_table(path: PathLike, request: Request) -> Table:
    with open(path, "rb") as opened:
        try:
            table = _plain(_parse(opened, path, request), request)
        except UnicodeError:
            raise ValueError(
                f"cannot read {path}: it is not UTF-8 text, nor in a known binary format; "
                "a spreadsheet can save it as CSV UTF-8"
            ) from None
        except ValueError as error:
            raise ValueError(f"cannot read {path}: {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # Each library has errors of its own for a broken file.
            raise ValueError(f"cannot read {path}: it is truncated or damaged ({error})") from error
    if not request.verbatim and (is_frame(table.rows) or isinstance(table.rows, np.ndarray)):
        warn_of_doubts(table.rows, path)
    return table


def _parse(file: IO[bytes], path: PathLike, request: Request) -> Any:
    if not file.seekable():  # A pipe.
        file = io.BytesIO(file.read())
    size = file.seek(0, os.SEEK_END)
    if packed := _start(file).startswith(_GZIP):
        file, size = gunzipped(file)
    start = _start(file)
    if start.startswith(_ZIP):
        archive = unzipped(file)
        if "xl/workbook.xml" in archive.namelist():
            return foreign.read_excel(file, request)
        return arrays.read_npz(archive, request.part)
    if start.startswith(b"MATLAB") and start[126:] in (b"IM", b"MI"):
        return arrays.read_mat(file, size, request.part)
    if start.startswith(_NPY):
        mapped = request.mapped and size >= _LARGE and not packed and os.path.isfile(path)
        return arrays.read_npy(file, size, path if mapped else None)
    if start.startswith(b"PAR1\x15"):
        return foreign.read_parquet(file, size, request)
    if len(start) >= 6 and start[:2] == b"\0\0" and start[2] in arrays.IDX_TYPES:
        return arrays.read_idx(file, size)
    if start.startswith(_OLD_EXCEL):
        raise ValueError("it is an old or an encrypted workbook; save it as a plain .xlsx")
    text = io.TextIOWrapper(file, encoding="utf-8-sig")
    fasta = start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b">")
    return foreign.read_fasta(text) if fasta else read_text(text, request)


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(128)
    file.seek(0)
    return start


def _plain(found: Any, request: Request) -> Table:
    """Whatever a parser gave as a table, with an array in place of a frame that adds nothing."""
    table = found if isinstance(found, Table) else _from_array(found, request)
    if 0 in (rows := table.rows).shape:
        raise ValueError("it has no rows" if rows.shape[0] == 0 else "it has no columns")
    bare = is_frame(rows) and not table.named and table.aside is None and not request.verbatim
    if bare and all(kind.kind == "f" for kind in rows.dtypes):
        return Table(rows.to_numpy().copy())
    return table


def _from_array(array: Any, request: Request) -> Table:
    if array.ndim == 0 or array.dtype.kind == "c":
        raise ValueError("it must hold rows of real numbers")
    if not isinstance(array, np.ndarray):
        if not request.aside:
            return Table(array)
        check_dense(array.shape)
        array = array.toarray()
    if array.dtype.names:
        return foreign.from_frame(pd.DataFrame(array), request)
    array = array.reshape(len(array), math.prod(array.shape[1:]))
    if request.aside or array.dtype.kind not in "biuf":
        array = array.astype(str) if array.dtype.kind == "S" else array
        return foreign.from_frame(pd.DataFrame(array), request)
    if isinstance(array, np.memmap):
        return Table(array)
    return Table(np.require(arrays.narrowed(array), requirements=["C", "W"]))
