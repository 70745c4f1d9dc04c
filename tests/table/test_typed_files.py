"""Parquet, Arrow and xlsx files as other programs write them."""

import io
import uuid
from datetime import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from tests.table.files import rows_of
from woodlot.errors import InputError
from woodlot.features.profile import profile
from woodlot.io.read import Limits


def as_parquet(table, **options):
    pq.write_table(table, file := io.BytesIO(), **options)
    return file.getvalue()


def as_arrow(table):
    with pa.ipc.new_stream(file := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return file.getvalue()


both_formats = pytest.mark.parametrize("write", [as_parquet, as_arrow])


def test_sparks_timestamps_reach_the_year_9999(upload):
    moments = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 5, 6, 7, 8, 9, 10)]
    content = as_parquet(
        pa.table({"until": moments}), use_deprecated_int96_timestamps=True, store_schema=False
    )
    assert upload(content).columns["until"] == moments


@both_formats
def test_rarer_arrow_types(upload, write):
    key = uuid.UUID(int=2**127 + 12345)
    table = pa.table(
        {
            "zoned": pa.array([0, None], pa.timestamp("s", "+05:30")),
            "named": pa.array([0, None], pa.timestamp("s", "Asia/Kolkata")),
            "wide": pa.array([Decimal("0.3"), None], pa.decimal256(60, 20)),
            "flag": pa.array([2, None], pa.int8()).cast(pa.bool8()),
            "key": pa.array([key.bytes, None], pa.uuid()),
        }
    )
    uploaded = upload(write(table))
    columns, (first, _) = uploaded.columns, rows_of(uploaded.table, 0, 2)
    assert first["zoned"] == first["named"] == "1970-01-01T05:30:00+05:30"
    assert columns.pop("zoned")[1] is columns.pop("named")[1] is None
    assert columns == {"wide": [0.3, None], "flag": [True, None], "key": [str(key), None]}


def test_the_zone_z_is_utc(upload):
    table = pa.table({"at": pa.array([60], pa.timestamp("s", "Z"))})
    assert rows_of(upload(as_arrow(table)).table, 0, 1) == [{"at": "1970-01-01T00:01:00+00:00"}]


@both_formats
def test_pandas_intervals_are_categories(upload, write):
    bands = pd.cut([1, 5, 50], [0, 2.5, 10], right=False)
    table = pa.table(pd.DataFrame({"band": bands.astype("interval")}))
    assert upload(write(table)).columns == {"band": ["[0.0, 2.5)", "[2.5, 10.0)", None]}


def test_the_result_of_cut_in_an_arrow_file(upload):
    table = pa.table(pd.DataFrame({"band": pd.cut([1, 5, 50], [0, 2, 10])}))
    content, interval = as_arrow(table), table.schema[0].type.value_type
    pa.unregister_extension_type(interval.extension_name)  # as in a server, which never loads pandas' types
    try:
        assert upload(content).columns == {"band": ["(0, 2]", "(2, 10]", None]}
    finally:
        pa.register_extension_type(interval)


@both_formats
def test_an_index_is_a_column_if_it_has_a_name(upload, write):
    frame = pd.DataFrame({"a": [5, 1, 6, 7]})
    for rows, ids in ((frame[frame.a > 2], [0, 2, 3]), (frame[1:], [1, 2, 3])):
        assert list(upload(write(pa.table(rows))).columns) == ["a"]
        assert upload(write(pa.table(rows.rename_axis("id")))).columns["id"] == ids


def sheet(cells):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        page = book.add_worksheet()
        for place, value in cells.items():
            page.write(place, value)
    return file.getvalue()


def test_a_far_off_cell_costs_no_memory_and_moves_no_line(upload):
    cells = {"A1": "a", "C1": "b", "A2": 1, "C2": "x", "A900000": 2, "C900000": "y", "Z1048576": " "}
    small = Limits(max_bytes=2**20)
    assert upload(sheet(cells), small).columns == {"a": [1, 2], "b": ["x", "y"]}
    with pytest.raises(InputError, match="Line 900000, column 'a'"):
        upload(sheet(cells | {"A900000": "two"}), small, types=["a:numeric"])


@both_formats
def test_a_long_category_of_integers_keeps_its_numbers(upload, write):
    table = upload(write(pa.table(pd.DataFrame({"zone": pd.Categorical([7, 7, 3, None] * 10_000)})))).table
    (zone,) = profile(table)
    assert (zone.type, zone.n_missing) == ("categorical", 10_000)
    assert [(level.value, level.count) for level in zone.top_levels] == [(7, 20_000), (3, 10_000)]
