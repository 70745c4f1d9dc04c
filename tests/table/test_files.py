"""However a table is saved, it reads like the clean file or is refused with the line and the cause."""

import gzip
import json
from datetime import date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest

from tests.table.files import arrow, parquet, rows_of, workbook
from woodlot.errors import InputError

COLUMNS = {
    "city": ["Köln", "São Paulo", "Oslo", "Bern"],
    "size": [1.5, 1200.25, None, -3.0],
    "count": [1, 2, 3000, 4],
    "day": [date(2024, 1, 31), date(2024, 2, 1), date(2024, 3, 5), None],
}
FRAME = pl.DataFrame(COLUMNS)
CLEAN = FRAME.write_csv()
HEADER, *LINES = CLEAN.splitlines(keepends=True)
BODY = "".join(LINES)
ROWS = [FRAME.columns, *FRAME.rows()]
GERMAN = """city;size;count;day
Köln;1,5;1;31.01.2024
São Paulo;1.200,25;2;01.02.2024
Oslo;;3.000;05.03.2024
Bern;-3;4;
"""


def case_id(value):
    """Leaves bytes out: archives hold the time, and every test process must collect the same names."""
    return "bytes" if isinstance(value, bytes) else str(value)[:30]


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "declared separator": "sep=:\n" + CLEAN.replace(",", ":"),
    "decimal commas": GERMAN,
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"').replace("3000", '"3,000"'),
    "accounting": CLEAN.replace("1200.25", '"$1,200.25"').replace("-3.0", "($3.00)"),
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "separate accents": CLEAN.replace("ö", "o\u0308"),
    "no-break space": CLEAN.replace(" ", "\u00a0"),
    "gzip": gzip.compress(CLEAN.encode("cp1252")),
    "all quoted": FRAME.write_csv(quote_style="always"),
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": FRAME.write_csv(quote_style="always").replace(",", " , "),
    "title": "Report, final\n\n" + CLEAN,
    "title filled with separators": "Report,,,\nExported,2024-05-01,,\n,,,\n" + CLEAN,
    "groups above the names": "Place,Figures,,\n" + CLEAN,
    "units below the names": HEADER + ",km,pieces,\n" + BODY,
    "empty rows": HEADER + "\n,,,\n  \n" + BODY + ",,,\n\n",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "empty first column": "".join("," + line for line in (HEADER, *LINES)),
    "separator after data only": HEADER + BODY.replace("\n", ",\n"),
    "footer": CLEAN + "\nSource: the census, 2024\n",
    "footer filled with separators": CLEAN + ",,,\nSource: the census,,,\n",
    "totals": CLEAN + "Total,1198.75,3007,\n",
    "joined": HEADER + LINES[0] + HEADER + "".join(LINES[1:]),
    **{f"marker {m}": CLEAN.replace("Oslo,", f"Oslo,{m}") for m in ("NA", "?", " ", "n/a", "NaN", "#N/A")},
    "json": FRAME.write_json(),
    "json lines": FRAME.write_ndjson(),
    "json without its nulls": FRAME.write_json().replace('"size":null,', ""),
    "json with NaN": FRAME.write_json().replace('"size":null', '"size":NaN').encode("utf-16"),
    "parquet": parquet(FRAME),
    "parquet with NaN and categories": parquet(
        FRAME.with_columns(pl.col("size").fill_null(float("nan")), pl.col("city").cast(pl.Categorical))
    ),
    "arrow stream": arrow(FRAME, compression="zstd"),
    "arrow file": FRAME.write_ipc(None).getvalue(),
    "xlsx": workbook(data=ROWS),
    "xlsx off the corner, after notes": workbook((2, 1), notes=[["Read me"]], data=[["Title"], [], *ROWS]),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_reads_like_the_clean_file(upload, way):
    assert upload(SAVED_AS[way]).columns == COLUMNS


def test_a_clean_file_gives_no_warning(upload):
    assert upload(CLEAN).warnings == {}


@pytest.mark.parametrize(
    ("way", "code", "text"),
    [
        ("title", "title_rows", "line 3"),
        ("totals", "footer", "Line 6"),
        ("joined", "repeated_header", "Line 3"),
        ("units below the names", "units_row", "Line 2"),
        ("windows-1252", "encoding_guessed", "Windows-1252"),
        ("accounting", "unit_dropped", "$"),
        ("thousands commas", "thousands_guessed", "3,000 was read as 3000"),
    ],
)
def test_says_what_it_left_out_or_guessed(upload, way, code, text):
    assert text in upload(SAVED_AS[way]).warnings[code]


def test_guesses_are_visible(upload):
    guesses = upload(gzip.compress(("Bericht\n" + GERMAN).encode("cp1252"))).guesses
    assert guesses.model_dump(exclude_none=True) == {
        "format": "csv",
        "compression": "gzip",
        "encoding": "cp1252",
        "separator": ";",
        "decimal": ",",
        "header_row": 2,
        "missing": [],
    }


@pytest.mark.parametrize(
    ("content", "options", "columns"),
    [
        ("a;b,c\nx;y,z\n", {"separator": ","}, {"a;b": ["x;y"], "c": ["z"]}),
        ("a b\n1  2\n", {"separator": " "}, {"a": [1], "b": [2]}),
        ("a;b\n1.234;x\n", {"decimal": ","}, {"a": [1234], "b": ["x"]}),
        ("a;b\n1.234;x\n", {"decimal": "."}, {"a": [1.234], "b": ["x"]}),
        ("a\nŁódź\n".encode("cp1250"), {"encoding": "cp1250"}, {"a": ["Łódź"]}),
        ("a,b\nc,d\ne,f\n", {"header_row": 2}, {"c": ["e"], "d": ["f"]}),
        ("a,b\n", {"header_row": 0}, {"column_1": ["a"], "column_2": ["b"]}),
        ("a,b\n-200.0,NA\n1.5,x\n", {"missing": ["-200", "NA"]}, {"a": [None, 1.5], "b": [None, "x"]}),
        ("a:b,c\n1,007\n", {"types": ["a:b:categorical", "c:numeric"]}, {"a:b": ["1"], "c": [7]}),
        ("a\n01/02/2024\n", {"date_order": "mdy"}, {"a": [date(2024, 1, 2)]}),
        (workbook(one=ROWS, two=[["a"], [1]]), {"sheet": "two"}, {"a": [1]}),
        (workbook(one=[["a"], [1.5], ["1.234"]]), {"decimal": ","}, {"a": [1.5, 1234]}),
        (
            parquet(pl.DataFrame({"a": ["1", "-9"]})),
            {"types": ["a:numeric"], "missing": ["-9"]},
            {"a": [1, None]},
        ),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_options_override_guesses(upload, content, options, columns):
    assert upload(content, **options).columns == columns


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (",a,a,a_2\n1,2,3,4\n", {"column_1": [1], "a": [2], "a_3": [3], "a_2": [4]}),
        ('"weight, kg",a[0],*,^a$\n1,2,3,4\n', {"weight, kg": [1], "a[0]": [2], "*": [3], "^a$_": [4]}),
        ('"a\nb",c\n"x\ny",1\n', {"a\nb": ["x\ny"], "c": [1]}),
        ("land,2014,2015\nPeru,1.5,2.5\n", {"land": ["Peru"], "2014": [1.5], "2015": [2.5]}),
        ("0,1,y\n0.5,7,a\n", {"0": [0.5], "1": [7], "y": ["a"]}),
        ("0,1\n0.5,7\n", {"0": [0.5], "1": [7]}),
        ("5.1,a\n4.9,b\n", {"column_1": [5.1, 4.9], "column_2": ["a", "b"]}),
        ("a,b\nNA,NA\n1,2\n3,4\n5,6\n", {"a": [None, 1, 3, 5], "b": [None, 2, 4, 6]}),
        ("Made by,us\n\na,b\n1,2\n", {"a": [1], "b": [2]}),
        ("# one, two\na,b\n1,2\n", {"a": [1], "b": [2]}),
        ('[{"": 1}]', {"column_1": [1]}),
        ("a,b\nx,y\n1,2\n", {"a": ["x", "1"], "b": ["y", "2"]}),
        ('a,b\n5" nail,1\n6" nail,2\n', {"a": ['5" nail', '6" nail'], "b": [1, 2]}),
        ("a,b\nAnn Lee,1\nBo Berg,\n", {"a": ["Ann Lee", "Bo Berg"], "b": [1, None]}),
        ("a,b\nTotal,1\nMen,2\nTotal,3\n", {"a": ["Total", "Men", "Total"], "b": [1, 2, 3]}),
        ("a\nx;y\nz\nw\n", {"a": ["x;y", "z", "w"]}),
    ],
)
def test_finds_the_header_and_keeps_all_data(upload, content, columns):
    assert upload(content).columns == columns


@pytest.mark.parametrize(
    ("content", "code", "text"),
    [
        ("", "empty_file", "empty"),
        ("a,b\n", "empty_file", "no rows"),
        ("[]", "empty_file", "no rows"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "ragged_row", "Line 3 has 2 cells"),
        ("a,b,c\n1,2,3\n4,5", "ragged_row", "Line 3 has 2 cells"),
        ("a,b,c\nx,2,3\ny,5", "ragged_row", "Line 3 has 2 cells"),
        ('a,b\n"x\ny",2\n4,5,6\n7,8\n', "ragged_row", "Line 4 has 3 cells"),
        ("a,b\n1,2,3\n4,5,6\n", "ragged_row", "Line 2 has 3 cells"),
        ("a,b\nAnn Lee,1\nBo Berg\n", "ragged_row", "Line 3 has 1 cell"),
        ('[{"a\\u0000": 1}]', "bad_header", "NUL"),
        ("x\n1,5\n2,5\n", "ragged_row", "Line 2"),
        ('a,b\n1,"x\n2,y\n', "bad_quotes", "Line 2"),
        ('[{"a": 1},\n{"a": }]', "bad_json", "Line 2"),
        ('[{"a": 1}', "bad_json", "cut short"),
        ('{"a": 1, "a": 2}', "bad_json", "'a' is repeated"),
        ("[[1, 2]]", "bad_json", "must be an object"),
        ('[{"a": 1}, {"a": [1]}]', "nested_json", "Record 2, column 'a'"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "unreadable_file", "not CSV"),
        ("<!DOCTYPE html>\n<p>Log in</p>\n", "unreadable_file", "not CSV"),
        (gzip.compress(CLEAN.encode())[:-9], "unreadable_file", "cut short"),
        (parquet(FRAME)[:-9], "unreadable_file", "Parquet"),
        (workbook(data=ROWS)[:-30], "unreadable_file", "xlsx"),
        (parquet(pl.DataFrame({"a": [[1]]})), "unsupported_column", "'a'"),
    ],
    ids=case_id,
)
def test_refuses_with_the_cause(upload, content, code, text):
    with pytest.raises(InputError, match=text) as caught:
        upload(content)
    assert caught.value.code == code


@pytest.mark.parametrize(
    ("content", "options", "text"),
    [
        (CLEAN, {"types": ["sise:numeric"]}, "Did you mean 'size'"),
        (CLEAN, {"types": ["city:numeric"]}, "Line 2, column 'city': 'Köln' is not a number"),
        (CLEAN, {"header_row": 9}, "no row with text"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "not all utf-8"),
        (workbook(data=ROWS), {"sheet": "date"}, "Did you mean 'data'"),
    ],
    ids=case_id,
)
def test_refuses_options_that_do_not_fit(upload, content, options, text):
    with pytest.raises(InputError, match=text):
        upload(content, **options)


def test_an_accent_far_into_the_file_decides_the_encoding(upload):
    assert upload(("a,b\n" + "plain,1\n" * 200_000 + "é,2\n").encode("cp1252")).columns["a"][-1] == "é"


def test_typed_formats_keep_their_types(upload):
    frame = pl.DataFrame(
        {
            "code": ["1", "NA"],
            "single": pl.Series([0.1, float("inf")], dtype=pl.Float32),
            "price": [Decimal("1.25"), None],
            "wait": [timedelta(minutes=1), None],
            "at": pl.Series([datetime(2024, 1, 1, 1), None]).dt.replace_time_zone("Europe/Oslo"),
        }
    )
    table = upload(parquet(frame)).table
    assert table.column("single").dtype == pl.Float32
    assert rows_of(table, 0, 5) == [
        {"code": "1", "single": 0.1, "price": 1.25, "wait": 60, "at": "2024-01-01T01:00:00+01:00"},
        {"code": "NA", "single": "inf", "price": None, "wait": None, "at": None},
    ]
    assert rows_of(table, 2**40, 5) == []


def test_a_workbook_keeps_every_digit(upload):
    rows = [["a", "b"], [1e-50, 1.234], [0.123456789012345, "2,5"]]
    assert upload(workbook(data=rows)).columns["a"] == [1e-50, 0.123456789012345]
    assert 1234 not in upload(workbook(data=rows)).columns["b"]


def test_published_files(upload, real_tables):
    entries = json.loads((real_tables / "manifest.json").read_text())
    for entry in (entry for entry in entries if entry["file"].startswith("messy/")):
        content = (real_tables / entry["file"]).read_bytes()
        if "Algerian" in entry["file"]:
            with pytest.raises(InputError, match="Line 171 has 13 cells"):
                upload(content)
            content = content.replace(b"14.6 9", b"14.6,9")
        table = upload(content).table
        assert (table.n_rows, len(table.types)) == (entry["rows"], entry["columns"]), entry["file"]
        is_class = entry["target"] in ("Classes", "Churn", "AHD")
        assert table.types[entry["target"]] == ("categorical" if is_class else "numeric")
