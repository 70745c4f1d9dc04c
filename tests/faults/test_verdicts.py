"""The trials pass on a sound service, so these show that their checks can fail."""

import subprocess
import time
from threading import Event

import httpx
import psutil
import pytest

from faults import leftovers as leftovers_module
from faults.caller import Caller
from faults.ledger import Ledger
from faults.leftovers import leftovers, surviving
from faults.overload import callers, verdicts
from faults.overload.scene import Scene
from faults.overload.traffic import keep_calling, keep_predicting
from faults.overload.usage import Usage
from faults.soak import is_flat
from faults.tables import TRAINING, marked_table
from harness.server import PATIENCE_SECONDS, Api, Server, ok
from harness.stores import open_backend, stores
from woodlot_server.core.objects import ObjectRow


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("audited")) as server:
        yield server


@pytest.mark.slow
def test_the_audit_finds_what_is_lost_doubled_or_mixed_up(server):
    api, ledger = server.api, Ledger("audited", seed=0)

    def upload(mark):
        table, name = marked_table(mark, 0).write_csv(), ledger.dataset_name(mark)
        return ok(api.post("/datasets", content=table, params={"name": name}), 201)["id"]

    def train(mark):
        return ok(api.submit(ledger.datasets[mark], PATIENCE_SECONDS, name="audited", **TRAINING))["id"]

    ledger.datasets = {mark: upload(mark) for mark in (1, 2, 3)}
    ledger.jobs = {mark: train(mark) for mark in (1, 2, 3)}
    assert ledger.audit(api) == []

    twin = upload(1)
    train(1)
    ok(api.delete(f"/datasets/{ledger.datasets[2]}"), 204)
    ok(api.delete("/models/audited@2"), 204)
    ledger.datasets[5], ledger.jobs[5] = ledger.datasets.pop(3), ledger.jobs.pop(3)
    ok(api.delete(f"/jobs/{ledger.jobs[1]}"), 204)
    assert {fault.partition(":")[0] for fault in ledger.audit(api)} == {
        f"dataset {twin} (audited 1) is doubled",
        f"dataset {ledger.datasets[2]} is lost",
        f"dataset {ledger.datasets[5]} holds other rows than were sent",
        f"job {ledger.jobs[1]} is lost",
        "version 1 is the result of 0 accepted jobs",
        "version 2 is lost",
        f"version 3 has not learnt from the table of job {ledger.jobs[5]}",
        "version 4 is the result of 0 accepted jobs",
    }


@pytest.mark.slow
def test_lost_objects_orphans_and_scratch_files_are_found(server):
    dataset_id = server.api.upload("x,y\n1,2\n")
    with open_backend(**stores(server.folder)) as backend:
        assert leftovers(backend) == []
        backend.storage.delete(f"dataset-{dataset_id}.parquet")
        with backend.storage.create("unlisted") as path:
            path.touch()
        with backend.database.write() as session:
            session.add(ObjectRow(key="unstored"))
        with backend.storage.scratch_file() as scratch:
            assert set(leftovers(backend)) == {
                f"object dataset-{dataset_id}.parquet is lost",
                "object unlisted is an orphan",
                "object unstored is an orphan",
                f"{scratch.parent} was left behind",
            }


def test_a_slow_leak_is_not_flat_but_warming_up_and_spikes_are():
    assert not is_flat([300 + second / 50 for second in range(600)])
    assert is_flat([min(300, 200 + second) + 50 * (second % 7 == 0) for second in range(600)])


@pytest.mark.parametrize(
    ("codes", "n_killed_helpers", "n_strays"),
    [
        (["storage_unavailable"], 1, 1),
        (["helper_crashed"], 0, 1),
        (["helper_crashed"], 1, 0),
        (["helper_crashed"] * 2, 1, 1),
    ],
)
def test_only_a_killed_helper_excuses_a_503(codes, n_killed_helpers, n_strays):
    replies = iter([*(httpx.Response(503, json={"code": code}) for code in codes), httpx.Response(200)])
    api = Api(base_url="http://127.0.0.1", transport=httpx.MockTransport(lambda _: next(replies)))
    caller = Caller(api, is_up := Event(), Ledger("killed", seed=0))
    is_up.set()
    for _ in range(n_killed_helpers):
        caller.excuses.release()
    assert caller.insist("upload 1", "POST", "/datasets").status_code == 200
    assert len(caller.faults) == n_strays


def test_a_process_that_lives_on_is_found(monkeypatch):
    monkeypatch.setattr(leftovers_module, "EXIT_PATIENCE_SECONDS", 0)
    with subprocess.Popen(["sleep", "60"]) as process:
        assert surviving(lambda: [psutil.Process(process.pid)]) == [
            f"process {process.pid} outlived its parent"
        ]


def test_an_overload_fails_past_each_bound():
    idle = [1] * 100
    assert not [*verdicts.of_memory(2 * 10**9), *verdicts.of_rest(0.1, 5)]
    assert not list(verdicts.of_latency(idle, [3] * 999 + [500]))
    assert list(verdicts.of_latency(idle, [1] * 98 + [4] * 2))
    assert list(verdicts.of_memory(2 * 10**9 + 1))
    assert list(verdicts.of_rest(1, 5))
    assert list(verdicts.of_rest(0.1, 1000))


def test_an_overload_fails_on_what_only_the_log_shows():
    def answered(path, status):
        return {"message": "A request was answered.", "method": "GET", "path": path, "status": status}

    lines = [answered("/api/v1/damaged", 500), answered("/left", 400), answered("/sound", 503)]
    lines += [{"message": "A helper process was killed."}, {"message": "A job's process was killed."}]
    assert list(verdicts.of_log(lines, ["/damaged"])) == [
        "GET /sound gave 503",
        "the log says: A helper process was killed.",
        "the log says: A job's process was killed.",
    ]


@pytest.mark.slow
def test_an_overload_sees_wrong_answers_and_every_process(server, tmp_path):
    server.api.fit("x,y\n1,1.5\n2,2.5\n", name="numbers")
    scene = Scene(server.port, tmp_path, {"damaged dataset": "sound", "damaged job": "sound"})
    scene.file("row.csv").write_text("x\n1\n")
    scene.file("row.json").write_text('{"rows": [{"x": 1}]}')
    for expected, is_wrong in ((1.5, False), (2.5, True)):
        scene.expected["numbers"] = [expected]
        row, damage = keep_calling(scene, [callers.one_csv_row, callers.damaged_objects], 0, 0, yields=False)
        assert bool(row.faults) == bool(keep_predicting(scene, time.monotonic() + 0.5).faults) == is_wrong
        assert damage.faults
    (usage := Usage(server)).sample()
    assert usage.peak[f"job process {server.job_process().pid}"] > 10**7
