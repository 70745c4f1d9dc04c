import gzip
import io

import polars as pl
import pytest

from harness.server import ok, problem

TABLE = pl.DataFrame({"size": [1.5, None, 3.0], "colour": ["red", "blue", None], "sold": [True, False, True]})
CSV = TABLE.write_csv().encode()


def written(method):
    file = io.BytesIO()
    getattr(TABLE, method)(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "method", ["write_csv", "write_json", "write_ndjson", "write_parquet", "write_ipc", "write_ipc_stream"]
)
def test_every_format_gives_the_same_dataset(api, method):
    reply = api.post("/datasets", content=written(method))
    dataset = ok(reply, 201)
    assert dataset["n_rows"] == 3
    assert [(column["name"], column["type"], column["n_missing"]) for column in dataset["columns"]] == [
        ("size", "numeric", 1),
        ("colour", "categorical", 1),
        ("sold", "boolean", 0),
    ]
    assert ok(api.get(reply.url.join(reply.headers["location"]))) == dataset
    assert ok(api.get(f"/datasets/{dataset['id']}/rows")) == {"rows": TABLE.to_dicts()}


@pytest.mark.parametrize(
    "content_type", ["application/x-www-form-urlencoded", "application/json", "image/png"]
)
def test_the_content_type_does_not_matter(api, content_type):
    reply = api.post("/datasets", content=gzip.compress(CSV), headers={"Content-Type": content_type})
    assert ok(reply, 201)["n_rows"] == 3


def test_a_multipart_file_names_its_dataset_unless_the_query_does(api):
    files = {"file": ("größe.csv", CSV)}
    assert ok(api.post("/datasets", files=files), 201)["name"] == "größe.csv"
    assert ok(api.post("/datasets?name=sales", files=files), 201)["name"] == "sales"


def test_a_faulty_multipart_body_says_how_to_upload(api):
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    for reply in (
        api.post("/datasets", files={"table": CSV}),
        api.post("/datasets", files={"file": CSV}, data={"separator": ";"}),
        api.post("/datasets", content=CSV, headers=headers),
    ):
        assert "file=@" in problem(reply, 422, "invalid_multipart")


def test_query_parameters_override_guesses(api):
    options = {"separator": "|", "missing": ["-1", "-2"], "types": "code:categorical"}
    dataset = ok(api.post("/datasets", params=options, content="code|size\n1|-1\n2|-2\n3|5\n"), 201)
    assert dataset["read_as"]["separator"] == "|"
    assert [(column["type"], column["n_missing"]) for column in dataset["columns"]] == [
        ("categorical", 0),
        ("numeric", 2),
    ]


def test_rows_come_a_page_at_a_time(api):
    rows = f"/datasets/{api.upload(CSV)}/rows"
    assert ok(api.get(rows, params={"offset": 1, "limit": 1}))["rows"] == TABLE.to_dicts()[1:2]
    assert ok(api.get(rows, params={"offset": 9}))["rows"] == []


def test_the_list_is_newest_first_across_pages(api):
    ids = [api.upload(CSV) for _ in range(3)]
    listed = [dataset["id"] for dataset in api.pages("/datasets", limit=2)]
    assert [dataset_id for dataset_id in listed if dataset_id in ids] == ids[::-1]


def test_deleting_a_dataset_removes_its_file_and_keeps_its_models(api, server):
    model = api.fit("x,y\n1,10\n2,20\n3,30\n")
    dataset_id = ok(api.get(f"/models/{model}"))["dataset_id"]
    assert list(server.data_dir.rglob(f"*{dataset_id}*"))
    ok(api.delete(f"/datasets/{dataset_id}"), 204)
    problem(api.get(f"/datasets/{dataset_id}"), 404, "dataset_not_found")
    assert not list(server.data_dir.rglob(f"*{dataset_id}*"))
    assert api.predict(model, [{"x": 2}])["predictions"] == [20]


@pytest.mark.parametrize("body", [b"", b"PAR1 but not Parquet", b'[{"a": 1}, {"a"'])
def test_an_unreadable_file_is_refused_and_leaves_nothing(api, server, body):
    before = set(server.data_dir.rglob("objects/**/*"))
    problem(api.post("/datasets", content=body), 422)
    assert set(server.data_dir.rglob("objects/**/*")) == before


def test_an_upload_past_the_limit_is_refused_with_or_without_a_length(api):
    chunks = [b"1\n" * 500_000] * 21
    for body in (b"".join(chunks), iter(chunks)):
        assert "20,000,000" in problem(api.post("/datasets", content=body), 413, "body_too_large")


def test_the_example_has_no_marker_among_its_levels(api):
    assert ok(api.get("/datasets/example"))["warnings"] == []
    (sex,) = ok(api.get("/datasets/example/profile?column=sex"))["columns"]
    assert (sex["n_distinct"], sex["n_missing"]) == (2, 11)
