"""A live server in front of real Dask processes. The tests run in order, and use the cluster up."""

import io
import json
import signal
import socket
from contextlib import closing

import numpy as np
import polars as pl
import pytest

from harness.cluster import Dask
from harness.server import PATIENCE_SECONDS, Server, eventually, ok
from tests.api.test_batches import output, submit
from tests.ml.engine import ALGORITHMS, SPEC, mixed_table
from woodlot.distributed import cluster, member
from woodlot.errors import ClusterError
from woodlot.features.encode import Encoder
from woodlot.formats import native
from woodlot.io.table import Table
from woodlot.learn.context import no_progress
from woodlot.predict.predictor import Predictor
from woodlot.training.train import train

pytestmark = pytest.mark.slow

MIN_ROWS = 1000
# The time limit makes it report after every few rounds.
ENDLESS = {"params": {"n_estimators": 100_000, "time_limit": 1e6}, "validation": {"folds": 100}}


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with Dask(tmp_path_factory.mktemp("dask")) as dask:
        dask.add_workers(2, "--no-nanny")
        yield dask


@pytest.fixture(scope="module")
def server(dask):
    with Server(dask.folder, dask_scheduler=dask.address, dask_min_rows=MIN_ROWS) as server:
        yield server


@pytest.fixture(scope="module")
def frame():
    features, target = mixed_table(3000)
    return features.with_columns(y=target)


@pytest.fixture(scope="module")
def dataset_id(server, frame):
    return upload(server.api, frame)


def upload(api, frame):
    frame.write_parquet(file := io.BytesIO())
    return api.upload(file.getvalue())


def exported(api, reference):
    return native.loads(api.get(f"/models/{reference}/export").content)


def check_identical(api, reference, frame, **request):
    spec = SPEC.validate_python({"target": "y", "algorithm": "boosting"} | request)
    ours, theirs = train(Table.from_frame(frame), spec, 1).model, exported(api, reference)
    assert [array.tobytes() for array in theirs.trees] == [array.tobytes() for array in ours.trees]
    assert (theirs.schema, theirs.base) == (ours.schema, ours.base)


def n_tasks_done(dask):
    return list(dask.client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_worker_takes_part_in_the_same_model(server, dask, frame, dataset_id, algorithm):
    params = {} if algorithm == "tree" else {"n_estimators": 5}
    request, before = {"algorithm": algorithm, "params": params}, n_tasks_done(dask)
    check_identical(server.api, server.api.train(dataset_id, **request), frame, **request)
    assert sorted(n_tasks_done(dask)) == sorted(n + 1 for n in before)


def test_early_stopping_shows_its_curve(server, frame, dataset_id):
    stopping = {
        "dataset_id": upload(server.api, frame[:200].with_columns(pl.col(pl.Float64) + 0.125)),
        "patience": 2,
    }
    job = ok(
        server.api.submit(dataset_id, PATIENCE_SECONDS, params={"n_estimators": 3}, early_stopping=stopping)
    )
    assert job["status"] == "succeeded"
    last_event = server.api.get(f"/jobs/{job['id']}/events").text.rsplit("data: ", 1)[1]
    assert [n_rounds for n_rounds, _ in json.loads(last_event)["curve"]] == [1, 2, 3]


def test_small_jobs_stay_here_and_large_batches_do_not(server, dask, frame):
    api, before = server.api, sum(n_tasks_done(dask))
    reference = api.train(
        upload(api, frame[: MIN_ROWS - 1]), features=["smooth", "few"], params={"n_estimators": 3}
    )
    assert sum(n_tasks_done(dask)) == before

    rows = frame["smooth", "few"][np.arange(600_000) % 3000].with_row_index("id")  # three row groups
    job = ok(submit(api, reference, upload(api, rows), keep=["id"], format="parquet"))
    predicted, model = output(api, job), exported(api, reference)
    assert (predicted["id"] == rows["id"]).all()
    expected = Predictor(model).predict(Encoder(model.schema).frame(rows).matrix)
    assert (predicted["prediction"].to_numpy() == expected).all()
    assert sum(n_tasks_done(dask)) == before + 3


def test_workers_read_a_dataset_by_the_models_schema(server, dask):
    api, scoring = server.api, "version,y\n" + "1.10,2\n,\n1.1,1\n" * MIN_ROWS
    params = {"n_estimators": 5, "learning_rate": 1.0}
    training = api.upload("version,y\n" + "1.1,1\n1.10,2\nbeta,9\n" * MIN_ROWS)
    scoring_id = api.upload(scoring)
    reference = api.train(training, params=params, early_stopping={"dataset_id": scoring_id})
    assert ok(api.get(f"/models/{reference}"))["metrics"]["rmse"] < 0.1
    files, n_tasks = server.stored_files(), sum(n_tasks_done(dask))
    predicted = output(api, ok(submit(api, reference, scoring_id, keep=["version"], format="parquet")))
    assert predicted["version"].to_list() == ["1.10", None, "1.1"] * MIN_ROWS
    assert (
        predicted["prediction"].to_list() == ok(api.send_rows(reference, scoring, "text/csv"))["predictions"]
    )
    assert (sum(n_tasks_done(dask)), len(server.stored_files() - files)) == (n_tasks + 1, 1)


def test_bad_data_on_one_worker_is_the_error_of_the_job(server, frame):
    bad = upload(server.api, frame.with_columns(last=pl.Series([np.inf, 1.0] * 1500)))
    job = ok(server.api.submit(bad, PATIENCE_SECONDS, categorical=["last"], params={"n_estimators": 1}))
    assert (job["status"], job["error"]["code"]) == ("failed", "bad_value")


def test_cancelling_frees_the_workers(server, dask, dataset_id):
    job_id = ok(server.api.submit(dataset_id, **ENDLESS), 202)["id"]
    eventually(lambda: server.api.job(job_id)["progress"] > 0)
    assert dask.n_running() == 2
    ok(server.api.post(f"/jobs/{job_id}/cancel"))
    eventually(lambda: dask.n_running() == 0)


@pytest.mark.parametrize(("function", "said"), [("version", "Woodlot 0.0.1"), ("fingerprint", "build 0.0.1")])
def test_another_woodlot_is_refused(dask, monkeypatch, function, said):
    def on_workers_only(*_):
        from distributed import Worker

        return "0.0.1" if Worker._instances else "0.0.2"

    monkeypatch.setattr(cluster if function == "version" else member, function, on_workers_only)
    with (
        closing(cluster.Cluster(dask.address)) as own,
        pytest.raises(ClusterError, match=f"has {said}, and this"),
    ):
        own.together(print, no_progress)


def test_a_paused_worker_is_left_out(server, dask, frame, dataset_id):
    def set_status(name, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = False  # or it would resume by itself
        dask_worker.status = type(dask_worker.status)[name]

    def statuses():
        return {each["status"] for each in dask.client.scheduler_info()["workers"].values()}

    one, request = [min(dask.client.nthreads())], {"params": {"n_estimators": 2}}
    dask.client.run(set_status, "paused", workers=one)
    try:
        eventually(lambda: "paused" in statuses())
        check_identical(server.api, server.api.train(dataset_id, **request), frame, **request)
    finally:
        dask.client.run(set_status, "running", workers=one)
    eventually(lambda: statuses() == {"running"})


def test_a_killed_worker_costs_only_time(server, dask, frame, dataset_id):
    request = {"params": {"n_estimators": 15, "subsample": 0.5}, "validation": {"folds": 10}}
    job_id = ok(server.api.submit(dataset_id, **request), 202)["id"]
    eventually(lambda: server.api.job(job_id)["progress"] > 0)
    dask.kill_worker()
    job = server.api.job(job_id, PATIENCE_SECONDS)
    assert job["status"] == "succeeded", job
    assert "interrupted on the cluster" in server.log.read_text()
    request["validation"] = {"method": "none"}
    check_identical(server.api, "{model}@{version}".format(**job["result"]), frame, **request)


def test_a_frozen_worker_is_given_up(dask, monkeypatch):
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 0.3)
    dask.workers[0].send_signal(signal.SIGSTOP)
    try:
        with (
            closing(cluster.Cluster(dask.address)) as own,
            pytest.raises(ClusterError, match="no worker for"),
        ):
            own.together(print, no_progress)
    finally:
        dask.workers[0].send_signal(signal.SIGCONT)


def test_a_lost_scheduler_fails_the_job(server, dask, dataset_id):
    job_id = ok(server.api.submit(dataset_id, **ENDLESS), 202)["id"]
    eventually(dask.n_running)
    dask.scheduler.kill()
    error = server.api.job(job_id, PATIENCE_SECONDS)["error"]
    assert (error["status"], error["code"]) == (503, "cluster_unreachable")


def test_a_silent_scheduler_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(cluster, "ANSWER_SECONDS", 0.3)
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(ClusterError, match="does not answer"),
    ):
        cluster.Cluster(f"tcp://127.0.0.1:{silent.getsockname()[1]}")
