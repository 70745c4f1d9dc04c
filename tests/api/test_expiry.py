from datetime import timedelta

import pytest

from harness.server import FULL_TREE, PATIENCE_SECONDS, ok
from harness.stores import open_backend, stores
from woodlot_server.core.database import now
from woodlot_server.core.sweeper import sweep
from woodlot_server.tasks import EXPIRIES

TABLE = "x,y\n1,0.5\n2,1.5\n3,2.5\n"


@pytest.fixture
def sweep_after(server, monkeypatch):
    def sweep_after(hours):
        for domain in ("datasets", "jobs"):
            monkeypatch.setattr(
                f"woodlot_server.{domain}.service.now", lambda: now() + timedelta(hours=hours)
            )
        with open_backend(**stores(server.folder)) as backend:
            sweep(backend, EXPIRIES)

    return sweep_after


def temporary(api):
    return ok(api.post("/datasets?temporary=true", content=TABLE), 201)["id"]


def test_only_what_is_temporary_expires(api, server, sweep_after):
    def batch(**fields):
        path = f"/models/{model}/batch-predictions?wait={PATIENCE_SECONDS}"
        return f"/jobs/{ok(api.post(path, json={'dataset_id': trained_on} | fields))['id']}"

    trained_on = temporary(api)
    model = api.train(trained_on, **FULL_TREE)
    staying = [f"/datasets/{trained_on}", f"/datasets/{api.upload(TABLE)}", batch()]
    files = server.stored_files()
    going = [f"/datasets/{temporary(api)}", batch(temporary=True)]
    sweep_after(23)
    assert [bool(ok(api.get(path))["expires_at"]) for path in staying + going] == [False] * 3 + [True] * 2
    sweep_after(25)
    assert [api.get(path).status_code for path in staying + going] == [200] * 3 + [404] * 2
    assert server.stored_files() <= files


def test_a_dataset_does_not_expire_under_its_job(api, server, sweep_after):
    dataset_id = temporary(api)
    with server.frozen_jobs():
        job_id = ok(api.submit(dataset_id, **FULL_TREE), 202)["id"]
        sweep_after(25)
    assert api.job(job_id, PATIENCE_SECONDS)["status"] == "succeeded"
