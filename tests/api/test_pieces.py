"""A request that is worked in pieces gets the answer that it would get whole. Most tests need no server."""

import gzip
import io
import json
import socket
import struct
from contextlib import closing
from functools import partial
from threading import Event

import numpy as np
import orjson
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.requests import ClientDisconnect

import woodlot
from harness.server import eventually, ok, problem
from woodlot.errors import InputError
from woodlot.features.pieces import Pieces
from woodlot.io.body import FileBytes
from woodlot.io.options import Limits
from woodlot_server.core.errors import ApiError
from woodlot_server.models.catalogue import Target
from woodlot_server.models.registry import Loaded
from woodlot_server.serving import call, scores
from woodlot_server.serving.predict.replies import write_reply
from woodlot_server.serving.predict.requests import read_rows
from woodlot_server.serving.predict.schemas import ARROW, CSV, GUESS_ALL, JSON, PARQUET
from woodlot_server.serving.protocols.inference import JSON_LENGTH, read_inference
from woodlot_server.serving.protocols.instances import read_instances
from woodlot_server.serving.reading import Allowance

N_ROWS = 16_000
NAMES = ["a", "b", "colour"]


@pytest.fixture(scope="module")
def loaded(mixed):
    model = woodlot.train(mixed.select(*NAMES, "label"), "label", params={"n_estimators": 5})
    return Loaded(None, Target("m", 1, ""), model)


@pytest.fixture(scope="module")
def frame():
    """The new level has the characters that could mislead a search for the end of a row."""
    random = np.random.default_rng(1)
    a, b = random.normal(size=(2, N_ROWS))
    return pl.DataFrame({"a": a, "b": b, "colour": random.choice(["red", "blue", '"],[{\\'], N_ROWS)})


@pytest.fixture(scope="module")
def expected(loaded, frame):
    return loaded.model.predict_encoded(loaded.model.encoder.frame(frame), 0.9, 1)


@pytest.fixture
def prepare(loaded, tmp_path, monkeypatch):
    monkeypatch.setattr(call, "PIECE_VALUES", 9000)
    monkeypatch.setattr(scores, "HELD_BYTES", 100_000)
    monkeypatch.setattr(scores, "JSON_BYTES", 50_000)

    def prepare(read, body, max_rows=N_ROWS):
        (path := tmp_path / "body").write_bytes(body)
        allowance = Allowance(Limits(max_rows=max_rows, held_bytes=2**20), 9000, str(tmp_path), 1)
        return read(loaded, FileBytes(path, len(body)), allowance)

    return prepare


def ours(format, kind=JSON):
    def read(loaded, body, allowance):
        rows = read_rows(loaded, body, format, GUESS_ALL, allowance)
        assert isinstance(rows, Pieces)
        return call.Call(loaded.model, allowance, rows, partial(write_reply, loaded, kind), 0.9)

    return read


V1, V2 = partial(read_instances, "predict_proba"), partial(read_inference, None)


def written(write, **options):
    write(file := io.BytesIO(), **options)
    return file.getvalue()


def shuffled(frame):
    return [dict(reversed(row.items())) if n % 3 else row for n, row in enumerate(frame.to_dicts())]


def columns(frame):
    return frame.to_dict(as_series=False)


def tensors(frame):
    shape = {"shape": [frame.height], "datatype": "FP64"}
    return {"inputs": [{"data": values, "name": name} | shape for name, values in columns(frame).items()]}


def matrix(data):
    return {"inputs": [{"data": data, "name": "x", "shape": [N_ROWS, 3], "datatype": "BYTES"}]}


JSON_BODIES = {
    "columns last": (ours("json"), lambda f: {"rows": f.rows(), "columns": NAMES}),
    "records": (ours("json"), lambda f: {"rows": f.to_dicts(), "columns": None}),
    "records in any order": (ours("json"), lambda f: {"rows": shuffled(f)}),
    "instances": (V1, lambda f: {"instances": f.rows(), "id": [1]}),
    "dataframe_records": (V1, lambda f: {"dataframe_records": shuffled(f)}),
    "dataframe_split": (
        V1,
        lambda f: {"dataframe_split": {"data": f.rows(), "columns": NAMES, "index": [0]}},
    ),
    "columns of values": (V1, lambda f: {"inputs": columns(f)}),
    "one frame": (V1, lambda f: {"instances": [columns(f)]}),
    "many frames": (V1, lambda f: {"instances": list(map(columns, f.iter_slices(100)))}),
    "labelled": (
        V1,
        lambda f: {"inputs": [{name: dict(enumerate(own)) for name, own in columns(f).items()}]},
    ),
    "tensors": (V2, tensors),
    "nested tensor": (V2, lambda f: matrix(f.rows())),
    "flat tensor": (V2, lambda f: matrix([value for row in f.rows() for value in row])),
}
TABLES = {
    "csv": ("csv", lambda f: f.write_csv().encode()),
    "gzip": ("csv", lambda f: gzip.compress(f.write_csv().encode(), 1)),
    "parquet": ("parquet", lambda f: written(f.write_parquet, row_group_size=7000)),
    "arrow": ("arrow", lambda f: written(f.write_ipc_stream)),
    "packed arrow": ("arrow", lambda f: written(f.write_ipc, compression="zstd")),
}


@pytest.mark.parametrize("shape", JSON_BODIES)
def test_json_of_every_shape(prepare, frame, expected, shape):
    read, make = JSON_BODIES[shape]
    reply = orjson.loads(prepare(read, json.dumps(make(frame)).encode()).answer(1).body)
    if read is V1:
        assert reply == {"predictions": expected.probabilities, "warnings": expected.warnings}
    elif read is V2:
        labels, probabilities = reply["outputs"]
        assert (labels["data"], probabilities["shape"]) == (expected.predictions, [N_ROWS, 3])
        assert probabilities["data"] == expected.scores.ravel().tolist()
        assert json.loads(reply["parameters"]["warnings"]) == expected.warnings
    else:
        assert reply == {"model": "m", "version": 1} | expected.to_dict()


@pytest.mark.parametrize("shape", JSON_BODIES)
def test_a_bad_value_in_the_last_row_is_refused_by_its_number(prepare, frame, shape):
    read, make = JSON_BODIES[shape]
    body = json.dumps(make(frame)).replace(repr(frame["b"][-1]), '"many"')
    with pytest.raises(InputError, match=rf"^Row {N_ROWS}\b.*many"):
        prepare(read, body.encode()).answer(1)


@pytest.mark.parametrize("shape", sorted(JSON_BODIES.keys() - {"many frames", "labelled"}))
def test_too_many_rows_are_refused_before_any_is_encoded(prepare, frame, shape):
    read, make = JSON_BODIES[shape]
    with pytest.raises(ApiError, match="at most 15,999 rows"):
        prepare(read, json.dumps(make(frame)).encode(), max_rows=N_ROWS - 1)


@pytest.mark.parametrize("kind", [CSV, ARROW])
@pytest.mark.parametrize("table", TABLES)
def test_tables_of_every_format(prepare, frame, expected, table, kind):
    format, write = TABLES[table]
    reply = prepare(ours(format, kind), write(frame)).answer(1)
    assert (pl.read_csv if kind == CSV else pl.read_ipc_stream)(reply.body).equals(expected.to_polars())
    assert json.loads(reply.headers["woodlot-warnings"]) == expected.warnings


def test_a_named_index_of_pandas_is_a_column_in_every_piece(prepare, loaded, frame):
    given = frame.drop("a").to_pandas().rename_axis("a")
    reply = orjson.loads(prepare(ours("parquet"), given.to_parquet()).answer(1).body)
    whole = loaded.model.encoder.frame(frame.with_columns(a=pl.int_range(N_ROWS)))
    assert reply["probabilities"] == loaded.model.predict_encoded(whole, None, 1).probabilities


def test_binary_tensors(prepare, frame, expected):
    texts = b"".join(struct.pack("<I", len(text)) + text.encode() for text in frame["colour"])
    data = [frame["a"].to_numpy().tobytes(), frame["b"].to_numpy().tobytes(), texts]
    inputs = [
        {"name": name, "shape": [N_ROWS], "datatype": kind, "parameters": {"binary_data_size": len(own)}}
        for name, kind, own in zip(NAMES, ["FP64", "FP64", "BYTES"], data, strict=True)
    ]
    head = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode() + b" " * 2**17
    reply = prepare(partial(read_inference, str(len(head))), b"".join([head, *data])).answer(1)
    end = int(reply.headers[JSON_LENGTH])
    labels, _ = json.loads(reply.body[:end])["outputs"]
    assert reply.body[end + labels["parameters"]["binary_data_size"] :] == expected.scores.tobytes()


@pytest.mark.parametrize(
    "end", [b"]", b",]}", b"}}", b"]}}", b',[1, 2, "red]}', b",[1, 2 3]]}", b'], "a" 1}']
)
def test_json_that_is_faulty_only_at_its_end_is_refused(prepare, frame, end):
    body = json.dumps({"columns": NAMES, "rows": frame[2:].rows()}).encode()[:-2] + end
    with pytest.raises(InputError, match=r"not valid JSON.* byte \d"):
        prepare(ours("json"), body).answer(1)


def test_work_stops_at_the_next_piece_once_its_caller_has_left(prepare, loaded, frame, monkeypatch):
    has_left, sizes, predict = Event(), [], loaded.model.predict_encoded

    def leave(encoded, *options):
        sizes.append(len(encoded.rows))
        has_left.set()
        return predict(encoded, *options)

    monkeypatch.setattr(loaded.model, "predict_encoded", leave)
    with pytest.raises(ClientDisconnect):
        prepare(ours("arrow"), written(frame.write_ipc_stream)).answer_in_pieces(sizes.append, has_left)
    assert sizes == [1500]


@pytest.fixture(scope="module")
def many_classes(api):
    table = pl.DataFrame({"x": np.arange(900) % 300}).with_columns(y=pl.format("c{}", "x"))
    return api.fit(table.write_csv(), task="classification")


@pytest.mark.parametrize("n_rows", [1000, pytest.param(20_000, marks=pytest.mark.slow)])
def test_a_long_reply_arrives_whole(api, many_classes, n_rows):
    """The first is written in the server, and the second in a helper."""
    x = np.arange(n_rows) % 300
    reply = api.send_rows(many_classes, written(pl.DataFrame({"x": x}).write_parquet), PARQUET)
    answer = orjson.loads(reply.content)
    assert int(reply.headers["content-length"]) == len(reply.content)
    assert answer["predictions"] == [f"c{value}" for value in x]
    assert (
        np.array(answer["classes"])[np.argmax(answer["probabilities"], 1)].tolist() == answer["predictions"]
    )


def test_a_reply_that_breaks_off_is_not_counted_as_a_success(api, server, many_classes):
    def n_counted(status):
        families = text_string_to_metric_families(api.get(f"{server.url}/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name.endswith("_count")
            and sample.labels.get("route", "").endswith("{ref}/predict")
            and sample.labels["status"] == status
        )

    before = n_counted("200"), n_counted("400")
    body = json.dumps({"columns": ["x"], "rows": [[1]] * 15_000})
    with closing(socket.create_connection(("127.0.0.1", server.port))) as caller:
        head = f"POST /api/v1/models/{many_classes}/predict HTTP/1.1\r\nHost: localhost"
        caller.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        assert caller.recv(12) == b"HTTP/1.1 200"
    eventually(lambda: (n_counted("200"), n_counted("400")) != before)
    assert (n_counted("200"), n_counted("400")) == (before[0], before[1] + 1)


@pytest.mark.slow
def test_a_page_of_rows_is_bounded_by_its_cells(api):
    table = pl.DataFrame({f"c{index}": pl.repeat(True, 10_000, eager=True) for index in range(1001)})
    rows = f"/datasets/{api.upload(written(table.write_ipc_stream))}/rows"
    assert "`limit` to 9990 or less" in problem(
        api.get(rows, params={"limit": 10_000}), 422, "too_many_cells"
    )
    assert ok(api.get(rows, params={"limit": 10_000, "offset": 9400}))["rows"] == table[9400:].to_dicts()
