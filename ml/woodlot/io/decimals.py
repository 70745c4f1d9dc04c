"""Reads a JSON number inside a kernel, to the same bits as `float`, by the method of Eisel and Lemire."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from woodlot.compute.jit import Array, inline
from woodlot.compute.machine import INT64, address, bits_to_float, instruction, unsigned

UNREAD = -1

_PLUS, _MINUS, _POINT, _ZERO, _E = b"+-.0e"
_LOWER_CASE = 0x20
_MAX_DIGITS = 18  # fit an int64
_MAX_POWER = 330
_HIGH_NIBBLES = ~0x0F0F0F0F0F0F0F0F


def _power_of_ten(power: int) -> tuple[int, int, int]:
    """The two words of its leading 128 bits, rounded down, and the power of two that scales them."""
    scaled = (10 ** max(power, 0) << 1300) // 10 ** max(-power, 0)
    excess = scaled.bit_length() - 128
    return *divmod(scaled >> excess, 2**64), (excess - 1300) % 2**64


_POWERS = np.array([_power_of_ten(n) for n in range(-_MAX_POWER, _MAX_POWER + 1)], np.uint64).view(np.int64)


@instruction
def eight_bytes(_: Any, data: Any, index: Any) -> Any:
    """`data[index : index + 8]` as one little-endian number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(address(context, builder, signature, args), INT64.as_pointer())
        return builder.load(pointer, align=1, typ=INT64)

    return types.int64(data, index), emit


@instruction
def _leading_zeros(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctlz(args[0], ir.IntType(1)(1))


@instruction
def _top_of_product(_: Any, factor: Any, high: Any, low: Any) -> Any:
    """The upper two of the three words of factor × (high, low), all taken as unsigned."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(128)
        factor, high, low = (builder.zext(arg, wide) for arg in args)
        top = builder.add(builder.mul(factor, high), builder.lshr(builder.mul(factor, low), wide(64)))
        words = [builder.trunc(word, INT64) for word in (builder.lshr(top, wide(64)), top)]
        return context.make_tuple(builder, signature.return_type, words)

    return types.UniTuple(types.int64, 2)(types.int64, types.int64, types.int64), emit


@inline
def read_number(data: Array, at: int) -> tuple[float, int]:
    """The number and its end, or UNREAD for what is no number or a hard one. `data` ends in a bracket."""
    is_negative = data[unsigned(at)] == _MINUS
    start = at + is_negative
    digits, at = _read_digits(data, start, 0)
    if at == start or (data[unsigned(start)] == _ZERO and at > start + 1):
        return 0.0, UNREAD
    power = 0
    if data[unsigned(at)] == _POINT:
        start = at + 1
        digits, at = _read_digits(data, start, digits)
        if at == start:
            return 0.0, UNREAD
        power = start - at
    if data[unsigned(at)] | _LOWER_CASE == _E:
        sign = data[unsigned(at + 1)]
        start = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
        exponent, at = _read_digits(data, start, 0)
        if not start < at <= start + 4:
            return 0.0, UNREAD
        power += -exponent if sign == _MINUS else exponent
    if digits < 0:
        return 0.0, UNREAD
    value = float(digits) if power == 0 or digits == 0 else _scale(digits, power)
    return -value if is_negative else value, at if value == value else UNREAD


@inline
def _read_digits(data: Array, at: int, digits: int) -> tuple[int, int]:
    """`digits` with those at `at` appended, negative once there are too many; and where they end."""
    while 0 <= digits < 10 ** (_MAX_DIGITS - 8) and at + 8 <= len(data):
        eight = eight_bytes(data, at) ^ 0x3030303030303030
        if eight & _HIGH_NIBBLES or (eight + 0x0606060606060606) & _HIGH_NIBBLES:
            break
        # Neighbours are merged into pairs, then fours, then all eight.
        eight = (eight * 10 + (eight >> 8)) & 0x00FF00FF00FF00FF
        eight = (eight * 100 + (eight >> 16)) & 0x0000FFFF0000FFFF
        digits = digits * 10**8 + ((eight * 10_000 + (eight >> 32)) & 0xFFFFFFFF)
        at += 8
    while data[unsigned(at)] ^ _ZERO <= 9:
        digit = data[unsigned(at)] ^ _ZERO
        digits = digits * 10 + digit if 0 <= digits < 10 ** (_MAX_DIGITS - 1) else -1
        at += 1
    return digits, at


@inline
def _scale(digits: int, power: int) -> float:
    """digits × 10**power, or NaN if that is about halfway between two floats or not a normal float."""
    if abs(power) > _MAX_POWER:
        return np.nan
    row = unsigned(power + _MAX_POWER)
    n_spare = _leading_zeros(digits) - 1
    high, low = _top_of_product(digits << n_spare, _POWERS[row, 0], _POWERS[row, 1])
    # 53 bits are kept, and one more to round by. The true product is less than 2 above (high, low).
    n_dropped = 8 + (high >> 62)
    half = 1 << n_dropped
    rest = high & (2 * half - 1)
    exponent = _POWERS[row, 2] + 128 - n_spare + n_dropped + 1 + 52 + 1023
    if (rest == half and low == 0) or (rest == half - 1 and -2 <= low < 0) or not 0 < exponent < 2046:
        return np.nan
    # The mantissa's leading bit adds 1 to the exponent, and a carry from rounding adds one more.
    return float(bits_to_float(((exponent - 1) << 52) + (((high >> n_dropped) + 1) >> 1)))
