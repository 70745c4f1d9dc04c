from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.server import FULL_TREE, PATIENCE_SECONDS, new_name, ok, problem

TABLE = "x,y\n1,0\n2,1\n"


@pytest.fixture
def key():
    return {"Idempotency-Key": new_name()}


def test_tries_of_one_submission_make_one_job_and_one_version(api, key):
    body = {"name": new_name(), "dataset_id": api.upload(TABLE), "target": "y"} | FULL_TREE
    with ThreadPoolExecutor(6) as pool:
        ids = set(pool.map(lambda _: api.post("/models", json=body, headers=key).json()["id"], range(6)))
    late = ok(api.post("/models", params={"wait": PATIENCE_SECONDS}, json=body, headers=key))
    assert ids == {late["id"]}
    assert [version["version"] for version in api.pages(f"/models/{body['name']}/versions")] == [1]
    problem(api.post("/models", json=body | {"name": "other"}, headers=key), 422, "idempotency_key_reused")


@pytest.mark.parametrize(
    "sending", [lambda table: {"content": table}, lambda table: {"files": {"file": table.encode()}}]
)
def test_tries_of_one_upload_make_one_dataset(api, server, key, sending):
    before, files = len(api.pages("/datasets")), server.stored_files()
    first, second = (api.post("/datasets", headers=key, **sending(TABLE)) for _ in range(2))
    assert (ok(first, 201), first.headers["location"]) == (ok(second, 201), second.headers["location"])
    problem(api.post("/datasets", headers=key, **sending(TABLE + "3,1\n")), 422, "idempotency_key_reused")
    problem(api.post("/datasets?name=other", headers=key, **sending(TABLE)), 422, "idempotency_key_reused")
    assert len(api.pages("/datasets")) == before + 1
    assert {name.partition(".")[0] for name in server.stored_files() - files} == {
        f"dataset-{first.json()['id']}"
    }


def test_tries_of_one_import_leave_one_file(api, server, key, regressor):
    file, path, files = (
        api.get(f"/models/{regressor}/export").content,
        f"/models/{new_name()}/import",
        server.stored_files(),
    )
    assert [ok(api.post(path, content=file, headers=key), 201)["version"] for _ in range(3)] == [1, 1, 1]
    assert len(server.stored_files() - files) == 1


@pytest.mark.parametrize("route", ["", "/{}/evaluate", "/{}/batch-predictions"])
def test_a_retry_gets_its_job_after_the_dataset_and_the_model_are_gone(api, key, route):
    dataset_id = api.upload(TABLE)
    model = api.train(dataset_id, **FULL_TREE)
    path = f"/models{route.format(model)}?wait={PATIENCE_SECONDS}"
    body = {"dataset_id": dataset_id} | ({} if route else {"name": new_name(), "target": "y"} | FULL_TREE)
    job = ok(api.post(path, json=body, headers=key))
    ok(api.delete(f"/datasets/{dataset_id}"), 204)
    ok(api.delete(f"/models/{model}"), 204)
    assert ok(api.post(path, json=body, headers=key)) == job
    problem(api.post(path, json=body), 404)


def test_a_refused_request_does_not_use_up_its_key(api, key):
    problem(api.post("/datasets", content="", headers=key), 422)
    ok(api.post("/datasets", content=TABLE, headers=key), 201)


@pytest.mark.parametrize("value", [b"", b"x" * 256, b"\xff"])
def test_a_malformed_key_is_refused(api, value):
    assert "Idempotency-Key" in problem(api.post("/datasets", headers={b"Idempotency-Key": value}), 422)
