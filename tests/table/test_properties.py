"""Seeded searches for a table that changes on its way through a file or a request."""

import csv
import io
import json
from contextlib import suppress
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.table.files import arrow, parquet, rows_of, workbook
from woodlot.errors import InputError
from woodlot.features.encode import Encoder
from woodlot.features.profile import profile
from woodlot.features.reading import encode_request
from woodlot.features.schema import Schema
from woodlot.io.table import Table

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)

WORDS = st.text("abé€ß ,;|\t\n\"'07", max_size=5).map(lambda middle: f"w{middle}w")
CELLS = {
    pl.Int64: st.integers(-(2**63), 2**63 - 1) | st.integers(0, 9),
    pl.Float64: st.floats(allow_nan=False, min_value=-1e18, max_value=1e18) | st.floats(-9, 9),
    pl.Boolean: st.booleans(),
    pl.String: WORDS,
    pl.Datetime("us"): st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)),
}


@st.composite
def frames(draw):
    """A column that counts the rows, so that none is empty, and a few of any type."""
    n_rows = draw(st.integers(1, 40))
    columns = {"row": pl.Series(range(10, 10 + n_rows))}
    for index, dtype in enumerate(draw(st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=4))):
        cells = st.lists(st.none() | CELLS[dtype], min_size=n_rows, max_size=n_rows)
        columns[f"größe {index}"] = pl.Series(draw(cells), dtype=dtype)
    return pl.DataFrame(columns)


@st.composite
def dialects(draw):
    return {
        "delimiter": draw(st.sampled_from(",;\t|")),
        "lineterminator": draw(st.sampled_from(["\n", "\r\n"])),
        "quoting": draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    }


def as_csv(frame, dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([frame.columns, *frame.rows()])
    return text.getvalue()


def encoded_table(table):
    encoder = Encoder(Schema.learn(table, list(table.types)))
    return encoder, np.column_stack([values for _, values in encoder.features(table)])


@seeded
@given(frames(), dialects(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
@pytest.mark.usefixtures("small_blocks")
def test_a_table_survives_being_saved_as_text(upload, frame, dialect, encoding):
    expected = encoded_table(Table.from_frame(frame.select(c for c in frame if c.count())))[1]
    for text in (
        as_csv(frame, dialect),
        json.dumps(rows_of(Table.from_frame(frame), 0, 99), ensure_ascii=False),
    ):
        table = upload(text.encode(encoding), decimal=".").table
        assert list(table.types) == frame.columns
        read = table.read([column.name for column in frame if column.count()])
        assert read.select(pl.col(pl.String)).equals(frame.select(read.columns).select(pl.col(pl.String)))
        assert_array_equal(encoded_table(Table.from_frame(read))[1], expected)


@seeded
@given(frames(), dialects(), st.randoms(use_true_random=False))
def test_a_row_means_the_same_in_every_request_format(frame, dialect, random):
    table = Table.from_frame(frame)
    encoder, expected = encoded_table(table)
    names = random.sample(frame.columns, frame.width)
    records, shuffled = rows_of(table, 0, 99), frame.select(names)
    bodies = {
        "csv": as_csv(shuffled, dialect | {"delimiter": ","}).encode(),
        "parquet": parquet(shuffled),
        "arrow": arrow(shuffled),
    }
    for encoded in (
        encoder.records(records),
        encoder.rows(names, [[record[name] for name in names] for record in records]),
        encoder.records([{k: v if v is None else str(v) for k, v in record.items()} for record in records]),
        *(encode_request(body, format, encoder) for format, body in bodies.items()),
    ):
        assert_array_equal(encoded.matrix, expected)
        assert encoded.warnings == []
    assert_array_equal(encoder.records(records[-1:]).matrix, expected[-1:])


SAMPLE = pl.DataFrame(
    {"n": [1.5, None], "c": ["a", "7"], "b": [True, False], "d": [datetime(2024, 1, 2, 3)] * 2}
)
ENCODER = encoded_table(Table.from_frame(SAMPLE))[0]
PIECES = [
    *',;\t"\n\r .-/:%$()[]{}é\0',
    "1",
    "007",
    "1,234",
    "1e9",
    "NA",
    "true",
    "2024-01-02",
    "1/2/24",
    *"ncbd",
]
SCRAPS = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
JSON_VALUES = st.none() | st.booleans() | st.integers() | st.floats() | SCRAPS | st.lists(st.none())


@settings(seeded, max_examples=300)
@given(st.sampled_from(["", "n,c,b,d\n", "n;c\n1;2\n", '[{"n":']), SCRAPS)
def test_any_text_is_read_or_refused(upload, start, scraps):
    with suppress(InputError):
        table = upload(start + scraps).table
        assert len(rows_of(table, 0, 99)) == len(encoded_table(table)[1]) == table.n_rows
        assert len(profile(table)) == len(table.types)
    with suppress(InputError):
        encoded = encode_request((start + scraps).encode(), "csv", ENCODER)
        assert encoded.matrix.shape[1] == len(ENCODER.schema.features)


@settings(seeded, max_examples=300)
@given(st.sampled_from(SAMPLE.columns), JSON_VALUES)
def test_any_value_is_encoded_or_refused(name, value):
    with suppress(InputError):
        assert not np.isinf(ENCODER.records([dict.fromkeys(SAMPLE.columns) | {name: value}]).matrix).any()


@settings(seeded, max_examples=200)
@given(
    st.sampled_from([parquet(SAMPLE), arrow(SAMPLE), workbook(a=[SAMPLE.columns, *SAMPLE.rows()])]), st.data()
)
def test_a_damaged_file_is_read_or_refused(upload, content, data):
    damaged = bytearray(content)
    damaged[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    with suppress(InputError):
        table = upload(bytes(damaged)).table
        assert len(rows_of(table, 0, 99)) == table.n_rows
