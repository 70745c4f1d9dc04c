"""Single machine instructions that Numba has no name for. All are usable only inside kernels."""

import platform
import sys
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from woodlot.compute.jit import Function

INT32, INT64 = ir.IntType(32), ir.IntType(64)

# An unsigned index spares Numba's test for a negative one, which doubles the cost of the tightest loops.
unsigned = cast(Callable[[Any], int], np.uint64)
signed = cast(Callable[[Any], int], np.int64)


def instruction(define: Function) -> Callable[..., Any]:
    """`define` takes the arguments' types, and returns a signature and a function that emits the LLVM."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(define))


def address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Where `array.flat[index]` lies, for the first two arguments of an instruction."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [context.cast(builder, args[1], signature.args[1], types.int64)])


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@instruction
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array.flat[index]` into the cache. An index out of bounds is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(address(context, builder, signature, args), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT32(0), INT32(3), INT32(1))

    return types.void(array, index), emit


@instruction
def lowest_set_bit(_: Any, bits: Any) -> Any:
    """64 if there is none."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@instruction
def count_set_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@instruction
def float_to_bits(_: Any, number: Any) -> Any:
    return types.int64(types.float64), lambda _, builder, __, args: builder.bitcast(args[0], INT64)


@instruction
def bits_to_float(_: Any, bits: Any) -> Any:
    return types.float64(types.int64), lambda _, builder, __, args: builder.bitcast(args[0], ir.DoubleType())


@instruction
def atomic_load(_: Any, array: Any, index: Any) -> Any:
    """Read an int64, and with it everything its writer wrote before."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(address(context, builder, signature, args), "acquire", 8, typ=INT64)

    return types.int64(array, index), emit


@instruction
def atomic_store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store_atomic(args[2], address(context, builder, signature, args), "release", 8)

    return types.void(array, index, types.int64), emit


@instruction
def compare_and_swap(_: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Write `value` if `expected` is there, and say whether it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(pointer, args[2], args[3], "acq_rel", "acquire"), 1)

    return types.boolean(array, index, types.int64, types.int64), emit


@instruction
def pause(_: Any) -> Any:
    """Tell the core that this is a waiting loop, so that its sibling thread gets the resources."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if platform.machine().lower() in ("x86_64", "amd64"):
            call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.void(), emit


@instruction
def yield_core(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        call(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", INT32)

    return types.void(), emit
