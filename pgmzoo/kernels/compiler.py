"""How every kernel is compiled."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# LLVM vectorises a loop only if it may reorder sums and need not check for division by zero.
_OPTIONS = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy", "nogil": True}
_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # Wrappers are slow to compile.

# Numba compiles a function anew for each constant passed to it. These casts prevent that.
as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]
as_bool: Callable[[Any], bool] = np.bool_  # type: ignore[assignment]


def inlined(function: Function) -> Function:
    """Compile a scalar helper into the loops that call it."""
    return numba.njit(function, forceinline=True, **_INNER, **_OPTIONS)


def inner(function: Function) -> Function:
    """Compile a loop that only other kernels call. Calling it from Python would crash."""
    return numba.njit(function, **_INNER, **_OPTIONS)


def cached(**options: Any) -> Callable[[Function], Function]:
    options |= _OPTIONS | {"no_cfunc_wrapper": True}

    def compile_once(function: Function) -> Function:
        try:
            return numba.njit(function, cache=True, **options)
        except RuntimeError:  # Neither the installation nor the user's cache folder can be written.
            return numba.njit(function, **options)

    return compile_once


def serial(function: Function) -> Function:
    """Compile a kernel that runs on the calling thread."""
    return cached()(function)


def aligned(*shape: int) -> Array:
    """An unfilled float32 array that starts on a cache line, which NumPy does not promise."""
    size = math.prod(shape)
    spare = np.empty(size + 16, np.float32)
    skip = -spare.ctypes.data % 64 // 4
    return spare[skip : skip + size].reshape(shape)


# glibc hands freed memory back to the system, to be faulted in again at the next update, until it
# has seen a larger block freed (mallopt(3), on the dynamic M_MMAP_THRESHOLD). This shows it one.
np.empty(31 * 2**20, np.uint8)
