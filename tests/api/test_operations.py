"""A deployment as in production: two API processes that run no jobs, and workers beside them."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness.server import (
    FULL_TREE,
    PATIENCE_SECONDS,
    WOODLOT,
    Server,
    environment,
    eventually,
    ok,
    problem,
)
from harness.stores import from_another_host
from tests.api.test_training import ENDLESS

PREDICT = {"method": "POST", "route": "/api/v1/models/{ref}/predict"}


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("front"), "--no-worker", "--workers", "2", max_queued_jobs=3
    ) as front:
        yield front


@contextmanager
def worker(front, folder):
    settings = environment(**from_another_host(front.folder, folder), job_lease_seconds=2)
    with subprocess.Popen([WOODLOT, "worker"], env=settings, cwd=front.folder) as process:
        try:
            yield process
        finally:
            process.terminate()


def metric(server, name, **labels):
    with server.client() as api:
        families = text_string_to_metric_families(api.get(f"{server.url}/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


@pytest.fixture(scope="module")
def model(front, mixed, tmp_path_factory):
    """Trained by workers that are killed and stopped on the way."""
    api = front.api
    dataset_id = api.upload(mixed.write_csv())
    endless = ok(api.submit(dataset_id, name="kept", **ENDLESS), 202)["id"]
    real, spare = (ok(api.submit(dataset_id, name="kept", **FULL_TREE), 202)["id"] for _ in range(2))
    refused = api.submit(dataset_id, **FULL_TREE)
    problem(refused, 429, "queue_full")
    assert int(refused.headers["retry-after"]) > 0
    assert metric(front, "woodlot_jobs", status="queued") == 3
    ok(api.post(f"/jobs/{spare}/cancel"))

    with worker(front, tmp_path_factory.mktemp("first")) as first:
        first_start = eventually(lambda: api.job(endless)["started_at"])
        first.kill()
    with worker(front, tmp_path_factory.mktemp("second")) as second:
        eventually(lambda: api.job(endless)["started_at"] != first_start)
        ok(api.post(f"/jobs/{endless}/cancel"))
        assert api.job(real, PATIENCE_SECONDS)["result"] == {"model": "kept", "version": 1}
        handed_back = ok(api.submit(dataset_id, **ENDLESS), 202)["id"]
        eventually(lambda: api.job(handed_back)["status"] == "running")
    assert (second.returncode, api.job(handed_back)["status"]) == (0, "queued")
    ok(api.post(f"/jobs/{handed_back}/cancel"))
    return "kept"


@pytest.mark.slow
def test_lone_workers_take_over_run_and_hand_back_the_jobs_of_a_bounded_queue(front, model):
    assert front.readiness()["training"] == "elsewhere"
    assert [version["version"] for version in front.api.pages(f"/models/{model}/versions")] == [1]


def test_metrics_add_up_over_the_processes_and_outlive_one(front, model, mixed):
    def call(_):
        with front.client() as api:
            reply = api.post(f"/models/{model}/predict", json={"rows": mixed.head(2).to_dicts()})
        assert reply.status_code == 200
        return reply.headers["x-request-id"].split("-")[0]  # It starts with its process's own prefix.

    def totals():
        names = ("woodlot_requests_total", "woodlot_request_seconds_count")
        requests = [metric(front, name, **PREDICT, status="200") for name in names]
        return [*requests, metric(front, "woodlot_predicted_rows_total") / 2]

    before, answered_by = totals(), []
    with ThreadPoolExecutor(4) as pool:
        eventually(lambda: answered_by.extend(pool.map(call, range(8))) or len(set(answered_by)) == 2)
    expected = [total + len(answered_by) for total in before]
    eventually(lambda: totals() >= expected)
    assert totals() == expected
    victim = front.job_process()
    victim.kill()
    victim.wait(PATIENCE_SECONDS)
    front.api.close()
    front.api = front.client()
    assert totals() == expected


def test_logs_are_json_with_request_ids_and_without_values(front, model, mixed):
    def logged_statuses(identifier):
        return [line["status"] for line in front.log_lines() if line.get("request_id") == identifier]

    api, row = front.api, mixed.row(0, named=True)
    for identifier, change, status in [("one", {"colour": "s3cret"}, 200), ("two", {"a": "s3cret"}, 422)]:
        body = {"rows": [row | change]}
        reply = api.post(f"/models/{model}/predict", json=body, headers={"X-Request-ID": identifier})
        assert (reply.headers["x-request-id"], "s3cret" in reply.text) == (identifier, True)
        assert eventually(partial(logged_statuses, identifier)) == [status]
    assert "s3cret" not in front.log.read_text()
    assert api.get("/models", headers={"X-Request-ID": 'a "b"'}).headers["x-request-id"] != 'a "b"'


@pytest.mark.slow
def test_a_backup_of_a_running_server_restores_everything(front, model, mixed, tmp_path):
    def run(*command, of):
        done = subprocess.run([WOODLOT, *command], env=of, capture_output=True, text=True, cwd=tmp_path)
        return done.returncode, done.stderr

    def state(api):
        dataset_id = ok(api.get(f"/models/{model}"))["dataset_id"]
        paths = ["/models", "/datasets", "/jobs", f"/models/{model}/aliases/live/history"]
        paths += [f"/models/{model}", f"/datasets/{dataset_id}/rows"]
        return [ok(api.get(path)) for path in paths], api.predict(f"{model}@live", mixed.head(50).to_dicts())

    ok(front.api.put(f"/models/{model}/aliases/live", json={"version": 1}))
    restored = Server(tmp_path, "--no-worker")
    assert run("backup", "copy", of=front.environment) == (0, "")
    assert run("restore", "copy", of=restored.environment) == (0, "")
    assert "already holds data" in run("restore", "copy", of=front.environment)[1]
    with restored:
        assert state(restored.api) == state(front.api)


def test_a_taken_port_is_named_at_once(front, tmp_path):
    command = [WOODLOT, "serve", "--port", str(front.port)]
    done = subprocess.run(command, env=front.environment, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1
    assert "Address already in use" in done.stderr
    assert "kernels" not in done.stderr


def test_events_follow_a_job_to_its_end(api, mixed_id):
    job_id, events = ok(api.submit(mixed_id, **ENDLESS), 202)["id"], []
    with api.stream("GET", f"/jobs/{job_id}/events") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        for line in stream.iter_lines():
            if line.startswith("data:"):
                events.append(json.loads(line.removeprefix("data:")))
                if events[-1]["progress"] > 0:
                    ok(api.post(f"/jobs/{job_id}/cancel"))
    assert [event["status"] for event in events[-2:]] == ["running", "cancelled"]
    problem(api.get("/jobs/none/events"), 404, "job_not_found")
