"""How much a data file may ask for. Sizes are checked before anything is allocated."""

import gzip
import io
import math
import zipfile
from collections.abc import Sequence
from typing import IO, cast

from pgmzoo.core.checks import check_count

_MOST_CELLS = 2**31
_LONGEST_SPARSE_SIDE = 2**26
_ALWAYS_UNPACKED = 2**28  # Bytes.
_KEPT = 2**27  # Up to this many bytes are unpacked only once.
_MOST_PACKING = 250  # Sparse bits pack about 60 to 1, and a bomb about 1000 to 1.


def check_dense(shape: Sequence[int]) -> None:
    # An empty axis must not hide an absurd one.
    check_count("the number of cells", math.prod(max(n, 1) for n in shape), 0, _MOST_CELLS)


def check_sparse(shape: Sequence[int]) -> None:
    check_count("a side of the sparse matrix", int(max(shape)), 0, _LONGEST_SPARSE_SIDE)


def check_packing(unpacked: int, packed: int) -> None:
    if unpacked > max(_ALWAYS_UNPACKED, _MOST_PACKING * packed):
        raise ValueError(
            f"it unpacks to over {_ALWAYS_UNPACKED >> 20} MB and {_MOST_PACKING} times its size, "
            "which is past the limit; if you trust it, store it without compression"
        )


def gunzipped(packed: IO[bytes]) -> tuple[IO[bytes], int]:
    """The content of a gzip file, and its size. Only unpacking tells, as the trailer may lie."""
    file, kept, size = gzip.GzipFile(fileobj=packed), io.BytesIO(), 0
    while part := file.read(2**20):
        size += len(part)
        check_packing(size, packed.tell())
        if size <= _KEPT:
            kept.write(part)
    return kept if size <= _KEPT else cast(IO[bytes], file), size


def unzipped(packed: IO[bytes]) -> zipfile.ZipFile:
    """A zip archive, whose members give no more bytes than they declare."""
    archive = zipfile.ZipFile(packed)
    check_packing(sum(member.file_size for member in archive.infolist()), packed.seek(0, 2))
    return archive
