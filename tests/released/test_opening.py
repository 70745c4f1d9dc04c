"""What a release stored still opens, whole and with the same predictions. `make.py` records each release."""

import json
import math
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from harness.server import PATIENCE_SECONDS, WOODLOT, Server, bearer, ok
from tests.released.make import API, send

RELEASES = sorted(Path(__file__).parent.glob("v*_*"))
PREDICTIONS = ["common", "gaps", "rare", "unseen"]
# What an exported file carries with it. The dataset and the findings stay behind.
FILE_PAGES = ["/predict", "/explain", "/importance", "/schema", "/trees/0", "/trees/0/paths"]
FILE_FIELDS = ["algorithm", "task", "target", "features", "classes", "n_trees", "params", "metrics"]


class Release:
    def __init__(self, folder):
        self.folder = folder
        self.keys, self.queued, self.replies = (
            json.loads((folder / f"{name}.json").read_text()) for name in ("keys", "queued", "replies")
        )

    def recorded(self, path):
        return [request for request in self.replies if request["path"] == API + path]

    def data_server(self, folder, *arguments):
        """A data folder is SQLite and files, whichever stores the other tests use."""
        shutil.copytree(self.folder / "data", folder / "data")
        return Server(folder, *arguments, database_url=None, storage_url=None)

    def restored_server(self, folder, *arguments):
        server = Server(folder, *arguments)
        command = [WOODLOT, "restore", self.folder / "backup"]
        done = subprocess.run(command, env=server.environment, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return server

    def check(self, server, requests):
        assert requests
        faults = []
        with httpx.Client(base_url=server.url, timeout=PATIENCE_SECONDS, trust_env=False) as client:
            for request in requests:
                old, new = [request["status"], request["reply"]], list(send(client, request, self.keys))
                # Analyses sum in an order that may depend on the processor. All else is bit for bit.
                found = differences(old, new, 1e-9 if request["label"] == "analysis" else 0)
                faults += ["{method} {path} {query} ({label}): ".format(**request) + fault for fault in found]
        assert not faults, "\n".join(faults[:40])


def differences(old, new, tolerance=0, where=""):
    """Where `new` departs from `old`. An object may have gained fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            if name in new:
                yield from differences(value, new[name], tolerance, f"{where}.{name}")
            else:
                yield f"{where}.{name} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, tolerance, f"{where}[{index}]")
    elif repr(old) != repr(new):  # Unlike ==, this tells 1 from 1.0 and from True.
        may_be_close = tolerance and isinstance(old, float) and isinstance(new, float)
        if not (may_be_close and math.isclose(old, new, rel_tol=tolerance, abs_tol=tolerance)):
            yield f"{where} was {old!r:.200} and is {new!r:.200}"


@pytest.fixture(scope="module", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return Release(request.param)


@pytest.fixture(scope="module", params=[Release.data_server, Release.restored_server], ids=["data", "backup"])
def opened(request, release, tmp_path_factory):
    """With no worker, so that the queued jobs stay as they were recorded."""
    with request.param(release, tmp_path_factory.mktemp("opened"), "--no-worker") as server:
        yield server


@pytest.fixture(scope="module")
def working(release, tmp_path_factory):
    """A restored server for the tests that add to it."""
    with release.restored_server(tmp_path_factory.mktemp("working")) as server:
        server.api.headers.update(bearer(release.keys["owner"]))
        yield server


@pytest.mark.parametrize("label", ["stored", "analysis", *PREDICTIONS])
def test_every_recorded_reply_holds(release, opened, label):
    release.check(opened, [request for request in release.replies if request["label"] == label])


def test_model_files_import_and_predict_the_same(release, working):
    files = sorted(release.folder.glob("models/*.woodlot"))
    assert files
    for file in files:
        path, name = f"/models/{file.stem}", "file-" + file.stem.replace("@", "-")
        version = ok(working.api.post(f"/models/{name}/import", content=file.read_bytes()), 201)
        described = release.recorded(path)[0]["reply"]
        assert not list(differences({field: described[field] for field in FILE_FIELDS}, version)), file.name
        requests = []
        for page in FILE_PAGES:
            for request in release.recorded(path + page):
                reply = request["reply"]
                if isinstance(reply, dict) and "model" in reply:
                    reply = reply | {"model": name, "version": 1}
                requests.append(request | {"path": f"{API}/models/{name}{page}", "reply": reply})
        release.check(working, requests)


def test_jobs_that_were_queued_are_run(release, working):
    for job_id, same in release.queued.items():
        job = working.api.job(job_id, wait=PATIENCE_SECONDS)
        assert job["status"] == "succeeded", job
        if "batch" in same:
            [output] = release.recorded(f"/jobs/{same['batch']}/output")
            assert working.api.get(f"/jobs/{job_id}/output").text == output["reply"]
        else:  # A later release may grow other trees, but from the same request.
            old = release.recorded(f"/models/{same['version']}")[0]["reply"]
            new = ok(working.api.get("/models/{model}@{version}".format(**job["result"])))
            for field in ("algorithm", "target", "features", "classes", "n_trees", "dataset_id"):
                assert new[field] == old[field]


def test_an_old_booster_is_continued_on_an_old_dataset(release, working):
    old = release.recorded("/models/default@1")[0]["reply"]
    spec = {"target": old["target"], "features": old["features"], "params": {"n_estimators": 2}}
    reference = working.api.train(old["dataset_id"], continue_from="default@1", **spec)
    assert ok(working.api.get(f"/models/{reference}"))["n_trees"] == old["n_trees"] + 2


def test_an_old_version_knows_its_rows_by_its_dataset(release, working):
    dataset_id = release.recorded("/models/default@1")[0]["reply"]["dataset_id"]
    path = "/models/default@1/importance"
    reply = ok(working.api.get(path, params={"method": "permutation", "dataset_id": dataset_id}))
    assert reply["n_training_rows"] == reply["n_rows"]
    assert "maybe_training_rows" not in [warning["code"] for warning in reply["warnings"]]


def test_old_aliases_roll_back_and_a_deleted_number_stays_unused(working):
    assert ok(working.api.post("/models/penguins/aliases/production/rollback"))["version"] == 1
    assert working.api.train("example", name="penguins", target="species", algorithm="tree") == "penguins@5"


def test_a_reply_may_gain_fields_and_nothing_else():
    assert not list(differences({"a": [{"b": 1.0}]}, {"a": [{"b": 1.0, "c": 2}], "d": 3}))
    for changed in ({}, {"a": []}, {"a": [1.0, 1.0]}, {"a": [1]}, {"a": [math.nextafter(1, 2)]}):
        assert list(differences({"a": [1.0]}, changed))
