"""A row means the same in training and in every kind of request."""

import json

import polars as pl
import pytest

from harness.server import ok, problem
from tests.table.files import arrow, parquet
from woodlot_server.serving.predict.schemas import ARROW, CSV, JSON, PARQUET
from woodlot_server.serving.reading import TEMPLATE_BYTES


def requests(rows):
    """The rows in each format, with a padded JSON body for the reader of large ones."""
    frame, padding = pl.DataFrame(rows), " " * TEMPLATE_BYTES
    for shape in ({"rows": rows}, {"columns": list(rows[0]), "rows": [list(row.values()) for row in rows]}):
        yield json.dumps(shape), JSON
        yield padding + json.dumps(shape), JSON
    yield "\ufeff" + json.dumps({"rows": rows}), JSON
    yield frame.write_csv(), CSV
    yield parquet(frame), PARQUET
    yield arrow(frame), ARROW


def answer(api, model, rows):
    """The predictions and the warnings' codes, on which every format must agree."""
    replies = [ok(api.send_rows(model, *request)) for request in requests(rows)]
    first, *others = [(reply["predictions"], [w["code"] for w in reply["warnings"]]) for reply in replies]
    assert others == [first] * len(others)
    return first


def table(xs, ys):
    return "x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(xs, ys, strict=True))


def test_columns_are_found_by_name_whatever_else_the_request_holds(api):
    model = api.fit("id,a,b,y\n1,0,1,0\n2,1,0,1\n", ignore=["id"])
    rows = [{"y": "?", "b": 0, "id": "seven", "a": 1}, {"y": "?", "b": 1, "id": None, "a": 0}]
    assert answer(api, model, rows) == ([1, 0], [])


@pytest.mark.parametrize(
    ("cells", "spec", "sent", "rows"),
    [
        (["1", "2", "3"], {"categorical": ["x"]}, [3.0, 1.0], [2, 0]),
        (["1", "2", "3"], {"categorical": ["x"]}, ["2.0", " 1"], [1, 0]),
        (["0.1", "0.2", "1e-7"], {"categorical": ["x"]}, [1e-7, 0.1], [2, 0]),
        (["9007199254740993", "9007199254740992", "1"], {"categorical": ["x"]}, [2**53 + 1, 2**53], [0, 1]),
        (["1", "2", "other"], {}, [2, 1], [1, 0]),
        (["00501", "501", "0501"], {}, ["0501", "00501"], [2, 0]),
        (["1.10", "1.1", "beta"], {}, ["1.1", "1.10"], [1, 0]),
        (["null", "nan", "US"], {}, ["nan", "null"], [1, 0]),
        (["1.5", "NA", "2.5"], {}, ["NA", "2.5"], [1, 2]),
        (["TRUE", "false", ""], {}, [None, 1, 0], [2, 0, 1]),
        (["Yes", "No", "Maybe"], {}, ["No ", "Yes"], [1, 0]),
        (["caf\u00e9", "cafe", "Cafe"], {}, ["cafe\u0301", "Cafe"], [0, 2]),
        (["13/01/2024", "01/02/2024", "02/01/2024"], {}, ["02/01/2024", "01/02/2024"], [2, 1]),
        (["13/01/2024", "01/02/2024", "02/01/2024"], {}, ["2024-02-01", "2 Jan 2024"], [1, 2]),
        (["2024-01-01 09:00", "2024-01-01 10:00", ""], {}, ["2024-01-01T10:00:00+01:00", None], [1, 2]),
        (["2", "inf", "-inf"], {}, ["inf", "-Infinity"], [1, 2]),
    ],
    ids=str,
)
def test_a_value_finds_its_training_row(api, cells, spec, sent, rows):
    model = api.fit(table(cells, [0.5, 1.5, 2.5]), **spec)
    assert answer(api, model, [{"x": x, "other": 0} for x in sent]) == ([row + 0.5 for row in rows], [])


def test_a_spreadsheets_day_numbers_are_dates_in_requests_too(api):
    content = table([45292, 45293, 45294], [0.5, 1.5, 2.5])
    dataset = ok(api.post("/datasets?types=x:datetime", content=content), 201)
    model = api.train(dataset["id"], algorithm="tree", params={"ccp_alpha": 0})
    assert answer(api, model, [{"x": 45294}, {"x": 45292}]) == ([2.5, 0.5], [])
    assert answer(api, model, [{"x": "2024-01-02"}] * 2) == ([1.5, 1.5], [])


def test_what_training_never_saw_follows_the_larger_child_with_a_warning(api):
    numbers = api.fit(table([1, 2, 3, 4, 5], [10, 20, 20, 20, 20]))
    assert answer(api, numbers, [{"x": None, "z": 0}, {"x": 1, "z": 0}]) == ([20, 10], ["unseen_missing"])
    levels = api.fit(table("baaa", [2, 1, 1, 1]))
    assert answer(api, levels, [{"x": "zzz"}, {"x": "b"}]) == ([1, 2], ["unseen_level"])


@pytest.mark.parametrize(
    ("cells", "good", "bad"),
    [("12", "1", "abc"), ("12", "1", "1 kg"), (["true", "false"], "true", "maybe")]
    + [(["2024-01-01", "2024-01-02"], "2024-01-01", bad) for bad in ("2024-02-30", "45292")],
)
def test_a_value_of_another_type_is_refused_by_row_column_and_value(api, cells, good, bad):
    model = api.fit(table(cells, [0.5, 1.5]))
    for body, content_type in requests([{"x": good}, {"x": good}, {"x": bad}]):
        detail = problem(api.send_rows(model, body, content_type), 422)
        assert f"{'Line 4' if content_type == CSV else 'Row 3'}, column 'x': {bad!r}" in detail


def test_a_key_absent_from_the_last_of_many_rows_is_refused(api):
    model = api.fit("size,y\n1,0\n2,1\n")
    rows = [{"size": 1}] * 5_000
    assert api.predict(model, [*rows, {"other": 0, "size": 2}])["predictions"][-2:] == [0, 1]
    detail = problem(api.post(f"/models/{model}/predict", json={"rows": [*rows, {"Size": 1}]}), 422)
    assert all(word in detail for word in ("Row 5001", "'size'", "'Size'", "null"))


def test_names_that_mean_something_to_a_program_are_only_names(api):
    names = ["*", "^a", "line", "0", "rows", 'say "hi"', "a\\b", "a.b", "<b>", "=1+1", "%s", "{x}", "a\nb"]
    rows = [dict.fromkeys(names, "no") | {name: "this", "y": y + 0.5} for y, name in enumerate(names)]
    for content in (pl.DataFrame(rows).write_csv(), parquet(pl.DataFrame(rows)), json.dumps(rows)):
        dataset_id = api.upload(content)
        assert ok(api.get(f"/datasets/{dataset_id}/rows"))["rows"] == rows
        profile = ok(api.get(f"/datasets/{dataset_id}/profile"))
        assert [column["name"] for column in profile["columns"]] == [*names, "y"]
    model = api.fit(json.dumps(rows))
    assert ok(api.get(f"/models/{model}"))["features"] == names
    assert answer(api, model, rows) == ([row["y"] for row in rows], [])


def test_a_name_like_a_pattern_is_changed_with_a_warning(api):
    frame = pl.DataFrame({"^a$": ["b", "c"], "y": [0.5, 1.5]})
    for content in (frame.write_csv(), parquet(frame), json.dumps([{"^a$": "b"}])):
        assert ok(api.post("/datasets", content=content), 201)["warnings"][0]["column"] == "^a$_"
    assert ok(api.send_rows(api.fit(frame.write_csv()), "^a$\nc\n", CSV))["predictions"] == [1.5]


@pytest.mark.parametrize(
    "labels",
    [[2**53, 2**53 + 1], [2**63, 2**64 - 1], ["NA", "null"], ["1", "1.0"], [-0.5, 1e300], ["A", "a"]],
)
def test_labels_keep_their_value_and_type(api, labels):
    model = api.fit(parquet(pl.DataFrame({"x": [0, 1], "y": labels})))
    assert repr(answer(api, model, [{"x": 0}, {"x": 1}])[0]) == repr(labels)
    body = api.send_rows(model, "x\n0\n1\n", CSV, accept=ARROW).content
    assert pl.read_ipc_stream(body)["prediction"].to_list() == labels
