"""Stored objects that are damaged, lost, or deleted while they are read."""

import asyncio
import subprocess
from contextlib import contextmanager

import pytest
from obstore.store import MemoryStore
from sqlalchemy import select, update

from harness.server import FULL_TREE, PATIENCE_SECONDS, WOODLOT, ok, problem
from harness.stores import open_backend, stores
from tests.api.test_orphans import store
from woodlot.io.options import Limits
from woodlot.io.read import ReadOptions
from woodlot_server.core import checksums
from woodlot_server.core.errors import ApiError
from woodlot_server.core.objects import ObjectRow, Objects
from woodlot_server.core.routing import ObjectResponse
from woodlot_server.core.storage import Storage
from woodlot_server.core.sweeper import sweep
from woodlot_server.datasets import service as datasets
from woodlot_server.jobs.service import submit
from woodlot_server.models.service import find_version, load_model

TABLE = "x,y\n" + "".join(f"{x},{x % 7 + 0.5}\n" for x in range(50))
DAMAGES = {
    "bit": lambda data: data[:-20] + bytes([data[-20] ^ 1]) + data[-19:],
    "half": lambda data: data[: len(data) // 2],
    "missing": None,
}


def overwrite(backend, key, data):
    with backend.storage.create(key) as path:
        path.write_bytes(data)


@contextmanager
def damaged(backend, key, damage):
    whole = b"".join(backend.storage.read(key))
    overwrite(backend, key, damage(whole)) if damage else backend.storage.delete(key)
    try:
        yield
    finally:
        overwrite(backend, key, whole)


def code_of(work):
    with pytest.raises(ApiError) as raised:
        work()
    return raised.value.code


@pytest.fixture(scope="module")
def servers_backend(server):
    with open_backend(**stores(server.folder)) as backend:
        yield backend


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_each_kind_of_object_is_refused_by_name_until_it_is_put_back(api, servers_backend, damage):
    dataset_id = api.upload(TABLE)
    used, unloaded = (api.train(dataset_id, algorithm="tree") for _ in range(2))
    path = f"/models/{used}/batch-predictions?wait={PATIENCE_SECONDS}"
    job_id = ok(api.post(path, json={"dataset_id": dataset_id}))["id"]
    with servers_backend.database.read() as session:
        output = max(session.scalars(select(ObjectRow.key).where(ObjectRow.key.startswith("output-"))))
    model, table = find_version(servers_backend, unloaded).object_key, f"dataset-{dataset_id}.parquet"
    for key, call in [
        (model, lambda: api.post(f"/models/{unloaded}/predict", json={"rows": [{"x": 1}]})),
        (f"findings-{model}", lambda: api.get(f"/models/{unloaded}/validation")),
        (table, lambda: api.get(f"/datasets/{dataset_id}/rows")),
        (table, lambda: api.submit(dataset_id, PATIENCE_SECONDS, **FULL_TREE)),
        (table, lambda: api.get(f"/models/{used}/partial-dependence?feature=x")),
        (output, lambda: api.get(f"/jobs/{job_id}/output")),
    ]:
        with damaged(servers_backend, key, damage):
            assert key in problem(call(), 500, "object_damaged" if damage else "object_missing")
        assert call().status_code == 200


def test_a_job_fails_on_a_damaged_model_that_the_server_has_loaded(api, servers_backend):
    dataset_id = api.upload(TABLE)
    model = api.train(dataset_id, **FULL_TREE)
    before = api.predict(model, [{"x": 1}])
    with damaged(servers_backend, find_version(servers_backend, model).object_key, DAMAGES["bit"]):
        # Not by the route, whose check may load the model in a helper and meet the damage first.
        order = {"model": model.partition("@")[0], "version": 1, "request": {"dataset_id": dataset_id}}
        job = api.job(submit(servers_backend, "evaluation", order, []).id, PATIENCE_SECONDS)
        assert job["error"]["code"] == "object_damaged"
        assert api.predict(model, [{"x": 1}]) == before


@pytest.mark.slow
def test_the_commands_list_losses_with_their_owners_and_fail(api, server, servers_backend, tmp_path):
    def run(*arguments):
        done = subprocess.run([WOODLOT, *arguments], env=server.environment, capture_output=True, text=True)
        return done.returncode, done.stdout

    model = api.fit(TABLE)
    key = find_version(servers_backend, model).object_key
    with damaged(servers_backend, key, DAMAGES["bit"]):
        assert run("check") == run("backup", tmp_path) == (1, f"damaged\t{key}\tmodel {model}\n")
    assert run("check")[0] == run("backup", tmp_path)[0] == 0


def test_a_damaged_copy_is_fetched_again_and_workers_get_no_link_to_a_damaged_object(backend, tmp_path):
    bucket = MemoryStore()
    objects = Objects(backend.database, Storage(tmp_path / "copies", bucket))
    with objects.create("key") as path:
        path.write_text("content")
    objects.path("key").write_text("contenT")
    assert objects.path("key").read_text() == "content"
    bucket.put("key", b"Content")
    assert code_of(lambda: objects.locate("key")) == "object_damaged"
    objects.path("key").write_text("contenT")
    assert code_of(lambda: objects.path("key")) == "object_damaged"


def test_a_large_object_is_read_again_only_once_it_has_changed(backend, monkeypatch):
    reads, of_file = [], checksums.of_file
    store(backend, "large", kept=True)
    monkeypatch.setattr(checksums, "SMALL_BYTES", 0)
    monkeypatch.setattr(checksums, "of_file", lambda path: reads.append(path) or of_file(path))
    assert backend.objects.path("large") == backend.objects.path("large")
    assert len(reads) == 1
    overwrite(backend, "large", b"LARGE")
    assert code_of(lambda: backend.objects.path("large")) == "object_damaged"


def forget_checksums(backend):
    with backend.database.write() as session:
        session.execute(update(ObjectRow).values(checksum=None))


@pytest.mark.parametrize("by_sweeper", [False, True])
def test_an_object_without_a_checksum_gets_one(backend, by_sweeper):
    store(backend, "old", kept=True)
    forget_checksums(backend)
    sweep(backend) if by_sweeper and not backend.storage.has_copies else backend.objects.path("old")
    overwrite(backend, "old", b"odd")
    assert code_of(lambda: backend.objects.path("old")) == "object_damaged"


@pytest.fixture
def dataset_id(backend, tmp_path):
    (tmp_path / "file").write_text(TABLE)
    parsed = datasets.parse(tmp_path / "file", ReadOptions(), None, Limits())
    return datasets.create_dataset(backend, "id", "name", parsed).id


def test_a_file_that_was_unreadable_before_it_had_a_checksum_is_damaged(backend, dataset_id):
    store(backend, "model", kept=True)
    forget_checksums(backend)
    assert code_of(lambda: load_model(backend, "model")) == "object_damaged"
    with damaged(backend, datasets.object_key(dataset_id), DAMAGES["half"]):
        assert code_of(lambda: datasets.open_table(backend, dataset_id)) == "object_damaged"


@pytest.mark.parametrize("read", [lambda table: next(table.row_pieces(0, 1)), lambda table: table.parquet()])
def test_a_dataset_that_is_deleted_once_it_is_open_is_a_conflict(backend, dataset_id, read):
    def race():
        with backend.objects.using():
            table = datasets.open_table(backend, dataset_id)
            datasets.delete_dataset(backend, dataset_id)
            read(table)

    assert code_of(race) == "just_deleted"


def test_an_output_that_is_deleted_just_before_it_is_sent_is_a_conflict(tmp_path):
    scope = {"type": "http", "method": "GET", "headers": []}
    assert (
        code_of(lambda: asyncio.run(ObjectResponse(tmp_path / "gone")(scope, None, None))) == "just_deleted"
    )


def test_another_failure_is_not_blamed_on_an_object(backend, dataset_id):
    def fail():
        with backend.objects.using():
            datasets.open_table(backend, dataset_id)
            raise FileNotFoundError

    with pytest.raises(FileNotFoundError):
        fail()
