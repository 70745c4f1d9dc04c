import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from harness.server import ok, problem
from woodlot_server.serving.predict.schemas import ARROW, ARROW_FILE, CSV, JSON, PARQUET, Predictions


def bodies(frame):
    parquet = io.BytesIO()
    frame.write_parquet(parquet)
    return [
        (json.dumps({"rows": frame.to_dicts()}), JSON),
        (json.dumps({"columns": frame.columns, "rows": frame.rows()}), JSON),
        (frame.write_csv(), f"{CSV}; charset=utf-8"),
        (parquet.getvalue(), PARQUET),
        (frame.write_ipc_stream(None).getvalue(), ARROW),
        (frame.write_ipc(None).getvalue(), ARROW_FILE),
    ]


def predicted(api, model, *values):
    return api.predict(model, [{"x": value} for value in values])["predictions"]


@pytest.fixture(params=["regressor", "classifier"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("n_rows", [0, 1, 2000])
def test_every_format_and_column_order_gives_the_same_reply(api, model, mixed, n_rows):
    rows = mixed.head(n_rows)
    expected = api.predict(model, rows.drop("y", "label").to_dicts())
    assert len(Predictions(**expected).predictions) == n_rows
    for body, content_type in bodies(rows.select(reversed(rows.columns))):
        assert ok(api.send_rows(model, body, content_type)) == expected


def test_a_classifier_predicts_its_most_probable_class(api, classifier, mixed):
    reply = api.predict(classifier, mixed.to_dicts())
    assert f"{reply['model']}@{reply['version']}" == classifier
    assert np.allclose(np.sum(reply["probabilities"], axis=1), 1)
    assert reply["predictions"] == [
        reply["classes"][best] for best in np.argmax(reply["probabilities"], axis=1)
    ]
    assert np.mean(mixed["label"].to_numpy() == reply["predictions"]) > 0.9


@pytest.mark.parametrize("n_rows", [0, 50])
def test_csv_and_arrow_replies_hold_the_same_values_as_json(api, model, mixed, n_rows):
    body = mixed.head(n_rows).write_csv()
    reply = ok(api.send_rows(model, body, CSV))
    expected = {"prediction": reply["predictions"]}
    for index, label in enumerate(reply.get("classes", [])):
        expected[f"probability_{label}"] = [row[index] for row in reply["probabilities"]]

    arrow = api.send_rows(model, body, CSV, accept=ARROW)
    assert pa.ipc.open_stream(arrow.content).read_all().to_pydict() == expected
    assert f"{arrow.headers['woodlot-model']}@{arrow.headers['woodlot-version']}" == model
    text = api.send_rows(model, body, CSV, accept=f"{CSV}, */*;q=0.1")
    assert pl.read_csv(text.content).to_dict(as_series=False) == expected


def test_labels_in_a_csv_reply_cannot_run_as_formulas(api):
    labels = ["=1+1", "@SUM(A1)", "+A1", "-A1", "a;=1+1", "-1", "plain"]
    model = api.fit(json.dumps([{"x": x, "y": label} for x, label in enumerate(labels)]))
    body = json.dumps({"rows": [{"x": x} for x in range(len(labels))]})
    header, *rows = csv.reader(api.send_rows(model, body, JSON, accept=CSV).text.splitlines())
    assert [row[0] for row in rows] == ["'=1+1", "'@SUM(A1)", "'+A1", "'-A1", "a;'=1+1", "-1", "plain"]
    assert "probability_a;'=1+1" in header
    assert ok(api.send_rows(model, body, JSON))["predictions"] == labels


def test_a_row_gets_the_same_answer_alone_in_a_batch_and_beside_other_clients(api, model, mixed):
    rows = mixed.to_dicts()

    def scores(batch):
        reply = api.predict(model, batch)
        return reply.get("probabilities", reply["predictions"])

    together = scores(rows * 5)
    slices = [slice(start, start + size) for start in range(16) for size in (1, 700)]
    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(scores, [rows[part] for part in slices])) == [together[part] for part in slices]


def test_an_absent_column_is_named_with_its_near_miss(api, regressor, mixed):
    rows = mixed.head(1).to_dicts() + mixed.head(1).rename({"colour": "color"}).to_dicts()
    detail = problem(api.post(f"/models/{regressor}/predict", json={"rows": rows}), 422)
    assert all(word in detail for word in ("'colour'", "'color'", "null"))


def test_text_in_a_number_names_row_column_and_value(api, regressor, mixed):
    rows = [mixed.row(0, named=True), mixed.row(1, named=True) | {"a": "abc"}]
    detail = problem(api.post(f"/models/{regressor}/predict", json={"rows": rows}), 422)
    assert all(word in detail for word in ("Row 2", "'a'", "'abc'"))


@pytest.mark.parametrize(
    "body",
    [
        [],
        {},
        {"row": []},
        {"rows": {}},
        {"rows": [1]},
        {"rows": [[1]]},
        {"rows": [None]},
        {"columns": "a", "rows": []},
        {"columns": [["a"]], "rows": []},
        {"columns": ["a", "b", "colour", "flag"], "rows": [[1]]},
        {"rows": [{"a": [1], "b": {}, "colour": [], "flag": 2}]},
    ],
)
def test_json_of_the_wrong_shape_is_refused(api, regressor, body):
    problem(api.post(f"/models/{regressor}/predict", json=body), 422)


@pytest.mark.parametrize("content_type", [JSON, CSV, PARQUET, ARROW])
@pytest.mark.parametrize("body", [b"", b"\xff\xff\xff\xff not a table"])
def test_a_damaged_body_is_refused(api, regressor, content_type, body):
    problem(api.send_rows(regressor, body, content_type), 422)


def test_requests_past_a_limit_or_of_an_unknown_type_are_refused(api, regressor, mixed):
    for body, content_type in bodies(mixed.sample(20_001, with_replacement=True, seed=0)):
        assert "20,000" in problem(api.send_rows(regressor, body, content_type), 422)
    problem(api.send_rows(regressor, b" " * 5_000_001, JSON), 413, "body_too_large")
    problem(api.send_rows(regressor, b"<rows/>", "application/xml"), 415, "unsupported_media_type")


def test_levels_keep_their_meaning_in_any_batch_and_unseen_ones_count_as_missing(api):
    model = api.fit("x,y\na,1\na,1\nb,2\nc,3\n")
    assert (predicted(api, model, "c"), predicted(api, model, "c", "a")) == ([3], [3, 1])
    unseen = api.predict(model, [{"x": "zz\r\nß"}])
    assert unseen["predictions"] == predicted(api, model, None)
    assert [(warning["code"], warning["column"]) for warning in unseen["warnings"]] == [("unseen_level", "x")]
    as_csv = api.send_rows(model, json.dumps({"rows": [{"x": "zz\r\nß"}]}), JSON, accept=CSV)
    assert json.loads(as_csv.headers["woodlot-warnings"]) == unseen["warnings"]


@pytest.mark.parametrize(
    ("table", "spec", "values", "expected"),
    [
        ("x,y\n1,10\n2,20\n", {"categorical": ["x"]}, [1, 1.0, "1", 2], [10, 10, 10, 20]),
        ("x,y\n007,1\n07,2\n7,3\n", {}, ["007", "07", "7"], [1, 2, 3]),
        ("x,y\nNA,1\nNone,2\nUS,3\n,4\n", {}, ["NA", "None", "US", None], [1, 2, 3, 4]),
        ("x,y\nTrue,1\nFalse,0\n", {}, [True, "TRUE", 1, False], [1, 1, 1, 0]),
        ("x,y\n1,0\n2,0\n,1\n", {}, [None], [1]),
        ("x,y\n1,10\n2,20\n3,20\n4,20\n5,20\n", {}, [None], [20]),
        ("x,y\n1700000000,0\n1700000001,1\n", {}, [1700000000, 1700000001], [0, 1]),
        ("x,y\n1e-50,0\n2e-50,1\n", {}, [1e-50, 2e-50], [0, 1]),
        ("x,y\n1e308,0\n1.7e308,1\n", {}, [1e308, 1.7e308], [0, 1]),
    ],
)
def test_a_value_means_the_same_in_training_and_serving(api, table, spec, values, expected):
    model = api.fit(table, **spec)
    assert predicted(api, model, *values) == expected
    one_row_files = [f"x,other\n{'' if value is None else value},0\n" for value in values]
    assert [ok(api.send_rows(model, file, CSV))["predictions"][0] for file in one_row_files] == expected


@pytest.mark.parametrize("labels", [[False, True], [-1, 7], ["01", "1"], [0.5, 2.0]])
def test_labels_come_back_with_their_value_and_type(api, labels):
    model = api.fit(json.dumps([{"x": x, "y": label} for x, label in enumerate(labels)]))
    arrow = pa.ipc.open_stream(api.send_rows(model, "x\n0\n1\n", CSV, accept=ARROW).content).read_all()
    described = ok(api.get(f"/models/{model}"))
    for given in (predicted(api, model, 0, 1), arrow["prediction"].to_pylist(), described["classes"]):
        assert repr(given) == repr(labels)


def test_options_say_how_to_read_a_csv_request(api):
    model = api.fit("x,y\n1.25,10\n1250,20\n,30\n")
    path = f"/models/{model}/predict?decimal=,&missing=-1"
    reply = api.post(path, content="x;z\n1,250;0\n-1;0\n", headers={"Content-Type": CSV})
    assert ok(reply)["predictions"] == [10, 30]
    assert CSV in problem(api.post(path, json={"rows": [{"x": -1}]}), 422)
    problem(api.post(f"{path}&types=x:categorical"), 422, "unknown_parameter")


def test_joined_files_are_never_misread_in_silence(api, regressor):
    dataset = ok(api.post("/datasets", content="x,y\n1,10\nx,y\n2,20\n"), 201)
    assert [column["type"] for column in dataset["columns"]] == ["numeric", "numeric"]
    assert "Line 3" in dataset["warnings"][0]["message"]
    rows = "a,b,colour,flag\n1,2,red,true\n"
    assert "line 3" in problem(api.send_rows(regressor, rows * 2, CSV), 422).lower()


def test_awkward_names_are_kept(api):
    names = ["weight, kg", "a[0]", "größe", "a b", "a_b"]
    rows = [dict.fromkeys(names, 0) | {name: 1, "y": 1.5 * y} for y, name in enumerate(names)]
    model = api.fit(json.dumps(rows))
    assert ok(api.get(f"/models/{model}"))["features"] == names
    assert ok(api.get(f"/models/{model}/trees/0"))["feature"] in names
    for body, content_type in bodies(pl.DataFrame(rows)):
        assert ok(api.send_rows(model, body, content_type))["predictions"] == [row["y"] for row in rows]
