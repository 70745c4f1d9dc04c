"""The encoder's rules as ONNX nodes."""

from math import nan

import numpy as np
from onnx import TensorProto

from woodlot.errors import InputError
from woodlot.features.clock import Clock
from woodlot.features.schema import ZERO, Column, Schema
from woodlot.features.target_encoding import ALONE, CODE_BITS, TargetEncoding
from woodlot.formats.onnx_export.graph import ML, Graph, Value
from woodlot.io.dates import DAY, DatePart
from woodlot.io.numbers import marker_numbers
from woodlot.io.zones import zone_rules


def encode(graph: Graph, schema: Schema, target_encoding: TargetEncoding) -> Value:
    """[N, n_features], from an [N, 1] input for each column."""
    features = []
    for column in schema.columns:
        if column.date_parts:
            parts = _date_parts(graph, _on_clock(graph, column.name, column.date_clock))
            features += [parts[part] for part in column.date_parts]
        elif column.levels is not None:
            features.append(_codes(graph, column, schema.missing))
        else:
            features.append(_numbers(graph, column, schema.missing))
    looked_up = [
        _look_up(graph, target_encoding, table, features) for table in range(len(target_encoding.sources))
    ]
    return graph("Concat", *features, *looked_up, axis=1)


def _look_up(graph: Graph, target_encoding: TargetEncoding, table: int, features: list[Value]) -> Value:
    def code(level: Value) -> Value:
        known = graph("Where", graph("GreaterOrEqual", level, 0.0), graph("Add", level, 1.0), 0.0)
        return graph("Cast", known, to=TensorProto.INT64)

    (first, second), entries = (
        target_encoding.sources[table],
        slice(*target_encoding.entry_start[table : table + 2]),
    )
    key, keys = graph("Mul", code(features[first]), 1 << CODE_BITS), target_encoding.keys[entries]
    key = key if second == ALONE else graph("Add", key, code(features[second]))
    places = {"values_tensor": np.arange(len(keys)), "default_tensor": np.array([len(keys) - 1])}
    place = graph("LabelEncoder", graph("Squeeze", key, [1]), domain=ML, keys_tensor=keys, **places)
    return graph("Gather", target_encoding.values[entries], place)


def _numbers(graph: Graph, column: Column, missing: tuple[str, ...]) -> Value:
    value = column.name
    for marker in marker_numbers(missing) if column.type == "numeric" else ():
        value = graph("Where", graph("Equal", value, marker), nan, value)
    if column.zero_is_missing:
        value = graph("Where", graph("LessOrEqual", graph("Abs", value), ZERO), nan, value)
    return value


def _codes(graph: Graph, column: Column, missing: tuple[str, ...]) -> Value:
    levels, is_text = column.levels or (), column.has_text_levels
    if not is_text and len(set(map(float, levels))) < len(levels):
        message = f"Column {column.name!r} has codes too long for an ONNX double. Upload it as categorical."
        raise InputError("unsupported_model", message)
    codes: dict[object, float] = dict.fromkeys(("", *missing) if is_text else marker_numbers(missing), nan)
    codes |= {level: float(code) for code, level in enumerate(levels)}
    codes = codes or {0.0: column.unseen_code}  # The operator needs a key.
    keys = {"keys_strings": list(codes)} if is_text else {"keys_tensor": np.array(list(codes), np.float64)}
    value = graph(
        "LabelEncoder",
        column.name,
        domain=ML,
        values_tensor=np.array(list(codes.values()), np.float64),
        default_tensor=np.array([column.unseen_code], np.float64),
        **keys,
    )
    return value if is_text else graph("Where", graph("IsNaN", column.name), nan, value)


def _on_clock(graph: Graph, seconds: Value, clock: Clock) -> Value:
    """The input is in UTC if the model knows its zone or its one offset, and else is the local time."""
    if clock.zone in (None, "UTC"):
        return graph("Add", seconds, 60.0 * clock.only_offset) if clock.only_offset else seconds
    changes, shifts = zone_rules(clock.zone)
    n_steps = len(changes).bit_length()
    starts = np.concatenate([[-np.inf], changes, np.full(2**n_steps, nan)])
    # A binary search for the number of changes that have happened.
    place: Value | int = 0
    for step in reversed(range(n_steps)):
        further = graph("Add", place, 2**step)
        place = graph(
            "Where", graph("GreaterOrEqual", seconds, graph("Gather", starts, further)), further, place
        )
    return graph("Add", seconds, graph("Gather", shifts, place))


def _date_parts(graph: Graph, seconds: Value) -> dict[DatePart, Value]:
    """Calendar arithmetic in doubles, which hold these whole numbers exactly and carry NaN through."""

    def divide(value: Value, divisor: float) -> tuple[Value, Value]:
        quotient = graph("Floor", graph("Div", value, float(divisor)))
        return quotient, graph("Sub", value, graph("Mul", quotient, float(divisor)))

    def linear(value: Value, slope: float, offset: float) -> Value:
        return graph("Add", graph("Mul", value, float(slope)), float(offset))

    days, in_day = divide(graph("Floor", seconds), DAY)
    # Count from 1 March of the year 0, so that a leap day ends its year. 400 years have 146,097 days,
    # 4 years 1,461, and 5 months from March or August 153.
    day_in_century = divide(divide(linear(days, 4, 4 * 719_468 + 3), 146_097)[1], 4)[0]
    day_in_year = divide(divide(linear(day_in_century, 4, 3), 1461)[1], 4)[0]
    since_march, fifths = divide(linear(day_in_year, 5, 2), 153)
    return {
        "time": seconds,
        "month": graph("Add", divide(graph("Add", since_march, 2.0), 12)[1], 1.0),
        "day": graph("Add", divide(fifths, 5)[0], 1.0),
        "weekday": graph("Add", divide(graph("Add", days, 3.0), 7)[1], 1.0),
        "hour": graph("Div", in_day, 3600.0),
    }
