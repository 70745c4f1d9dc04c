"""The type and values that a column of text is given."""

import json
from datetime import date, datetime, timedelta
from math import inf

import polars as pl
import pytest

from woodlot.errors import InputError
from woodlot.io.dates import parse_dates, parse_moment


def column(*cells, separator="\t"):
    return "".join(f"{cell}{separator}k\n" for cell in ("x", *cells))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["007", "07", "7"], ["007", "07", "7"]),
        (["12345678901234567890", "12345678901234567891"], ["12345678901234567890", "12345678901234567891"]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["NA", "None", "US", ""], ["NA", "None", "US", None]),
        (["1.5", "NA", "2.5"], [1.5, None, 2.5]),
        (["1e-50", "inf", "-Infinity", "+2"], [1e-50, inf, -inf, 2.0]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1 234,5 €", "−2 €"], [1234.5, -2.0]),
        (["1'234.5", "12,34,567.5", "3-"], [1234.5, 1234567.5, -3.0]),
        (["12%", "7.5 %", "0"], [12.0, 7.5, 0.0]),
        (["True", "FALSE", "NA"], [True, False, None]),
        (["Yes", "No"], ["Yes", "No"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["1-5", "6-10"], ["1-5", "6-10"]),
        (["01/02/2024", "13/02/2024"], [date(2024, 2, 1), date(2024, 2, 13)]),
        (["1/2/24", "2/13/24"], [date(2024, 1, 2), date(2024, 2, 13)]),
        (
            ["5 Jan 2024", "March 3rd, 2024", "07-Feb-99"],
            [date(2024, 1, 5), date(2024, 3, 3), date(1999, 2, 7)],
        ),
        (["2024/1/5", "?"], [date(2024, 1, 5), None]),
        (
            ["1/31/2024 12:05 AM", "2/1/2024 1:05 pm"],
            [datetime(2024, 1, 31, 0, 5), datetime(2024, 2, 1, 13, 5)],
        ),
        (
            ["2024-01-01T00:00:00.5Z", "2024-01-01 05:30+05:30", "2024-01-01 00:00:00 -0100"],
            [
                {"utc": datetime(2024, 1, 1, microsecond=500_000), "offset": 0},
                {"utc": datetime(2024, 1, 1), "offset": 330},
                {"utc": datetime(2024, 1, 1, 1), "offset": -60},
            ],
        ),
    ],
    ids=str,
)
def test_values(upload, cells, values):
    read = upload(column(*cells)).columns["x"]
    assert [(value, type(value)) for value in read] == [(value, type(value)) for value in values]


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (column("5", "1,234"), r"Line 3, column 'x': '1,234' may mean 1234 or 1.234.*`decimal`"),
        (column("1.234", separator=";"), r"Line 2, column 'x': '1.234' may mean"),
        ('x,y\n1.234,"1,5"\n', r"Line 2, column 'x': '1.234' may mean"),
        (column("01/01/2024", "01/02/2024"), r"Line 3, column 'x': '01/02/2024'.*`date_order`"),
        (column("24-01-15", "24-02-16"), "`date_order`"),
        (column("$5", "€5"), r"Line 3, column 'x': '€5' is not in \$"),
        (column("50%", "0.5"), "Line 3, column 'x': '0.5' is not in %"),
        (column(*range(30), "n.d."), r"Line 32, column 'x': 'n.d.'.*`missing`.*'x:categorical'"),
        (column(*(f"{day}/1/2024" for day in range(1, 31)), "1/31/2024"), "Line 32, column 'x': '1/31/2024'"),
    ],
)
def test_ambiguity_is_refused(upload, content, text):
    with pytest.raises(InputError, match=text):
        upload(content)


@pytest.mark.parametrize(
    ("cells", "code", "text"),
    [
        (["1", "2", "many"], "mixed_column", "Line 4 has 'many'"),
        (["1", "2", *["unknown"] * 9], "mixed_column", "Line 4 has 'unknown'"),
        (["1.5", "2,5"], "mixed_column", "Line 3 has '2,5'"),
        (["01", "02"], "kept_as_text", "'x:numeric'"),
        (["1.5 kg", "2 kg"], "kept_as_text", "'kg'"),
        (["US", "NA"], "marker_as_level", "'NA'"),
        (["gold", "Gold."], "similar_levels", "'Gold.' and 'gold'"),
    ],
)
def test_a_doubtful_category_is_pointed_out(upload, cells, code, text):
    result = upload(column(*cells))
    assert result.columns["x"] == cells
    assert text in result.warnings[code]


def test_json_labels_keep_their_type(upload):
    columns = {"a": ["1", "2"], "b": [-1, 7], "c": [False, True], "d": ["true", "false"], "e": ["01", "1"]}
    records = [{name: values[row] for name, values in columns.items()} for row in (0, 1)]
    assert json.dumps(upload(json.dumps(records)).columns) == json.dumps(columns)


@pytest.mark.parametrize(
    ("late", "first", "last"),
    [("0.5", 10, 0.5), ("007", "10", "007"), ("NA", 10, None), ('"1,000.5"', 10, 1000.5), ("x", "10", "x")],
)
def test_a_late_value_decides_the_whole_column(upload, late, first, last):
    filler = "10,a\n" * 60_000
    values = upload(f"x,y\n{filler}{late},a\n{filler}").columns["x"]
    assert (values[0], values[60_000], len(values)) == (first, last, 120_001)


@pytest.mark.parametrize(("line", "text"), [("1,a", "has 2 cells"), ("1,a,2,3", "has 4 cells")])
def test_a_late_ragged_row_is_named(upload, line, text):
    filler = '1,"a\nb",\n' * 20_000
    with pytest.raises(InputError, match=f"Line 40002 {text}"):
        upload(f"x,y,z\n{filler}{line}\n{filler}")


def test_clutter_in_a_large_file(upload):
    filler = "1,2.5\n" * 30_000
    result = upload(f"x,y\n{filler},\n{filler}x,y\n{filler}Total,225000\n")
    assert result.columns == {"x": [1] * 90_000, "y": [2.5] * 90_000}
    assert "Line 60003" in result.warnings["repeated_header"]


@pytest.mark.parametrize(
    "spelling",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y, %H.%M.%S",
        "%a, %d %b %Y %H:%M:%S +0530",
        "%B %d, %Y %H:%M",
        "%Y-%m-%dT%H:%M:%S.%f-08:00",
        "%Y-%m-%d %H:%M",
        "%d %m %Y",
    ],
)
def test_a_long_column_of_dates_reads_like_each_date_alone(spelling):
    cells = [f"{datetime(2023, 1, 1) + timedelta(seconds=98_765.4 * n):{spelling}}" for n in range(300)]
    cells += ["NA", "31/02/2024 10:00", "01/01/2024 25:00", "31/12/9999 24:00", "2024-01-01 10:00 11:00"]
    for order in ("dmy", "mdy"):
        assert parse_dates(pl.Series(cells), order).to_list() == [parse_moment(cell, order) for cell in cells]


def test_a_spreadsheets_day_numbers_are_pointed_out_and_can_be_read_as_dates(upload):
    content = "order_date,price\n45292,45000\nNA,45001\n45351.5,45002\n"
    assert "'order_date:datetime'" in upload(content).warnings["date_serials"]
    dates = upload(content, types=["order_date:datetime"]).columns["order_date"]
    assert dates == [datetime(2024, 1, 1), None, datetime(2024, 2, 29, 12)]
    with pytest.raises(InputError, match="is not a date"):
        upload("year,x\n2023,1\n2024,2\n", types=["year:datetime"])


def test_dates_of_eight_digits_are_pointed_out_and_can_be_read_as_dates(upload):
    content = "sold,price\n20240131,20240100\nNA,20240101\n19991201,20240102\n"
    assert upload(content).columns["sold"] == [20240131, None, 19991201]
    assert "'sold:datetime'" in upload(content).warnings["compact_dates"]
    assert upload(content, types=["sold:datetime"]).columns["sold"] == [
        date(2024, 1, 31),
        None,
        date(1999, 12, 1),
    ]
    assert not upload("price,x\n20240101,1\n20240100,2\n").warnings


def test_whole_numbers_that_floats_would_merge_are_pointed_out(upload):
    assert "'key:categorical'" in upload(f"key,x\n{2**53},1\n{2**53 + 1},2\n").warnings["long_numbers"]
    assert not upload(f"key,x\n{2**53},1\n{2**53 + 2},2\n").warnings
