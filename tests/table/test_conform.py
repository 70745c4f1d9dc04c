"""A table that was typed without a model gives it the rows that its file would."""

import gzip
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from tests.table.files import parquet, workbook
from woodlot.errors import InputError
from woodlot.features.conform import conform, conform_labelled, written_columns
from woodlot.features.encode import Encoder
from woodlot.features.reading import encode_request, encode_table, read_dataset
from woodlot.features.schema import Schema
from woodlot.io.options import ReadOptions

NAN = np.nan


def stored(content, **options):
    return read_dataset(
        content.encode() if isinstance(content, str) else content, ReadOptions(**options)
    ).table


def learnt(content, categorical=(), **options):
    table = stored(content, **options)
    return Encoder(Schema.from_json(Schema.learn(table, list(table.types), categorical).to_json()))


def encoded(encoder, table, every_row=True):
    table = conform(table, encoder.schema, every_row).table
    return np.column_stack([values for _, values in encoder.features(table)])


def without_file(table):
    table.original = None
    return table


SPELLINGS = {
    "markers": ("c\nAPAC\nEU\nNA\n", "c,z\nNA,1\n,2\nNA,3\n", [2, NAN, 2]),
    "versions": ("c\n1.1\n1.10\nbeta\n", "c,z\n1.10,1\n1.10,2\n", [1, 1]),
    "shares": ("c\n10%\n5%\nexempt\n", "c,z\n5%,1\n10%,2\n", [1, 0]),
    "flags": ("c\nTRUE\nmaybe\ntrue\n", "c,z\ntrue,1\nTRUE,2\n", [2, 0]),
    "days": ("c\n13 Jan 2024\n2024-01-13\nlater\nnever\n", "c,z\n2024-01-13,1\n13 Jan 2024,2\n", [1, 0]),
    "empty rows": ("c\na\nb\n", "c,z\nb,1\n,\na,2\n,\n", [1, NAN, 0, NAN]),
    "a total": ("c\nTotal\na\nb\n", "c,z\na,1\nb,2\nTotal,3\n", [1, 2, 0]),
}


@pytest.mark.parametrize(("training", "scoring", "codes"), SPELLINGS.values(), ids=SPELLINGS)
def test_levels_and_rows_are_those_of_the_file(training, scoring, codes):
    encoder, rows = learnt(training), [line.split(",") for line in scoring.splitlines()]
    as_json = pl.DataFrame(rows[1:], rows[0], orient="row").write_ndjson()
    sheet = workbook(Sheet=[*rows, ["", "0"]])
    for file in (scoring.encode(), gzip.compress(scoring.encode()), as_json.encode(), sheet):
        expected = [*codes, NAN] if file is sheet else codes
        assert_array_equal(encoded(encoder, stored(file))[:, 0], expected)
        assert_array_equal(encode_table(file, encoder).matrix[:, 0], expected)


def test_a_table_that_reads_alike_is_not_read_again():
    file = "n,c,flag,day\n1.5,a,true,13/01/2024\n2,b,false,01/02/2024\n"
    table = stored(file)
    assert conform(table, learnt(file).schema, every_row=True).table is table


def test_units_and_notes_are_no_rows():
    file = "mass,length\nkg,m\n1,2\n3,4\n5,6\n7,8\nSource: a survey\n"
    assert encoded(learnt(file), stored(file))[:, 0].tolist() == [1, 3, 5, 7]


def test_a_model_reads_as_its_training_file_was_read():
    file = "miejscowość\nŁomża\nPłock\n".encode("cp1250")
    encoder = learnt(file, encoding="cp1250")
    expected = [[1], [0]]
    assert encoded(encoder, stored(file)).tolist() == expected
    for body in (file, file.decode("cp1250").encode(), file.decode("cp1250").encode("utf-16")):
        assert encode_request(body, "csv", encoder).matrix.tolist() == expected
    assert encoded(learnt("x;z\n1,5;1\n"), stored("x\tz\n1.234\t1\n")).tolist() == [[1234, 1]]
    assert encode_table(b'[{"x": 1.234, "z": 1}]', learnt("x;z\n1,5;1\n")).matrix.tolist() == [[1.234, 1]]
    assert encoded(learnt("x\n1\n?!\n", missing=["?!"]), stored("x\n?!\n2\n"))[1, 0] == 2


def test_a_two_digit_year_does_not_depend_on_the_other_rows():
    born, due = learnt("day\n14/03/55\n30/01/69\n"), learnt("day\n14/03/24\n30/01/25\n")
    for encoder, year in ((born, 1955), (due, 2055)):
        expected = encoder.records([{"day": f"{year}-03-14"}]).matrix[0].tolist()
        assert encoder.records([{"day": "14/03/55"}]).matrix[0].tolist() == expected
        for file in (b"day\n14/03/55\n", b"day\n14/03/55\n30/01/69\n", b"day\n14/03/55\n30/01/45\n"):
            assert encode_request(file, "csv", encoder).matrix[0].tolist() == expected
            assert encoded(encoder, stored(file))[0].tolist() == expected


def test_a_request_is_doubted_as_an_upload_would_be():
    encoder = learnt("x\n1.5\n2.5\n")
    with pytest.raises(InputError, match=r"may mean 1234 or 1\.234"):
        encode_request(b"x;z\n1,234;0\n", "csv", encoder)
    assert encode_request(b"x;z\n1,234;0,5\n", "csv", encoder).matrix.tolist() == [[1.234]]
    assert encode_request(b"x;z\n1.234;0\n", "csv", encoder).matrix.tolist() == [[1.234]]
    rows, warnings = encode_request(b"x,z\n50%,$1\n", "csv", encoder)
    assert (rows.tolist(), [(own.code, own.column) for own in warnings]) == ([[50]], [("unit_dropped", "x")])


def test_numeric_levels_are_found_in_any_spelling():
    encoder = learnt("x;z\n0,3;1\n1200,5;1\n", categorical=["x"])
    assert encode_request(b"x;z\n1.200,5;1\n0,30;1\n", "csv", encoder).matrix[:, 0].tolist() == [1, 0]
    assert encoder.records([{"x": float(np.float32(0.3)), "z": 1}]).matrix[0, 0] == 0


def test_a_target_is_read_as_the_classes_are_spelt():
    schema = learnt("x\n1\n2\n", missing=["-200"]).schema
    table, _ = conform_labelled(stored("x,y\n1,1.10\n2,1.1\n"), schema, "y", ("1.1", "1.10", "beta"), None)
    assert table.column("y").to_list() == ["1.10", "1.1"]
    table, _ = conform_labelled(stored("x,y\n1,-200\n2,5\n"), schema, "y", None, None)
    assert table.column("y").to_list() == [None, 5]


def test_kept_columns_are_as_written():
    columns = {
        "long": ["1234567890123456789", "NULL", "1234567890123456788"],
        "code": ["1001.10", "1001.1", "12E3"],
        "phone": ["+447700900000", "447700900000", None],
        "when": ["2024-01-01T10:00:00+02:00", "2024-01-01T08:00:00Z", "2024-01-02"],
    }
    table = stored(pl.DataFrame({"x": [1, 2, 3]} | columns).write_csv())
    written = written_columns(table, learnt("x\n1\n2\n").schema, list(columns))
    assert pl.DataFrame(written).to_dict(as_series=False) == columns


def test_kept_columns_of_typed_files_keep_their_values():
    schema = learnt("x\n1\n2\n").schema
    frame = pl.DataFrame(
        {"x": 1, "id": [Decimal(10**20 + 1)], "at": [datetime(2024, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))]}
    )
    assert pl.DataFrame(written_columns(stored(parquet(frame)), schema, ["id", "at"])).equals(
        frame["id", "at"]
    )
    assert written_columns(stored(workbook(S=[["x", "n"], [1, 1.234]])), schema, ["n"])[0][0] == "1.234"
    assert stored(parquet(pl.DataFrame({"x": [1.5, NAN], "c": ["a", None]}))).header.reading is None


@pytest.mark.parametrize("case", ["markers", "versions", "flags", "days"])
def test_without_its_file_a_table_is_refused_where_levels_have_merged(case):
    training, scoring, _ = SPELLINGS[case]
    with pytest.raises(InputError, match="Upload the file again"):
        encoded(learnt(training), without_file(stored(scoring)))


def test_without_its_file_a_table_gives_the_levels_that_it_can_tell():
    training, scoring, codes = SPELLINGS["shares"]
    assert encoded(learnt(training), without_file(stored(scoring)))[:, 0].tolist() == codes
    table = without_file(stored("c\n2.5\n7\n"))
    assert_array_equal(encoded(learnt("c\n1.1\n1.10\n2.50\nbeta\n"), table)[:, 0], [2, 4])
    assert np.isnan(encoded(learnt("c\na\nb\n"), without_file(stored("c,z\n,1\n")))).all()
