import io

import polars as pl
import pytest

from harness.server import PATIENCE_SECONDS, ok, problem
from harness.stores import open_backend, stores
from tests.api.test_training import ENDLESS
from woodlot.errors import InputError
from woodlot_server.datasets.service import open_table
from woodlot_server.models.service import load_model, resolve
from woodlot_server.serving.batches import service
from woodlot_server.serving.batches.kept import Kept
from woodlot_server.serving.batches.schemas import BatchRequest

READ = {"csv": pl.read_csv, "parquet": pl.read_parquet}


def submit(api, model, dataset_id, wait=PATIENCE_SECONDS, **body):
    path = f"/models/{model}/batch-predictions"
    return api.post(path, params={"wait": wait}, json={"dataset_id": dataset_id} | body)


def output(api, job):
    assert job["status"] == "succeeded", job
    return READ[job["result"]["format"]](io.BytesIO(api.get(f"/jobs/{job['id']}/output").content))


@pytest.mark.parametrize("format", READ)
def test_a_batch_gives_what_predict_gives(api, classifier, mixed, mixed_id, format):
    job = ok(submit(api, classifier, mixed_id, keep=["colour", "y"], format=format))
    table, expected = output(api, job), api.predict(classifier, mixed.to_dicts())
    assert table.columns == ["colour", "y", "prediction", *(f"probability_{c}" for c in expected["classes"])]
    assert table["colour", "y"].equals(mixed["colour", "y"])
    assert table["prediction"].to_list() == expected["predictions"]
    assert table[:, 3:].to_numpy().tolist() == expected["probabilities"]
    assert (job["result"]["n_rows"], job["result"]["version"]) == (len(mixed), 1)


def test_kept_text_cannot_run_in_a_spreadsheet(api):
    model = api.fit("x,y\n1,0.5\n2,1.5\n3,2.5\n")
    dataset_id = api.upload("x,=a.b,*\n1,=1+1,7\n2,plain,-8\n3,,9\n")
    as_csv, as_parquet = (
        output(api, ok(submit(api, model, dataset_id, keep=["=a.b", "*"], format=format))) for format in READ
    )
    assert as_csv.to_dict(as_series=False)["'=a.b"] == ["'=1+1", "plain", None]
    assert as_parquet.rows() == [("=1+1", 7, 0.5), ("plain", -8, 1.5), (None, 9, 2.5)]


def test_what_cannot_work_is_refused_at_once(api):
    model = api.fit("size,y\n1,0.5\n2,1.5\n3,2.5\n")
    fine = api.upload("size,prediction\n1,0\n")
    assert "Did you mean 'sise'" in problem(submit(api, model, api.upload("sise,z\n1,0\n")), 422)
    assert "'big'" in problem(submit(api, model, api.upload("size,z\nbig,0\nsmall,0\n")), 422)
    problem(submit(api, model, fine, keep=["id"]), 422, "unknown_column")
    problem(submit(api, model, fine, keep=["prediction"]), 422, "repeated_column")
    problem(submit(api, model, fine, keep=["size", "size"]), 422, "repeated_column")
    problem(submit(api, model, "none"), 404, "dataset_not_found")


@pytest.mark.slow
def test_short_jobs_pass_a_long_training(api, mixed_id, regressor):
    long = ok(api.submit(mixed_id, **ENDLESS), 202)["id"]
    try:
        assert len(output(api, ok(submit(api, regressor, mixed_id)))) == 2000
        assert api.train(mixed_id, algorithm="tree")
        path = f"/models/{regressor}/evaluate?wait={PATIENCE_SECONDS}"
        assert ok(api.post(path, json={"dataset_id": mixed_id}))["status"] == "succeeded"
        assert api.job(long)["status"] == "running"
    finally:
        ok(api.post(f"/jobs/{long}/cancel"))


def test_a_batch_holds_its_model_and_dataset_and_its_output_goes_with_the_job(api, server):
    dataset_id = api.upload("x,y\n1,0.5\n2,1.5\n3,2.5\n")
    model = api.train(dataset_id, algorithm="tree")
    with server.frozen_jobs():
        job_id = ok(submit(api, model, dataset_id, wait=0), 202)["id"]
        for path in (f"/models/{model}", f"/datasets/{dataset_id}", f"/jobs/{job_id}"):
            problem(api.delete(path), 409, "in_use")
        problem(api.get(f"/jobs/{job_id}/output"), 409, "job_not_succeeded")
        before = server.stored_files()
    assert len(output(api, api.job(job_id, PATIENCE_SECONDS))) == 3
    assert len(server.stored_files() - before) == 1
    ok(api.delete(f"/jobs/{job_id}"), 204)
    assert server.stored_files() == before
    problem(api.get(f"/jobs/{job_id}/output"), 404, "job_not_found")


@pytest.mark.parametrize("format", READ)
def test_pieces_join_up_and_errors_count_rows_from_the_start(api, server, tmp_path, monkeypatch, format):
    model = api.fit("x,c,y\n1,a,0.5\n2,b,1.5\n3,b,2.5\n")
    rows = [f"{1 + i % 3},{'new' if i == 25 else 'b'},{i}" for i in range(40)]
    good = api.upload("\n".join(["x,c,id", *rows]))
    bad = ok(api.post("/datasets?types=x:categorical", content="\n".join(["x,c,id", *rows, "big,b,0"])), 201)
    monkeypatch.setattr(service, "PIECE_CELLS", 40)
    with open_backend(**stores(server.folder)) as backend:
        with backend.database.read() as session:
            loaded = load_model(backend, resolve(session, model).object_key)
        batch, failing = (
            service.Batch(
                open_table(backend, dataset_id),
                loaded,
                BatchRequest(dataset_id=dataset_id, keep=["id"], format=format),
                1,
            )
            for dataset_id in (good, bad["id"])
        )
        kept = Kept(open_table(backend, good), loaded.schema, ["id"], format)
    progress = []
    batch.write(batch.predict(batch.groups), kept, tmp_path / "out", progress.append)
    assert progress == [0.25, 0.5, 0.75, 1]
    whole = ok(submit(api, model, good, keep=["id"], format=format))
    assert READ[format](tmp_path / "out").equals(output(api, whole))
    assert ["rows 21 to 30" in warning.message for warning in batch.warnings] == [True]
    with pytest.raises(InputError, match="Row 41, column 'x'"):
        failing.write(failing.predict(failing.groups), kept, tmp_path / "out", progress.append)
