"""How every kernel is compiled, and how many threads it gets."""

import math
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
import torch
from numpy.typing import NDArray

from pgmzoo.kernels import forks

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# LLVM vectorises a loop only if it may reorder sums and need not check for division by zero.
_OPTIONS = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy", "nogil": True}
_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}  # Wrappers are slow to compile.
# Left to itself Numba also spreads array expressions, at a cost in compile time.
_ONLY_PRANGE = dict.fromkeys(["comprehension", "numpy", "reduction", "setitem", "stencil"], False)
_turn = threading.Lock()
_setting = threading.local()  # Numba keeps its thread count per calling thread.

# Numba compiles a function anew for each constant and each unsigned `prange` index passed to it.
# These casts prevent that.
as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]
as_bool: Callable[[Any], bool] = np.bool_  # type: ignore[assignment]


def inlined(function: Function) -> Function:
    """Compile a scalar helper into the loops that call it."""
    return numba.njit(function, forceinline=True, **_INNER, **_OPTIONS)


def inner(function: Function) -> Function:
    """Compile a loop that only other kernels call. Calling it from Python would crash."""
    return numba.njit(function, **_INNER, **_OPTIONS)


def inner_parallel(function: Function) -> Function:
    """Compile such a loop with a `prange`, for kernels that run only on several threads."""
    return numba.njit(function, parallel=dict(_ONLY_PRANGE), **_OPTIONS)


def serial(function: Function) -> Function:
    """Compile a kernel that runs on the calling thread."""
    return _cached(function)


def parallel(function: Function) -> Function:
    """Compile a kernel whose `prange` is spread over threads, or after a fork is a plain loop."""
    spread = _cached(function, parallel=dict(_ONLY_PRANGE))
    twin = FunctionType(function.__code__, function.__globals__)
    twin.__qualname__ += "_serial"  # The cache knows a function by its name, not by its options.
    plain = serial(twin)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if forks.in_child:
            return plain(*arguments)
        use_threads()
        # Numba's own pool, which serves where OpenMP is lacking, takes one caller at a time.
        with _turn if numba.threading_layer() == "workqueue" else nullcontext():
            return spread(*arguments)

    return cast(Function, call)


def _cached(function: Function, **options: Any) -> Function:
    options |= _OPTIONS | {"no_cfunc_wrapper": True}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # Neither the installation nor the user's cache folder can be written.
        return numba.njit(function, **options)


def use_threads() -> int:
    """Give the kernels as many threads as torch has, so that one setting governs both."""
    if forks.in_child:
        return 1
    wanted = torch.get_num_threads()
    if getattr(_setting, "wanted", None) != wanted:
        _setting.wanted, _setting.threads = wanted, min(wanted, numba.config.NUMBA_NUM_THREADS)
        numba.set_num_threads(_setting.threads)
        # Numba's first start sets the count of the OpenMP runtime that it may share with torch.
        if torch.get_num_threads() != wanted:
            torch.set_num_threads(wanted)
    return _setting.threads


def aligned(*shape: int) -> Array:
    """An unfilled float32 array that starts on a cache line, which NumPy does not promise."""
    size = math.prod(shape)
    spare = np.empty(size + 16, np.float32)
    skip = -spare.ctypes.data % 64 // 4
    return spare[skip : skip + size].reshape(shape)


# glibc hands freed memory back to the system, to be faulted in again at the next update, until it
# has seen a larger block freed (mallopt(3), on the dynamic M_MMAP_THRESHOLD). This shows it one.
np.empty(31 * 2**20, np.uint8)
