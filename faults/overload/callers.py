"""Each caller sends one kind of request, and asserts that it got the right answer."""

import json
import os
import select
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPResponse
from random import Random
from typing import Any

from faults.overload.scene import MANY_ROWS, N_BATCH_ROWS, N_CLASSES, N_REPEATED, Scene, reply_on
from harness.server import FULL_TREE, PATIENCE_SECONDS, Api, new_name, ok, problem

CSV, PARQUET = "Content-Type: text/csv", "Content-Type: application/vnd.apache.parquet"
SMALL_TABLE = "x,y\n" + "".join(f"{x},{x}.5\n" for x in range(100))
MIB = 2**20

Caller = Callable[[Scene, Api, Random], None]


def too_many_rows(scene: Scene, api: Api, random: Random) -> None:
    for name in ("15M.json", "30M.json"):
        _answer(reply_on(scene.send("/models/pairs/predict", name)), 422, "too_many_rows")


def csv_for_a_model(scene: Scene, api: Api, random: Random) -> None:
    connection, lines = scene.begin("POST", "/models/imported/import", 2048 * MIB), b"1,2\n" * (MIB // 4)
    connection.sendall(lines)
    _answer(reply_on(connection), 422)


def rows_before_columns(scene: Scene, api: Api, random: Random) -> None:
    reply = _answer(reply_on(scene.send("/models/numbers/predict", "many.json")), 200)
    assert reply["predictions"] == scene.expected["numbers"] * (MANY_ROWS // N_REPEATED), "wrong predictions"


def packed_booleans(scene: Scene, api: Api, random: Random) -> None:
    _answer(
        reply_on(scene.send("/models/booleans/explain", "booleans.parquet", PARQUET)), 422, "too_much_work"
    )
    reply = _answer(reply_on(scene.send("/models/booleans/predict", "booleans.parquet", PARQUET)), 200)
    assert reply["predictions"] == scene.expected["booleans"] * 1000, "wrong predictions"


def many_classes(scene: Scene, api: Api, random: Random) -> None:
    start, n_commas = _skim(reply_on(scene.send("/models/classes/predict", "classes.json")), b",")
    labels = json.dumps(scene.expected["classes"] * 100, separators=(",", ":")).encode()
    assert labels in start, "wrong predictions"
    assert n_commas >= 100_000 * (N_CLASSES + 1), "probabilities are missing"


def wide_pages(scene: Scene, api: Api, random: Random) -> None:
    problem(api.get(f"/datasets/{scene.ids['widest']}/rows", params={"limit": 10_000}), 422, "too_many_cells")
    _, n_cells = _skim(reply_on(scene.begin("GET", f"/datasets/{scene.ids['wide']}/rows?limit=10000")), b":")
    assert n_cells == 1 + 10_000 * 1000, "cells are missing"


def onnx_export(scene: Scene, api: Api, random: Random) -> None:
    start, _ = _skim(reply_on(scene.begin("GET", "/models/forest/export?format=onnx")), b",")
    assert b"TreeEnsemble" in start, "it holds no trees"


def far_off_cell(scene: Scene, api: Api, random: Random) -> None:
    _upload(scene, api, "far cell.xlsx", 1)


def closed_waits(scene: Scene, api: Api, random: Random) -> None:
    with ExitStack() as stack:
        for _ in range(1000):
            stack.enter_context(scene.begin("GET", f"/jobs/{scene.ids['long job']}?wait=86400"))
        time.sleep(random.uniform(0, 2))


def abandoned_work(scene: Scene, api: Api, random: Random) -> None:
    resampling = json.dumps({"column": "y", "exact": True, "n_resamples": 100_000}).encode()
    with (
        scene.begin("POST", f"/datasets/{scene.ids['numbers']}/bootstrap", len(resampling)) as bootstrap,
        scene.send("/models/numbers/predict", "numbers.parquet", PARQUET),
        scene.send("/models/numbers/explain", "numbers.parquet", PARQUET),
    ):
        bootstrap.sendall(resampling)
        time.sleep(random.uniform(0, 2))


def uploads_at_once(scene: Scene, api: Api, random: Random) -> None:
    with ThreadPoolExecutor(50) as pool:
        list(pool.map(lambda _: _upload(scene, api, "table.csv", 10_000), range(50)))


def json_lines_upload(scene: Scene, api: Api, random: Random) -> None:
    _upload(scene, api, "table.jsonl", 220_000)


def one_csv_row(scene: Scene, api: Api, random: Random) -> None:
    reply = _answer(reply_on(scene.send("/models/numbers/predict", "row.csv", CSV)), 200)
    assert reply["predictions"] == scene.expected["numbers"][:1], "wrong prediction"


def half_sent_requests(scene: Scene, api: Api, random: Random) -> None:
    paths = ["/datasets", "/models", "/models/numbers/predict"]
    connections = [scene.begin("POST", random.choice(paths), MIB) for _ in range(1050)]
    for connection in connections:
        connection.sendall(b" " * random.choice([0, 100, 100_000]))
    for connection in connections:
        _answer(reply_on(connection), 408, "request_timeout")


def stalled_readers(scene: Scene, api: Api, random: Random) -> None:
    replies = [reply_on(scene.send("/models/classes/predict", "few classes.json")) for _ in range(4)]
    for reply in replies:
        assert reply.status == 200, reply.read()
        # The server's reset may wait behind what is unread. A byte for a closed socket draws another.
        hang_up = select.poll()
        hang_up.register(reply, select.POLLRDHUP)
        with reply, socket.socket(fileno=os.dup(reply.fileno())) as connection, suppress(ConnectionError):
            for _ in range(PATIENCE_SECONDS):
                if hang_up.poll(1000):
                    break
                connection.send(b"\n")
            else:
                raise AssertionError("its connection was kept")


def short_batch(scene: Scene, api: Api, random: Random) -> None:
    body, wait = {"dataset_id": scene.ids["batch"]}, {"wait": PATIENCE_SECONDS}
    job = ok(api.post("/models/numbers/batch-predictions", json=body, params=wait))
    assert job["status"] == "succeeded", job
    assert api.job(scene.ids["long job"])["status"] == "running", "it waited for the long job"
    _, *lines = api.get(f"/jobs/{job['id']}/output").raise_for_status().text.split()
    assert list(map(float, lines)) == scene.expected["numbers"][:N_BATCH_ROWS], "wrong predictions"
    ok(api.delete(f"/jobs/{job['id']}"), 204)


def damaged_objects(scene: Scene, api: Api, random: Random) -> None:
    model, dataset, output = damaged_paths(scene)
    for reply in (api.post(model, json={"rows": [{"x": 1}]}), api.get(dataset), api.get(output)):
        problem(reply, 500, "object_damaged")


def damaged_paths(scene: Scene) -> list[str]:
    dataset_id, job_id = scene.ids["damaged dataset"], scene.ids["damaged job"]
    return ["/models/damaged/predict", f"/datasets/{dataset_id}/rows", f"/jobs/{job_id}/output"]


def deleting_in_use(scene: Scene, api: Api, random: Random) -> None:
    dataset_id = api.upload(SMALL_TABLE)
    with ThreadPoolExecutor(2) as pool:
        training = pool.submit(api.submit, dataset_id, PATIENCE_SECONDS, **FULL_TREE)
        reading = pool.submit(api.get, f"/datasets/{dataset_id}/rows")
        time.sleep(random.uniform(0, 0.02))
        deletion = api.delete(f"/datasets/{dataset_id}")
    for reply in (training.result(), reading.result(), deletion):
        assert reply.status_code in (200, 204, 404, 409), reply.text
    if training.result().status_code == 200:
        assert training.result().json()["status"] == "succeeded", training.result().text


def repeated_tries(scene: Scene, api: Api, random: Random) -> None:
    key = random.randbytes(8).hex()

    def post(path: str, **request: Any) -> Any:
        reply = api.post(path, headers={"Idempotency-Key": path + key}, **request)
        assert reply.is_success, reply.text
        return reply.json()["id"]

    (dataset_id,) = {post("/datasets", content=SMALL_TABLE) for _ in range(6)}
    spec = FULL_TREE | {"name": new_name() + key, "dataset_id": dataset_id, "target": "y"}
    job_id = post("/models", json=spec, params={"wait": PATIENCE_SECONDS})
    ok(api.delete(f"/datasets/{dataset_id}"), 204)
    assert post("/models", json=spec) == job_id, "it became another job"


CALLERS: list[Caller] = [
    too_many_rows,
    csv_for_a_model,
    rows_before_columns,
    packed_booleans,
    many_classes,
    wide_pages,
    onnx_export,
    far_off_cell,
    closed_waits,
    abandoned_work,
    uploads_at_once,
    json_lines_upload,
    one_csv_row,
    half_sent_requests,
    stalled_readers,
    short_batch,
    damaged_objects,
    deleting_in_use,
    repeated_tries,
]


def _answer(reply: HTTPResponse, status: int, code: str | None = None) -> Any:
    with reply:
        body = reply.read()
    assert reply.status == status, f"{reply.status} {body[:300]!r}"
    answer = json.loads(body)
    assert code is None or answer["code"] == code, answer
    return answer


def _skim(reply: HTTPResponse, byte: bytes) -> tuple[bytes, int]:
    """The start of a reply that is too large to hold, and how often the byte is in the whole of it."""
    with reply:
        start = reply.read(2 * MIB)
        assert reply.status == 200, f"{reply.status} {start[:300]!r}"
        count = start.count(byte) + sum(chunk.count(byte) for chunk in iter(lambda: reply.read(MIB), b""))
        assert not reply.length, f"its last {reply.length:,} bytes never came"
    return start, count


def _upload(scene: Scene, api: Api, name: str, n_rows: int) -> None:
    dataset = _answer(reply_on(scene.send("/datasets", name)), 201)
    assert dataset["n_rows"] == n_rows, f"{dataset['n_rows']} rows were read"
    ok(api.delete(f"/datasets/{dataset['id']}"), 204)
