"""Text files in which a hasty guess gives wrong values. Each is read right, or refused with a remedy."""

from datetime import UTC, date, datetime

import pytest

from woodlot.errors import InputError


def table(*rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def column(*cells):
    return table(("x", "k"), *((cell, "k") for cell in cells), separator="\t")


@pytest.mark.parametrize("cell", ["€20-€50", "−45.6 °", "北京", "한국", "Ã©", "ü", "🙂"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_unicode_is_read_as_unicode(upload, cell, encoding):
    result = upload(column(cell, "plain").encode(encoding))
    assert (result.columns["x"], result.guesses.encoding) == ([cell, "plain"], encoding)
    assert "encoding_guessed" not in result.warnings


@pytest.mark.parametrize("shift", ["", "a", "aa"])
def test_a_character_may_lie_across_the_end_of_the_sample(upload, shift):
    cell = shift + "北" * 2**20
    assert upload(f'[{{"x": "{cell}"}}]').columns["x"] == [cell]


def test_an_unknown_encoding_is_refused_until_it_is_named(upload):
    content = column("東京、大阪").encode("shift_jis")
    with pytest.raises(InputError, match="`encoding`"):
        upload(content)
    assert upload(content, encoding="shift_jis").columns["x"] == ["東京、大阪"]


@pytest.mark.parametrize(
    "codes", [["10.120.130.140", "10.1.2.3"], ["10.120.130.140", "192.168.100.200"], ["1.200.300", "1.2.3"]]
)
def test_only_numbers_show_the_decimal_mark(upload, codes):
    loads = table(("code", "load"), *zip(codes, ["1.250", "3.375"], strict=True))
    assert upload(loads).columns == {"code": codes, "load": [1.25, 3.375]}
    pay = table(("code", "pay"), *zip(codes, ["19,500", "8,750"], strict=True), separator="\t")
    with pytest.raises(InputError, match=r"Line 2, column 'pay'.*`decimal`"):
        upload(pay)
    assert upload(pay, decimal=".").columns == {"code": codes, "pay": [19500, 8750]}


def test_telephone_numbers_do_not_show_the_decimal_mark(upload):
    assert upload("tel,load\n555.123.456,1.250\n555.321.654,3.375\n").columns["load"] == [1.25, 3.375]


@pytest.mark.parametrize("n_rows", [3, 80, 8_000])
@pytest.mark.parametrize(
    ("separator", "group", "point"), [(",", ",", "."), ("\t", ",", "."), (";", ".", ",")]
)
def test_one_typing_error_does_not_divide_a_column(upload, separator, group, point, n_rows):
    rows = [(f'"{10 + n % 900}{group}{100 + n % 800}"', f'"{n}{point}5"') for n in range(n_rows)]
    content = table(("price", "y"), *rows, (f'"30{group}00"', 1), separator=separator)
    with pytest.raises(InputError, match=f"Line {n_rows + 2}, column 'price': '30{group}00'"):
        upload(content)
    assert upload(content.replace(f'"30{group}00"', f'"30{group}000"')).columns["price"][0] == 10100


def test_the_option_settles_a_mark_that_one_cell_shows(upload):
    content = column(*(f"{n},125" for n in range(1, 80)), "30,5")
    with pytest.raises(InputError, match="set the option `decimal` to ','"):
        upload(content)
    assert upload(content, decimal=",").columns["x"][-2:] == [79.125, 30.5]


def test_three_decimals_without_their_last_zeros_need_no_option(upload):
    values = [n / 1000 for n in range(1001, 1200)]
    assert upload(column(*(str(value).replace(".", ",") for value in values))).columns["x"] == values


@pytest.mark.parametrize(
    "cells",
    [["042.1", "42.1", "250.10", "250.1"], ["042.1", "250.13"], ["3.1", "3.9", "3.10"], ["1,1", "1,10"]],
)
def test_codes_keep_their_spelling(upload, cells):
    result = upload(column(*cells))
    assert result.columns["x"] == cells
    assert "'x:numeric'" in result.warnings["kept_as_text"]
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    assert upload(column(*cells), types=["x:numeric"]).columns["x"] == numbers


@pytest.mark.parametrize(
    "cells",
    [["003.5", "012.0", "120.1"], ["2", "2.0", "2.5", "2.50"], ["1.10", *(f"{n}.1" for n in range(30))]],
)
def test_measurements_may_be_spelt_unevenly(upload, cells):
    assert upload(column(*cells)).columns["x"] == list(map(float, cells))


def test_lists_beside_decimal_points_are_categories(upload):
    content = 'picks,price,y\n"1,2","1,50",0.5\n"1,10","2,25",1.5\n'
    assert upload(content).columns == {"picks": ["1,2", "1,10"], "price": [1.5, 2.25], "y": [0.5, 1.5]}


def test_a_sign_may_stand_apart(upload):
    cells = ["£12.40", "+ £1,500.00", "- £ 3.10", "£ -2", "( £4 )", "5 -"]
    assert upload(column(*cells)).columns["x"] == [12.4, 1500, -3.1, -2, -4, -5]


@pytest.mark.parametrize(
    "years",
    [
        [1955, 1968, 1969, 1990],
        [1955, 1960],
        [1998, 1999, 2000, 2024],
        [2024, 2031],
        list(range(1925, 2006, 5)),
    ],
    ids=str,
)
@pytest.mark.parametrize("spelling", ["%d/%m/%y", "%d-%b-%y"])
def test_years_of_two_digits_stay_together_and_out_of_the_far_future(upload, years, spelling):
    days = [date(year, 3, 14) for year in years]
    assert upload(column(*(f"{day:{spelling}}" for day in days))).columns["x"] == days


def test_years_of_four_digits_are_never_moved(upload):
    assert upload(column("14/03/2065", "14/03/1970")).columns["x"] == [date(2065, 3, 14), date(1970, 3, 14)]


@pytest.mark.parametrize("n_rows", [2, 200])
@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *((cell, date(2021, 1, 15)) for cell in ("15jan2021", "15JAN21", "2021.01.15.", "2021. 1. 15.")),
        *((cell, date(2021, 1, 15)) for cell in ("15.1.2021.", "2021年1月15日", "2021년 1월 15일")),
        ("05JAN2021:10:30:00", datetime(2021, 1, 5, 10, 30)),
        ("2021.01.15. 10:30", datetime(2021, 1, 15, 10, 30)),
        ("05/Jan/2021:10:30:00 +0000", datetime(2021, 1, 5, 10, 30, tzinfo=UTC)),
    ],
)
def test_dates_of_other_programs_and_countries(upload, cell, value, n_rows):
    assert upload(column(*[cell] * n_rows)).columns["x"] == [value] * n_rows


RATINGS = "rating,a,b\nPoor,3,6\nGood,9,18\nBest,10,20\n"


@pytest.mark.parametrize(
    "last", ["Average,7,14", "Average,22,44", "Mean,7.3,15.2", "Total,5,8", "Average,?,"]
)
def test_a_row_that_is_only_named_like_a_total_is_data(upload, last):
    result = upload(f"{RATINGS}{last}\n")
    assert result.columns["rating"][3:] == last.split(",")[:1]
    assert "Line 5" in result.warnings["total_kept"]


@pytest.mark.parametrize(
    "last", ["Total,22,44", "Sum,22,", "Average,7.33,14.7", "Total,22,44\nMean,7.3,14.7"]
)
def test_true_totals_are_left_out(upload, last):
    for content in (f"{RATINGS}{last}\n", f"{RATINGS}{last}\n".replace(",", ";").replace(".", ",")):
        assert upload(content).columns["a"] == [3, 9, 10]


@pytest.mark.usefixtures("small_blocks")
def test_totals_are_of_the_whole_file(upload):
    rows = table(("name", "n"), *((f"r{n}", n) for n in range(200)))
    assert upload(rows + "Total,19900\n").table.n_rows == 200
    assert upload(rows + "Total,1990\n").table.n_rows == 201


@pytest.mark.parametrize(
    "content",
    [
        "a y\n5.5 u\n4.5 v\n",
        "# made by hand\n  a   y\n5.5   u \n4.5   v\n",
        "Results\na y\n5.5 u\n4.5 v\n",
        '"a";"y"\n"r1";5,5;"u"\n"r2";4,5;"v"\n',
        '"a","y"\n"3",5.5,"u"\n"7",4.5,"v"\n',
        "a y\n5,5 u\n4,5 v\n",
        '"a" "y"\n"r 1" 5.5 "u"\n"r 2" 4.5 "v"\n',
        "a\ty\nr1\t5.5\tu\nr2\t4.5\tv\n",
        '"a","y"\n"1",5.5,"u"\n"2",4.5,"v"\n',
    ],
)
def test_spaces_and_the_short_header_of_r(upload, content):
    columns = upload(content).columns
    assert (columns["a"], columns["y"]) == ([5.5, 4.5], ["u", "v"])


def test_a_decimal_comma_without_quotes_is_no_row_name(upload):
    with pytest.raises(InputError, match="Line 2 has 3 cells"):
        upload('"name","price"\n"a",1,50\n"b",2,25\n')


def test_spaces_between_words_alone(upload):
    assert upload("a b c\nx y z\nu v w\n").columns == {"a": ["x", "u"], "b": ["y", "v"], "c": ["z", "w"]}
    assert list(upload("Annual report\naddress,n\n12 Main,5\n13 High,6\n").columns) == ["address", "n"]


def test_spaces_inside_one_column_are_no_separator(upload):
    assert upload("full name\nAnn Lee\nBo Berg\n").columns == {"full name": ["Ann Lee", "Bo Berg"]}
    assert upload("sold at\n2024-01-02 10:00\n").columns == {"sold at": [datetime(2024, 1, 2, 10)]}


IDS = '"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n'


@pytest.mark.parametrize(
    ("labels", "rows"),
    [
        ("Your age,Your score\n" + IDS, [(20 + n, n) for n in range(30)]),
        ('"Your age,\nin years",Your pet\n' + IDS, [(20, "cat")]),
        ("Your town,Your pet\n" + IDS, [("Oslo", "cat"), ("Bern", "dog")]),
        ("Height,Mass\n-,-\n", [(20 + n, n) for n in range(30)]),
        ("Height,Mass\nm,kg\n", [(20 + n, n) for n in range(30)]),
    ],
)
def test_a_header_of_three_lines(upload, labels, rows):
    columns = upload("Q1,Q2\n" + labels + table(*rows)).columns
    assert list(zip(columns["Q1"], columns["Q2"], strict=True)) == rows


def test_a_first_row_of_words_that_recur_is_data(upload):
    rows = [("unknown", "unknown"), *((n, n) for n in range(9)), ("unknown", "unknown")]
    assert upload(table(("a", "b"), *rows), missing=["unknown"]).table.n_rows == 11


@pytest.mark.parametrize("n_rows", [5, 30, 300])
@pytest.mark.parametrize("padding", ["", ",,"])
@pytest.mark.usefixtures("small_blocks")
def test_a_narrower_table_below_the_data_is_left_out(upload, n_rows, padding):
    rows = [(f"Land {n}", 2000 + n, n + 0.5, 1) for n in range(n_rows)]
    notes = [("id", f"Note{padding}"), *((n, f"Remark number {n}{padding}") for n in range(25))]
    result = upload(table(("area", "year", "value", "note"), *rows) + f"{padding}\n" + table(*notes))
    assert list(zip(*result.columns.values(), strict=True)) == rows
    assert f"Line {n_rows + 3} " in result.warnings["footer"]


def test_data_below_a_blank_line_are_not_left_out(upload):
    assert upload("a,b,c\nx,1,2\n\ny,3,\nz,4,\n").table.n_rows == 3
    with pytest.raises(InputError, match="Line 4 has 2 cells"):
        upload("a,b,c\nx,1,2\n\nname,note\n" + "y,3,4\n" * 30_000)


def test_short_rows_below_a_preamble_are_refused_by_their_own_line(upload):
    head = (
        'Statement for:,Account 0\nFree,"1,000.00"\nBooked,"1,000.00"\n\nMovements\nDate,Value,Text,Out,In\n'
    )
    content = head + "".join(f"{n}/04/2021,{n}/04/2021,CARD,1.50,\n,,shop\n" for n in range(13, 19))
    with pytest.raises(
        InputError, match=r"Line 8 has 3 cells, but the header has 5.*end it with their separators"
    ):
        upload(content)
    assert upload(content.replace("shop", "shop,,")).columns["Text"] == ["CARD", "shop"] * 6


@pytest.mark.parametrize("cells", [("5%", "10%", "exempt"), ("$5", "€5", "free"), ('"1,234"', "7", "many")])
def test_a_column_that_stays_text_is_not_judged_as_numbers(upload, cells):
    uploaded = upload("rate,y\n" + "".join(f"{cell},{row}\n" for row, cell in enumerate(cells * 2)))
    assert uploaded.columns["rate"] == [cell.strip('"') for cell in cells * 2]
    assert not {"unit_dropped", "thousands_guessed"} & uploaded.warnings.keys()
