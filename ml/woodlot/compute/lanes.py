"""Vectors for kernels: a value that holds several numbers, with the ordinary operators.

    sums = load(cells, at, 8) + 1       # cells.flat[at : at + 8] + 1, in one register
    best = where(sums > best, sums, best)

A scalar operand is copied to every lane. LLVM cuts a vector to the width that the CPU has, so the same code
is right everywhere. Nothing here checks bounds.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from woodlot.compute.machine import INT32, INT64, address, call, instruction

Vector = Any  # what type checkers see of a `Lanes` value


class Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


class LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count)
        )


register_model(Lanes)(LanesModel)


def _as_lanes(context: Any, builder: Any, value: Any, given: Any, wanted: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value
    empty = context.get_value_type(wanted)(None)
    first = builder.insert_element(empty, context.cast(builder, value, given, wanted.dtype), INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(INT32, wanted.count)(None))


def _common(*operands: Any) -> Any:
    """The one vector type among the operands, or None."""
    kinds = {kind for kind in operands if isinstance(kind, Lanes)}
    return kinds.pop() if len(kinds) == 1 else None


def _define(function: Any, on_integers: str, on_floats: str, comparison: str | None = None) -> None:
    """Teach Numba an operator, given the names of LLVM's instructions for it."""

    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, args: Any, _: Any) -> Any:
            kind = _common(*args)
            if kind is None:
                return None
            return (Lanes(types.boolean, kind.count) if comparison else kind)(*args)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = _common(*signature.args)
        operands = [
            _as_lanes(context, builder, *pair, kind) for pair in zip(args, signature.args, strict=True)
        ]
        name = on_floats if isinstance(kind.dtype, types.Float) else on_integers
        if not comparison:
            return getattr(builder, name)(*operands)
        if isinstance(kind.dtype, types.Integer):
            name += "_signed" if kind.dtype.signed else "_unsigned"
        return getattr(builder, name)(comparison, *operands)

    infer_global(function)(Typing)
    for pair in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *pair)(emit)


_define(operator.add, "add", "fadd")
_define(operator.iadd, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "", "fdiv")
_define(operator.and_, "and_", "")
_define(operator.or_, "or_", "")
_define(operator.lshift, "shl", "")
_define(operator.rshift, "ashr", "")
_define(operator.eq, "icmp", "fcmp_ordered", "==")
_define(operator.gt, "icmp", "fcmp_ordered", ">")
_define(operator.ge, "icmp", "fcmp_ordered", ">=")


@instruction
def splat(_: Any, value: Any, count: Any) -> Any:
    """`count` copies of `value`."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind = Lanes(types.unliteral(value), count.literal_value)
    return kind(value, count), lambda context, builder, _, args: _as_lanes(
        context, builder, args[0], value, kind
    )


@instruction
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """`array.flat[index : index + count]` of a contiguous array."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind = Lanes(array.dtype, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer_type = context.get_value_type(kind).as_pointer()
        return builder.load(
            builder.bitcast(address(context, builder, signature, args), pointer_type), align=1
        )

    return kind(array, index, count), emit


@instruction
def load_words(_: Any, array: Any, index: Any, count: Any) -> Any:
    """`count` records of four words from `array.flat[index]` on, as a vector of each word."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    n_words, kind = 4 * count.literal_value, types.UniTuple(Lanes(array.dtype, count.literal_value), 4)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer_type = context.get_value_type(Lanes(array.dtype, n_words)).as_pointer()
        words = builder.load(
            builder.bitcast(address(context, builder, signature, args), pointer_type), align=1
        )
        picks = (
            ir.VectorType(INT32, count.literal_value)(list(range(first, n_words, 4))) for first in range(4)
        )
        return context.make_tuple(
            builder, kind, [builder.shuffle_vector(words, words, pick) for pick in picks]
        )

    return kind(array, index, count), emit


@instruction
def lane_numbers(_: Any, count: Any) -> Any:
    """0, 1, 2, …"""
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind = Lanes(types.int64, count.literal_value)
    return kind(count), lambda context, *_: context.get_value_type(kind)(list(range(kind.count)))


@instruction
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The reverse of `load`."""
    if vector.dtype != array.dtype:
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(address(context, builder, signature, args), args[2].type.as_pointer())
        builder.store(args[2], pointer, align=1)

    return types.void(array, index, vector), emit


@instruction
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Lane by lane, `chosen if mask else otherwise`. It takes plain floats too."""
    kind = _common(chosen, otherwise) or types.float64

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convert = _as_lanes if isinstance(kind, Lanes) else type(context).cast
        sides = [convert(context, builder, args[i], signature.args[i], kind) for i in (1, 2)]
        return builder.select(args[0], *sides)

    return kind(mask, chosen, otherwise), emit


@instruction
def square_root(_: Any, vector: Any) -> Any:
    name = f"llvm.sqrt.v{vector.count}f64"
    return vector(vector), lambda _, builder, __, args: call(builder, name, args[0].type, args[0])


@instruction
def lane(_: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, types.int64), lambda _, builder, __, args: builder.extract_element(*args)


@instruction
def with_lane(_: Any, vector: Any, index: Any, value: Any) -> Any:
    signature = vector(vector, types.int64, vector.dtype)
    return signature, lambda _, builder, __, args: builder.insert_element(args[0], args[2], args[1])


@instruction
def as_float(_: Any, vector: Any) -> Any:
    """int64 lanes of any size as float64."""
    kind = Lanes(types.float64, vector.count)
    return kind(vector), lambda context, builder, _, args: builder.sitofp(
        args[0], context.get_value_type(kind)
    )


@instruction
def bits_of(_: Any, vector: Any) -> Any:
    """The bits of float64 lanes, as int64."""
    kind = Lanes(types.int64, vector.count)
    return kind(vector), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(kind)
    )


@instruction
def greatest(_: Any, vector: Any) -> Any:
    """Of float64 lanes, none of which is NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = call(builder, f"llvm.vector.reduce.fmax.v{vector.count}f64", ir.DoubleType(), args[0])
        result.fastmath.add("nnan")
        return result

    return types.float64(vector), emit


@instruction
def least(_: Any, vector: Any) -> Any:
    """Of int64 lanes."""
    name = f"llvm.vector.reduce.smin.v{vector.count}i64"
    return types.int64(vector), lambda _, builder, __, args: call(builder, name, INT64, args[0])


@instruction
def mask_bits(_: Any, mask: Any) -> Any:
    """A comparison of up to 64 lanes as the bits of an integer, the first lane lowest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.count)), INT64)

    return types.int64(mask), emit


@instruction
def as_mask(_: Any, bits: Any, count: Any) -> Any:
    """The reverse of `mask_bits`, for up to 64 lanes."""
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind = Lanes(types.boolean, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.trunc(args[0], ir.IntType(kind.count)), context.get_value_type(kind))

    return kind(types.int64, count), emit


@instruction
def count_true(_: Any, mask: Any) -> Any:
    """Of up to 32 lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(builder.zext(builder.bitcast(args[0], ir.IntType(mask.count)), INT64))

    return types.int64(mask), emit


@instruction
def n_lanes(_: Any, vector: Any) -> Any:
    """As a constant, so that one function can be compiled for vectors of several lengths."""
    return types.literal(vector.count)(vector), lambda *_: INT64(vector.count)


@instruction
def take(_: Any, vector: Any, indices: Any) -> Any:
    """`vector[indices]`, which a CPU does in one step if the vector fits a register."""
    kind = Lanes(vector.dtype, indices.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        taken = context.get_value_type(kind)(None)
        wide = builder.zext(args[1], ir.VectorType(INT64, kind.count))
        for at in map(INT32, range(kind.count)):
            element = builder.extract_element(args[0], builder.extract_element(wide, at))
            taken = builder.insert_element(taken, element, at)
        return taken

    return kind(vector, indices), emit


@instruction
def to_float(_: Any, vector: Any) -> Any:
    """int64 lanes below 2**51 in size as float64. AVX2 has no such instruction, but it can add.

    Added to the bits of 1.5 × 2**52, the integer lands in the mantissa; subtracting that float leaves it.
    """
    kind = Lanes(types.float64, vector.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        offset = context.get_value_type(kind)([1.5 * 2**52] * kind.count)
        shifted = builder.add(args[0], builder.bitcast(offset, args[0].type))
        return builder.fsub(builder.bitcast(shifted, offset.type), offset)

    return kind(vector), emit
