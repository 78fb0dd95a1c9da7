"""64 floats held in vector registers, and bit counting, for use inside kernels.

Numba keeps arrays in memory, so a running sum of rows would be loaded and stored once per row.
A `Lanes` value is a plain LLVM vector, which LLVM splits into the registers that the CPU has.
It takes `+`, `-`, `*` and `/`, with another `Lanes` or a number.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from pgmzoo.kernels.compiler import inlined

WIDTH = 64
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Lanes) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    item = context.get_data_type(signature.args[0].dtype)
    return builder.bitcast(builder.gep(data, [args[1]]), ir.VectorType(item, WIDTH).as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """`array.flat[start : start + WIDTH]` of a contiguous array of float32 or uint16."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        items = builder.load(_address(context, builder, signature, args), align=2)
        return items if array.dtype == types.float32 else builder.uitofp(items, _FLOATS)

    return Lanes()(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """`array.flat[start : start + WIDTH] = lanes`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, lanes), generate


def _call_masked(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in args])
    name = f"llvm.masked.{name}.v{WIDTH}f32.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _first_lanes(builder: Any, count: Any) -> Any:
    ones = builder.sub(builder.shl(count.type(1), count), count.type(1))
    return builder.bitcast(ones, ir.VectorType(ir.IntType(1), WIDTH))


@intrinsic
def _load_first(_: Any, array: Any, start: Any, count: Any, others: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, mask = _address(context, builder, signature, args), _first_lanes(builder, args[2])
        return _call_masked(builder, "load", _FLOATS, [address, ir.IntType(32)(4), mask, args[3]])

    return Lanes()(array, types.intp, types.int64, others), generate


@intrinsic
def _store_first(_: Any, array: Any, start: Any, count: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, mask = _address(context, builder, signature, args), _first_lanes(builder, args[2])
        _call_masked(builder, "store", ir.VoidType(), [args[3], address, ir.IntType(32)(4), mask])

    return types.void(array, types.intp, types.int64, lanes), generate


@inlined
def load_some(array: Any, start: int, count: int, fill: float) -> Any:
    """`load` at most `count` float32, and `fill` the other lanes."""
    if count >= WIDTH:
        return load(array, start)
    return _load_first(array, start, count, from_bits(0) + fill)


@inlined
def store_some(array: Any, start: int, count: int, lanes: Any) -> None:
    """`store` at most `count` lanes."""
    if count >= WIDTH:
        store(array, start, lanes)
    else:
        _store_first(array, start, count, lanes)


@intrinsic
def prefetch(_: Any, array: Any, start: Any) -> Any:
    """Begin loading the cache line of `array.flat[start]`. It is harmless past the array's end."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, number = _address(context, builder, signature, args), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, number(0), number(2), number(1)])  # Read, keep, data.

    return types.void(array, types.intp), generate


def _unary(emit: Callable[[Any, Any], Any], result: Any = None) -> Any:
    def declare(_: Any, value: Any) -> Any:
        return (result or value)(value), lambda _c, builder, _s, args: emit(builder, args[0])

    return intrinsic(declare)


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def spread(value: Any, kind: Any) -> Any:
            if isinstance(kind, Lanes):
                return value
            number = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, _INTEGERS(None))

        return emit(builder, *map(spread, args, signature.args))

    return intrinsic(lambda _, left, right: (Lanes()(left, right), generate))


def _overload(symbol: Any, instruction: str) -> None:
    # "contract" lets a product and a sum become one instruction.
    apply = _binary(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=["contract"]))

    @overload(symbol, jit_options={"forceinline": True})
    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba wants equal signatures.
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)


_overload(operator.add, "fadd")
_overload(operator.sub, "fsub")
_overload(operator.mul, "fmul")
_overload(operator.truediv, "fdiv")


def _call(name: str) -> Callable[[Any, Any], Any]:
    def emit(builder: Any, lanes: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
        return builder.call(function, [lanes])

    return emit


def _power_of_two(builder: Any, whole: Any) -> Any:
    exponent = builder.add(builder.fptosi(whole, _INTEGERS), _INTEGERS([127] * WIDTH))
    return builder.bitcast(builder.shl(exponent, _INTEGERS([23] * WIDTH)), _FLOATS)


def _exponent(builder: Any, lanes: Any) -> Any:
    biased = builder.lshr(builder.bitcast(lanes, _INTEGERS), _INTEGERS([23] * WIDTH))
    return builder.sitofp(builder.sub(biased, _INTEGERS([127] * WIDTH)), _FLOATS)


def _with_sign(builder: Any, lanes: Any, zeros: Any) -> Any:
    flipped = builder.xor(builder.bitcast(lanes, _INTEGERS), builder.bitcast(zeros, _INTEGERS))
    return builder.bitcast(flipped, _FLOATS)


def _positive_bits(builder: Any, lanes: Any) -> Any:
    return builder.bitcast(builder.fcmp_ordered(">", lanes, _FLOATS(None)), ir.IntType(WIDTH))


def _from_bits(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.uitofp(builder.bitcast(args[0], ir.VectorType(ir.IntType(1), WIDTH)), _FLOATS)


def _lane_max(builder: Any, lanes: Any) -> Any:
    kind, name = ir.FunctionType(ir.FloatType(), [_FLOATS]), f"llvm.vector.reduce.fmax.v{WIDTH}f32"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, [lanes], fastmath=["nnan"])


def _lane_sum(builder: Any, lanes: Any) -> Any:
    kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _FLOATS])
    name = f"llvm.vector.reduce.fadd.v{WIDTH}f32"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, [ir.FloatType()(0), lanes], fastmath=["reassoc"])


lane_sum = _unary(_lane_sum, types.float32)
lane_max = _unary(_lane_max, types.float32)
magnitude = _unary(_call("fabs"))
square_root = _unary(_call("sqrt"))
nearest_whole = _unary(_call("rint"))
power_of_two = _unary(_power_of_two)  # Of whole numbers from −126 to 127.
exponent = _unary(_exponent)  # Of positive numbers: log₂, rounded down.
positive_bits = _unary(_positive_bits, types.int64)  # One bit per lane.
# Negates if its second argument is −0.0. A running sum waits less for this than for a multiply-add.
with_sign = _binary(_with_sign)
larger = _binary(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))

# These three take a 64-bit word.
from_bits = intrinsic(lambda _, word: (Lanes()(types.int64), _from_bits))
lowest_bit = _unary(lambda builder, word: builder.cttz(word, ir.IntType(1)(1)))
count_bits = _unary(lambda builder, word: builder.ctpop(word))
