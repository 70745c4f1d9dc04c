"""Nothing that was accepted is lost or doubled, whichever process dies."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness.server import FULL_TREE, PATIENCE_SECONDS, Server, eventually, ok
from tests.api.test_training import ALGORITHMS, ENDLESS

pytestmark = pytest.mark.slow


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_everything_survives_kill_9_and_accepted_jobs_yield_one_version_each(tmp_path, mixed):
    rows = mixed.head(200).to_dicts()
    server = Server(tmp_path, job_lease_seconds=2)
    with server:
        api = server.api
        dataset_id = api.upload(mixed.write_csv())
        models = [api.train(dataset_id, algorithm=algorithm, ignore=["label"]) for algorithm in ALGORITHMS]
        before = [(ok(api.get(f"/models/{model}")), api.predict(model, rows)) for model in models]

        endless = ok(api.submit(dataset_id, name="late", **ENDLESS), 202)["id"]
        queued = [ok(api.submit(dataset_id, name="late", **FULL_TREE), 202)["id"] for _ in range(2)]
        eventually(lambda: api.job(endless)["progress"] > 0)
        orphans = server.descendants()
        server.process.kill()
        eventually(lambda: all(map(has_ended, orphans)))

    with server:
        api = server.api
        assert [(ok(api.get(f"/models/{model}")), api.predict(model, rows)) for model in models] == before
        assert ok(api.get(f"/datasets/{dataset_id}/rows", params={"limit": 200}))["rows"] == rows
        ok(api.post(f"/jobs/{endless}/cancel"))
        assert [api.job(job_id, wait=PATIENCE_SECONDS)["result"]["version"] for job_id in queued] == [1, 2]

        # Now with a job in hand: its process is frozen, so the job is still running when both die.
        with server.frozen_jobs() as children:
            interrupted = ok(api.submit(dataset_id, name="late", **FULL_TREE), 202)["id"]
            eventually(lambda: api.job(interrupted)["status"] == "running")
            server.process.kill()
            for child in children:
                child.kill()

    with server:
        assert server.api.job(interrupted, wait=PATIENCE_SECONDS)["result"] == {"model": "late", "version": 3}
        assert [version["version"] for version in server.api.pages("/models/late/versions")] == [1, 2, 3]

        # An orderly stop answers those who wait.
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(server.api.submit, dataset_id, PATIENCE_SECONDS, **ENDLESS)
            eventually(lambda: server.api.pages("/jobs", status="running"))
            server.process.terminate()
            assert ok(waiting.result(), 202)["status"] == "running"


def test_a_job_that_keeps_being_killed_fails_with_the_reason(server, api, mixed_id):
    job_id = ok(api.submit(mixed_id, **ENDLESS), 202)["id"]
    while (job := api.job(job_id, wait=0.2))["status"] in ("queued", "running"):
        server.job_process().kill()
    assert (job["status"], job["error"]["code"]) == ("failed", "job_crashed")
    assert "3 times" in job["error"]["detail"]
    assert "memory" in job["error"]["detail"]
    assert api.train(mixed_id, **FULL_TREE)
