"""A row means the same in training and in every kind of request."""

import sys
from datetime import date, datetime
from math import inf, nan

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from tests.table.files import parquet
from woodlot.errors import InputError
from woodlot.features.columns import Columns
from woodlot.features.encode import Encoder
from woodlot.features.reading import encode_request
from woodlot.features.schema import Schema
from woodlot.io.table import Table


def encoder_for(table, categorical=(), rows=None):
    table = Table.from_frame(pl.DataFrame(table)) if isinstance(table, dict) else table
    return Encoder(Schema.from_json(Schema.learn(table, list(table.types), categorical, rows).to_json()))


def from_csv(encoder, text):
    return encode_request(text.encode(), "csv", encoder)


def trained_on(encoder, table, rows=None):
    return np.column_stack([values for _, values in encoder.features(table, rows)])


def test_columns_are_found_by_name_and_others_ignored():
    encoder = encoder_for({"a": [0, 1], "weight, kg": [1, 0]})
    for encoded in (
        encoder.records([{"y": [], "weight, kg": 0, "a": 1}]),
        encoder.rows(["y", "weight, kg", "a"], [["x", 0, 1]]),
        from_csv(encoder, 'y,"weight, kg",a\nx,0,1\n'),
        from_csv(encoder, "Title\n\nweight, kg;a\n0;1\n"),
        encode_request(parquet(pl.DataFrame({"y": [[1]], "weight, kg": 0, "a": 1})), "parquet", encoder),
    ):
        assert (encoded.matrix.tolist(), encoded.warnings) == ([[1, 0]], [])


@pytest.mark.parametrize(
    ("training", "categorical", "spellings", "code"),
    [
        (["a", "b", "c", "c"], (), ["b", " b "], 2),
        ([1, 2], ["x"], [2, 2.0, "2", "2.0"], 1),
        (["1", "2"], (), [2, 2.0, "2", "2.0"], 1),
        (["1.0", "2.5"], (), [2.5, "2.5"], 1),
        (["007", "07", "7"], (), ["007"], 0),
        (["007", "07", "7"], (), [7, "7"], 2),
        (["NA", "None", "US", None], (), ["None"], 1),
        (["False", "True", "maybe"], (), [True, "true"], 1),
        ([2**53, 2**53 + 1], ["x"], [2**53 + 1, str(2**53 + 1)], 1),
        (pl.Series([0.1, 0.2], dtype=pl.Float32), ["x"], [0.2, "0.2"], 1),
        ([True, False], (), [True, "TRUE", 1, "1", 1.0], 1),
        ([1.5, None], (), [2, 2.0, "2", " 2e0 "], 2),
        ([1.5, None], (), [None, "NA", "", nan], nan),
        (["a", None], (), [None, "", nan], nan),
        ([1.5, 2.5], (), [inf, "inf", "1e999"], sys.float_info.max),
    ],
    ids=str,
)
def test_spellings_of_one_value(training, categorical, spellings, code):
    encoder = encoder_for({"x": training}, categorical)
    for value in spellings:
        requests = [encoder.records([{"x": value}]), encoder.frame(pl.DataFrame({"x": [value]}))]
        if isinstance(value, str):
            requests.append(from_csv(encoder, f"x\n{value}\n"))
        for encoded in requests:
            assert_array_equal(encoded.matrix, [[code]])
            assert encoded.warnings == []
    assert_array_equal(encoder.rows(["x"], [[value] for value in spellings]).matrix, code)


@pytest.mark.parametrize(("training", "value"), [(["a", "b"], "zzz"), (["007"], 7), (["1.1"], "1.10")])
def test_an_unseen_level_has_the_code_after_the_known_ones_and_a_warning(training, value):
    encoder = encoder_for({"n": [-1] * len(training), "x": training})
    for encoded in (encoder.records([{"n": -1, "x": value}]), from_csv(encoder, f"n,x\n-1,{value}\n")):
        assert_array_equal(encoded.matrix, [[-1, len(training)]])
        [warning] = encoded.warnings
        assert (warning.code, warning.column) == ("unseen_level", "x")
        assert str(value) in warning.message


def test_a_null_never_seen_in_training_gives_a_warning():
    encoder = encoder_for({"a": [1, 2], "b": [1, None], "c": ["x", "y"]})
    for encoded in (encoder.records([dict.fromkeys("abc")]), from_csv(encoder, "a,b,c\n,,\n")):
        assert_array_equal(encoded.matrix, [[nan] * 3])
        assert [(n.code, n.column) for n in encoded.warnings] == [("unseen_missing", name) for name in "ac"]


def test_no_rows():
    encoder = encoder_for({"a": [1], "b": ["x"], "c": [True], "d": [date(2024, 1, 1)]})
    for encoded in (encoder.records([]), encoder.rows(list("abcd"), []), from_csv(encoder, "a,b,c,d\n")):
        assert encoded.matrix.shape == (0, 7)


@pytest.mark.parametrize(
    ("send", "text"),
    [
        (
            lambda e: e.records([{"size": 1, "ok": 1}, {"sise": 1, "ok": 1}]),
            "Row 2 lacks column 'size'.*'sise'.*null",
        ),
        (lambda e: from_csv(e, "Size,ok\n1,1\n"), "lacks column 'size'.*'Size'"),
        (
            lambda e: e.rows(["size", "ok"], [[1, 1], ["abc", 1]]),
            "Row 2, column 'size': 'abc' is not a number",
        ),
        (lambda e: from_csv(e, "size,ok\n1,1\nabc,1\n"), "Line 3, column 'size': 'abc' is not a number"),
        (lambda e: from_csv(e, "size,ok\n1,1\nsize,ok\n"), "Line 3, column 'size'"),
        (lambda e: from_csv(e, "size,ok\n1,1\n2\n"), "Line 3 has 1 cell"),
        (lambda e: from_csv(e, "size,ok,size\n1,1,2\n"), "'size' more than once"),
        (lambda e: e.rows(["size", "ok", "size"], [[1, 1, 2]]), "'size' more than once"),
        (lambda e: e.records([{"size": "1_0", "ok": 1}]), "'1_0' is not a number"),
        (lambda e: e.records([{"size": "1,234", "ok": 1}]), "may mean 1234 or 1.234"),
        (lambda e: e.rows(["size", "ok"], [[1.234, 1], ["1,5", 1]]), "'1,5' is not a number"),
        (lambda e: e.records([{"size": [1], "ok": 1}]), "Row 1, column 'size'"),
        (lambda e: e.records([{"size": 1, "ok": 2}]), "column 'ok': 2 is not true"),
        (lambda e: e.frame(pl.DataFrame({"size": 1, "ok": "maybe"})), "column 'ok': 'maybe' is not true"),
        (lambda e: e.records([[1, 1]]), "Row 1 must be an object"),
        (lambda e: e.rows(["size", "ok"], [[1]]), "Row 1 must be a list of 2"),
    ],
)
def test_bad_rows_are_refused(send, text):
    with pytest.raises(InputError, match=text):
        send(encoder_for({"size": [1.5], "ok": [True]}))


def test_date_features():
    encoder = encoder_for({"at": [datetime(2024, 2, 29, 6, 30)]})
    names = [feature.name for feature in encoder.schema.features]
    assert names == ["at (time)", "at (month)", "at (day)", "at (weekday)", "at (hour)"]
    encoded = encoder.rows(["at"], [["2024-02-29T07:30+01:00"], ["31 Dec 1969 23:00"], [None]])
    assert_array_equal(encoded.matrix, [[1709191800, 2, 29, 4, 7.5], [-3600, 12, 31, 3, 23], [nan] * 5])


def test_a_request_follows_the_conventions_of_the_training_file(upload):
    table = upload("day;x\n01/02/2024;-200,0\n13/02/2024;1,5\n", missing=["-200"]).table
    encoder = encoder_for(table)
    first = trained_on(encoder, table)[:1]
    assert_array_equal(first[0, 1:], [2, 1, 4, nan])
    assert_array_equal(from_csv(encoder, "day;x\n01/02/2024;-200,0\n").matrix, first)
    assert_array_equal(encoder.records([{"day": "01/02/2024", "x": -200}]).matrix, first)
    assert from_csv(encoder, "day\tx\n01/02/2024\t1.234\n").matrix[0, -1] == 1234
    with pytest.raises(InputError, match="may mean"):
        from_csv(encoder, "day,x\n01/02/2024,1.234\n")
    with pytest.raises(InputError, match="'02/13/2024' is not a date"):
        from_csv(encoder, "day,x\n02/13/2024,1\n")
    with pytest.raises(InputError, match="does not show which number is the day"):
        encoder_for({"day": [date(2024, 1, 1)]}).records([{"day": "01/02/2024"}])


@pytest.mark.parametrize("n_repeats", [1, 40_000])
def test_a_fold_learns_from_its_own_rows(tmp_path, n_repeats):
    frame = pl.DataFrame({"c": ["b", "a", "z", None], "x": [1.0, 2.0, None, inf]})
    Table.from_frame(pl.concat([frame] * n_repeats)).save(tmp_path / "table")
    table = Table.open(tmp_path / "table")
    encoder = encoder_for(table, rows=np.array([0, 1]))
    assert [(c.levels, c.has_missing) for c in encoder.schema.columns] == [(("a", "b"), False), (None, False)]
    expected = [[nan, sys.float_info.max], [2, nan], [1, 1]]
    assert_array_equal(trained_on(encoder, table, np.array([3, 2, 0])), expected)


def test_features_are_float32_only_where_nothing_is_lost(tmp_path):
    frame = pl.DataFrame(
        {"single": pl.Series([0.1, None], dtype=pl.Float32), "time": [1700000000, 1700000001]}
    )
    Table.from_frame(frame).save(tmp_path / "table")
    table = Table.open(tmp_path / "table")
    (_, single), (_, time) = encoder_for(table).features(table)
    assert (single.dtype, time.tolist()) == (np.float32, [1700000000, 1700000001])


@pytest.mark.parametrize(
    "text",
    [
        '{"version": 3, "columns": [{"name": "a", "type": "numeric"}]}',
        '{"columns": []}',
        '{"columns": [{"name": "a", "type": "categorical"}]}',
        '{"columns": [{"name": "a", "type": "categorical", "levels": ["x", "x"]}]}',
        '{"columns": [{"name": "a", "type": "categorical", "levels": ["x", 1]}]}',
        '{"columns": [{"name": "a", "type": "datetime"}]}',
    ],
)
def test_a_damaged_schema_is_refused(text):
    with pytest.raises(InputError, match="schema"):
        Schema.from_json(text)


@pytest.mark.parametrize("names", [["plain", "whole"], ["day", "plain", "gappy", "level", "whole", "flag"]])
def test_a_large_frame_is_read_where_it_lies_and_means_the_same(names):
    known = {
        "day": [date(2024, 1, 31), date(2024, 3, 2)],
        "plain": pl.Series([0.1, 2.5], dtype=pl.Float32),
        "gappy": [1.0, 2.0],
        "level": ["a", "b"],
        "whole": [1, 2**40],
        "flag": [True, False],
    }
    encoder = encoder_for({name: known[name] for name in names})
    request = pl.DataFrame(known | {"gappy": [None, inf], "level": ["b", "new"]})
    small, large = encoder.frame(request), encoder.frame(pl.concat([request] * 3000, rechunk=True))
    assert isinstance(large.rows, Columns)
    assert_array_equal(large.matrix, np.tile(small.matrix, (3000, 1)))
    assert_array_equal(large.rows[1001:][:3].matrix(), small.matrix[[1, 0, 1]])
    assert [(n.code, n.column) for n in large.warnings] == [(n.code, n.column) for n in small.warnings]


@pytest.mark.parametrize("n_rows", [1, 5000])
def test_a_marker_holds_for_flags_that_are_sent_as_a_number(n_rows):
    encoder = Encoder(Schema(columns=[{"name": "x", "type": "numeric"}], missing=["0"]))
    assert np.isnan(encoder.frame(pl.DataFrame({"x": [False] * n_rows})).matrix).all()
