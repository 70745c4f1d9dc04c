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
def test_tries_of_one_upload_make_one_dataset(api, key, sending):
    before = len(api.pages("/datasets"))
    first, second = (api.post("/datasets", headers=key, **sending(TABLE)) for _ in range(2))
    assert (ok(first, 201), first.headers["location"]) == (ok(second, 201), second.headers["location"])
    problem(api.post("/datasets", headers=key, **sending(TABLE + "3,1\n")), 422, "idempotency_key_reused")
    problem(api.post("/datasets?name=other", headers=key, **sending(TABLE)), 422, "idempotency_key_reused")
    assert len(api.pages("/datasets")) == before + 1


def test_a_refused_request_does_not_use_up_its_key(api, key):
    problem(api.post("/datasets", content="", headers=key), 422)
    ok(api.post("/datasets", content=TABLE, headers=key), 201)


@pytest.mark.parametrize("value", [b"", b"x" * 256, b"\xff"])
def test_a_malformed_key_is_refused(api, value):
    assert "Idempotency-Key" in problem(api.post("/datasets", headers={b"Idempotency-Key": value}), 422)
