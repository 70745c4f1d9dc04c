"""The kernel that reads JSON rows agrees with orjson and the encoder, or declines."""

import json
import random
from decimal import Decimal, localcontext

import numpy as np
import orjson
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from woodlot.errors import InputError
from woodlot.features.encode import Encoder
from woodlot.features.schema import Schema
from woodlot.io.json_rows import find_template, read_cells
from woodlot.io.table import Table

TRAINING = {"x": [1.5, 2.5], 'a"b': ["red", "1"], "flag": [True, False], "day": ["2024-01-01"] * 2}
FRAME = pl.DataFrame(TRAINING).with_columns(pl.col("day").str.to_date())
ENCODER = Encoder(Schema.learn(Table.from_frame(FRAME), FRAME.columns))
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**70), 2**70)
RECORDS = st.fixed_dictionaries(
    {
        "other": st.none() | NUMBERS | st.text(),
        "x": st.none() | NUMBERS | st.sampled_from([True, "1.5", "NA", "inf"]),
        'a"b': st.sampled_from(["red", " red", 1, 1.0, None, "\\", '"}, {']) | st.text(max_size=3),
        "flag": st.sampled_from([True, False, "TRUE", 0, None]),
        "day": st.sampled_from(["2024-02-29", "31 Jan 2024", "1970-01-01", None]),
    }
).map(lambda record: dict(sorted(record.items())))


def by_kernel(body):
    template = find_template(body)
    return template and ENCODER.json(body, template, 1_000)


def in_full(body):
    decoded = orjson.loads(body)
    rows = decoded["rows"]
    return ENCODER.rows(decoded["columns"], rows) if "columns" in decoded else ENCODER.records(rows)


def assert_same(ours, expected):
    np.testing.assert_array_equal(ours.matrix, expected.matrix)
    assert ours.warnings == expected.warnings


def shapes(records):
    lists = [list(record.values()) for record in records]
    return [{"rows": records}, {"columns": list(records[0]), "rows": lists}]


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(
    st.lists(RECORDS, min_size=2, max_size=8),
    st.sampled_from([{}, {"indent": 2}, {"separators": (",", ":"), "ensure_ascii": False}]),
)
def test_rows_written_alike_are_read_as_the_encoder_reads_them(records, style):
    for shape in shapes(records):
        body = json.dumps(shape, **style).encode()
        assert_same(by_kernel(body), in_full(body))


def test_a_damaged_body_is_declined_or_read_as_the_encoder_reads_it():
    draw = random.Random(0)
    records = [{"x": x, 'a"b': "red", "flag": True, "day": None, "n": 1} for x in (-1.5e3, None, 0, 0.25)]
    n_read = 0
    for _ in range(6_000):
        body = bytearray(json.dumps(draw.choice(shapes(records))).encode())
        at = draw.randrange(len(body))
        body[at : at + draw.choice([0, 1, 1, 9])] = draw.sample(
            b'{}[]",:\\ 01.eE+-n\n\xff', draw.randrange(3)
        )
        template = find_template(bytes(body))
        if template and template.sample.keys() <= {"columns", "rows"}:
            try:
                ours = by_kernel(bytes(body))
            except InputError:
                with pytest.raises((InputError, orjson.JSONDecodeError)):
                    in_full(body)
            else:
                if ours:
                    assert_same(ours, in_full(body))
                    n_read += 1
    assert n_read > 300


def test_numbers_get_the_bits_that_python_gives_them():
    draw = np.random.default_rng(0)
    floats = np.r_[draw.integers(0, 2**63 - 2**53, 30_000).view(np.float64), draw.normal(size=10_000)]
    texts = [*map(repr, floats.tolist()), *map(repr, draw.normal(size=5_000).astype(np.float32).tolist())]
    with localcontext(prec=18):
        texts += [str((Decimal(x) + Decimal(np.nextafter(x, 0))) / 2) for x in floats[::4].tolist()]
    texts += [f"{2**52 + n}.5" for n in range(9)] + [f"{2**53 + n}" for n in range(9)]
    texts += ["0e999", "-0.0", "5e-324", "1.7976931348623157e308", "1E+2", "0." + "0" * 40 + "1", "9" * 25]
    body = ('{"rows":[[' + "],[".join(texts) + "]]}").encode()
    cells = read_cells(body, find_template(body), [0], [True], len(texts))
    assert len(cells.tokens) < len(texts) / 200
    assert cells.matrix(np.array(cells.tokens, float)).tobytes() == np.array([*map(float, texts)]).tobytes()


def test_reading_stops_just_past_the_limit():
    body = json.dumps({"rows": [[row] for row in range(100)]}).encode()
    assert read_cells(body, find_template(body), [0], [True], 3).matrix(np.empty(0)).tolist() == [
        [0],
        [1],
        [2],
        [3],
    ]
