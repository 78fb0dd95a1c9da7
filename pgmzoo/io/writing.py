"""Writing rows of data, in the format that a file's name asks for."""

import csv
import gzip
import io
import re
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgmzoo.core.checks import check_count
from pgmzoo.core.files import PathLike, replacing
from pgmzoo.core.rows import Data, as_tensor, is_frame
from pgmzoo.io.arrays import IDX_TYPES, narrowed
from pgmzoo.io.cells import guarded

SEPARATORS = {".csv": ",", ".tsv": "\t", ".amat": " ", ".txt": " "}
ARRAYS = [".npy", ".idx"]
_FORMATS = [*SEPARATORS, ".xlsx", ".parquet", ".fasta", *ARRAYS]
_CELLS_AT_A_TIME = 2**20


def data_format(path: PathLike) -> str:
    """The format that a file name asks for: a suffix such as ".csv", or ".idx"."""
    name = Path(path).name.lower().removesuffix(".gz")
    suffix = ".idx" if re.search(r"[.-]idx(\d-ubyte)?$", name) else Path(name).suffix
    if suffix not in _FORMATS:
        raise ValueError(f"cannot tell the format of {path}: end it in {', '.join(_FORMATS)}")
    return suffix


def write_data(path: PathLike, rows: Data) -> None:
    """Write rows, gzipped if the name ends in `.gz`. Columns that have names get a header."""
    suffix, frame = data_format(path), as_written(rows)
    with replacing(path) as plain:
        if not str(path).lower().endswith(".gz"):
            return _write(plain, frame, suffix)
        with gzip.GzipFile("", "wb", 6, plain, mtime=0) as packed:
            _write(cast(IO[bytes], packed), frame, suffix)


def as_written(rows: Data) -> Any:
    return rows if is_frame(rows) else pd.DataFrame(rows.cpu() if hasattr(rows, "cpu") else rows)


def as_text(numbers: NDArray[Any]) -> NDArray[Any]:
    """Floats with just the digits that read back the same, and no point after whole ones."""
    places, distinct = pd.factorize(numbers.ravel(), use_na_sentinel=False)
    spelled = [text.removesuffix(".0") for text in distinct.astype(str).tolist()]
    return np.array(spelled, object)[places].reshape(numbers.shape)


def write_text(file: IO[bytes], frame: Any, separator: str, header: bool = True) -> None:
    """A name or a cell that a spreadsheet would run is marked as text."""
    if header := header and _has_names(frame):
        _write_lines(file, [[guarded(str(name)) for name in frame.columns]], separator)
    # Only a header shows an empty last column to be one, and spaces cannot set off an empty cell.
    gap = "" if header and separator != " " else "NA"
    step = max(1, _CELLS_AT_A_TIME // frame.shape[1])
    for part in (frame.iloc[first : first + step] for first in range(0, len(frame), step)):
        if (digits := _as_digits(part)) is None:
            _write_lines(file, _spelled(part, gap), separator)
            continue
        characters = np.full((len(digits), 2 * digits.shape[1]), ord(separator), np.uint8)
        characters[:, ::2], characters[:, -1] = digits + ord("0"), ord("\n")
        file.write(characters.tobytes().replace(b"/", b"-1"))  # "/" comes just before "0".


def _write(file: IO[bytes], frame: Any, suffix: str) -> None:
    if suffix in SEPARATORS:
        write_text(file, frame, SEPARATORS[suffix], header=suffix != ".amat")
    elif suffix == ".npy":
        np.save(file, _smallest(frame))
    elif suffix == ".parquet":
        file.write(frame.rename(columns=str).to_parquet(index=False))
    else:
        {".idx": _write_idx, ".xlsx": _write_excel, ".fasta": _write_fasta}[suffix](file, frame)


def _has_names(frame: Any) -> bool:
    return any(isinstance(name, str) for name in frame.columns) or not all(
        0 <= name < frame.shape[1] for name in frame.columns
    )


def _spelled(frame: Any, gap: str) -> list[list[Any]]:
    """The rows' cells. Columns of one type go together, since tables can be wide."""
    cells, kinds = np.empty(frame.shape, object), frame.dtypes.tolist()
    for kind in set(kinds):
        places = [place for place, own in enumerate(kinds) if own == kind]
        part = frame.iloc[:, places]
        if kind.kind == "f":
            cells[:, places] = as_text(part.to_numpy(f"f{kind.itemsize}", na_value=np.nan))
        else:
            cells[:, places] = np.frompyfunc(guarded, 1, 1)(part.astype(object).to_numpy())
    gaps = frame.isna().to_numpy()
    cells[gaps] = gap
    cells[gaps.all(1)] = "NA"  # An empty row would be skipped in reading.
    return cells.tolist()


def _write_lines(file: IO[bytes], rows: Any, separator: str) -> None:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    file.write(text.getvalue().encode())


def _as_digits(frame: Any) -> NDArray[np.int8] | None:
    """The rows, if all their values are −1, 0 or 1."""
    values = frame.to_numpy()
    if values.dtype.kind not in "iuf" or not np.isin(values, [-1, 0, 1]).all():
        return None
    return values.astype(np.int8, order="C")


def _smallest(frame: Any) -> NDArray[Any]:
    if (digits := _as_digits(frame)) is None:
        return narrowed(as_tensor(frame, "a .npy or IDX file", precise=True).numpy())
    return digits if (digits < 0).any() else digits.view(np.uint8)


def _write_idx(file: IO[bytes], frame: Any) -> None:
    values = _smallest(frame)
    code = next(n for n, kind in IDX_TYPES.items() if values.dtype.str[1:] == kind.lstrip(">"))
    file.write(bytes([0, 0, code, 2]) + np.array(values.shape, ">u4").tobytes())
    file.write(values.astype(IDX_TYPES[code]).tobytes())


def _write_excel(file: IO[bytes], frame: Any) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    def cell(value: Any) -> Any:
        # A sheet keeps 15 digits of a number, and no time zone.
        if (isinstance(value, int) and abs(value) >= 10**15) or getattr(value, "tzinfo", None):
            value = str(value)
        if pd.isna(value) or isinstance(value, int):
            return None if pd.isna(value) else value
        if isinstance(value, float):  # openpyxl would round it to 16 digits.
            typed = WriteOnlyCell(sheet, repr(value).removesuffix(".0"))
            typed.data_type = "n"
            return typed
        if not isinstance(value, str):
            return value
        typed = WriteOnlyCell(sheet, value)
        typed.data_type, typed.quotePrefix = "s", guarded(value) != value  # Never a formula.
        return typed

    check_count("the number of rows in a sheet", len(frame) + 1, most=2**20)
    check_count("the number of columns in a sheet", frame.shape[1], most=2**14)
    rows = [list(frame.columns)] * _has_names(frame) + frame.astype(object).to_numpy().tolist()
    if any(isinstance(v, str) and ILLEGAL_CHARACTERS_RE.search(v) for row in rows for v in row):
        raise ValueError("a sheet cannot hold the control characters in these rows")
    book, content = Workbook(write_only=True), io.BytesIO()
    sheet = book.create_sheet("rows")
    for row in rows:
        sheet.append([cell(value) for value in row])
    book.save(content)
    file.write(content.getvalue())


def _write_fasta(file: IO[bytes], frame: Any) -> None:
    """A first column "id" names the sequences."""
    named = frame.columns[0] == "id"
    letters = frame.iloc[:, int(named) :].to_numpy(object, na_value="?")
    if not all(isinstance(cell, str) and len(cell) == 1 for cell in set(letters.flat)):
        raise ValueError("a FASTA file needs one letter in each cell")
    names = frame.iloc[:, 0] if named else range(1, len(frame) + 1)
    for name, sequence in zip(names, letters, strict=True):
        file.write(f">{name}\n{''.join(sequence)}\n".encode())
