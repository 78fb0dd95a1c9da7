"""How kernels share their work among threads.

Numba compiles each `prange` loop, with all that it calls, three times over. So there is only one,
and `spread` hands it the address of a task.
"""

import threading
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, cast

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic

from pgmzoo.kernels import forks
from pgmzoo.kernels.compiler import Array, Function, as_int, cached, inlined, serial

_WORTH_SHARING = 200_000  # Multiplications; fewer are done before a second thread has begun.
# Left to itself Numba also spreads array expressions, at a cost in compile time.
_ONLY_PRANGE = dict.fromkeys(["comprehension", "numpy", "reduction", "setitem", "stencil"], False)
_turn = threading.Lock()
_setting = threading.local()  # Numba keeps its thread count per calling thread.


def threads_for(work: float) -> int:
    """For so many multiplications: as many as torch has, so that one setting governs both."""
    wanted = torch.get_num_threads()
    if getattr(_setting, "wanted", None) != wanted:
        _setting.wanted, _setting.threads = wanted, min(wanted, numba.config.NUMBA_NUM_THREADS)
        numba.set_num_threads(_setting.threads)
        # Numba's first start sets the count of the OpenMP runtime that it may share with torch.
        if torch.get_num_threads() != wanted:
            torch.set_num_threads(wanted)
    return 1 if forks.in_child or work < _WORTH_SHARING else _setting.threads


def parallel(function: Function) -> Function:
    """Compile a kernel that calls `spread`. Its last argument comes from `threads_for`."""
    kernel = serial(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        # Numba's own pool, which serves where OpenMP is lacking, takes one caller at a time.
        if arguments[-1] > 1 and numba.threading_layer() == "workqueue":
            with _turn:
                return kernel(*arguments)
        return kernel(*arguments)

    return cast(Function, call)


@inlined
def share(whole: range, part: int, parts: int) -> range:
    first, count = whole.start, len(whole)
    return range(first + count * part // parts, first + count * (part + 1) // parts)


@partial(numba.njit, inline="always")  # As a function of its own, it would compile its task again.
def spread(
    task: Callable[..., None], whole: range, threads: int, arguments: tuple[Any, ...]
) -> None:
    """Call `task(part, *arguments)` for consecutive parts of `whole`, one on each thread."""
    address, stored = _entry(task, arguments)
    if _run_parts(address, stored, whole.start, whole.stop, min(len(whole), threads)):
        raise MemoryError


@serial
def _run_parts(address: int, stored: int, first: int, end: int, threads: int) -> bool:
    if threads <= 1:
        return threads > 0 and _enter(address, stored, range(first, end))
    failed = np.empty(threads, np.bool_)
    _launch(address, stored, first, end, failed)
    return bool(failed.any())


@cached(parallel=_ONLY_PRANGE)
def _launch(address: int, stored: int, first: int, end: int, failed: Array) -> None:
    for part in prange(len(failed)):
        failed[part] = _enter(address, stored, share(range(first, end), as_int(part), len(failed)))


_ENTRY = types.none, (types.intp, types.range_state64_type)  # Its result, and its arguments.


@intrinsic
def _entry(typing: Any, task: Any, arguments: Any) -> Any:
    """The addresses of a function that runs `task` on a part, and of its other arguments."""
    signature = typing.resolve_function_type(task, (types.range_state64_type, *arguments), {})

    def generate(context: Any, builder: Any, own: Any, args: Any) -> Any:
        stored = cgutils.alloca_once_value(builder, _borrowed(context, builder, arguments, args[1]))
        kind, name = context.call_conv.get_function_type(*_ENTRY), "task"
        entry = ir.Function(builder.module, kind, builder.module.get_unique_name(name))
        entry.linkage, inside = "internal", ir.IRBuilder(entry.append_basic_block())
        where, part = context.call_conv.decode_arguments(inside, _ENTRY[1], entry)
        rest = cgutils.unpack_tuple(inside, inside.load(inside.inttoptr(where, stored.type)))
        context.get_function(task, signature)(inside, [part, *rest])
        context.call_conv.return_native_none(inside)
        addresses = [builder.ptrtoint(pointer, where.type) for pointer in (entry, stored)]
        return context.make_tuple(builder, own.return_type, addresses)

    return types.UniTuple(types.intp, 2)(task, arguments), generate


@intrinsic
def _enter(_: Any, address: Any, stored: Any, part: Any) -> Any:
    """Call an `_entry`, and say whether it failed."""

    def generate(context: Any, builder: Any, own: Any, args: Any) -> Any:
        entry = builder.inttoptr(args[0], context.call_conv.get_function_type(*_ENTRY).as_pointer())
        return context.call_conv.call_function(builder, entry, *_ENTRY, args[1:])[0].is_error

    return types.boolean(address, stored, part), generate


def _borrowed(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """With arrays that keep no count of their users, which threads would fight over."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    if isinstance(kind, types.BaseTuple):
        parts = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        return context.make_tuple(builder, kind, [_borrowed(context, builder, *p) for p in parts])
    return value
