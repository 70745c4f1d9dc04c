"""Every use of a stored dataset reads it by the model's schema."""

import pytest

from harness.server import PATIENCE_SECONDS, ok, problem
from tests.api.test_batches import output, submit

# Without its word, each column is taken for something else: missing values, and one number.
TRAINING = "region,version,y\n" + "NA,1.1,100\nNA,1.10,200\n,1.1,0\n,1.10,10\nEU,beta,50\n" * 12
SCORING = "region,version,y\n" + "NA,1.10,200\nNA,1.1,100\n" * 10
BOOSTER = {"params": {"n_estimators": 5, "learning_rate": 1.0, "min_samples_leaf": 1}}


@pytest.fixture(scope="module")
def model(api):
    return api.fit(TRAINING)


@pytest.fixture(scope="module", params=["plain", "for the model"])
def dataset_id(request, api, model):
    query = {} if request.param == "plain" else {"model": model}
    return ok(api.post("/datasets", content=SCORING, params=query), 201)["id"]


def test_analyses_see_the_levels(api, model, dataset_id):
    query = {"dataset_id": dataset_id}
    job = ok(api.post(f"/models/{model}/evaluate", params={"wait": PATIENCE_SECONDS}, json=query))
    assert (job["result"]["metrics"]["rmse"], job["result"]["warnings"]) == (0, [])
    importance = ok(api.get(f"/models/{model}/importance", params=query | {"method": "permutation"}))
    assert (importance["baseline"], importance["importances"][0]["feature"]) == (0, "version")
    dependence = ok(api.get(f"/models/{model}/partial-dependence", params=query | {"feature": "version"}))
    assert dict(zip(dependence["grid"], dependence["average"], strict=True)) == {"1.1": 100, "1.10": 200}


def test_early_stopping_and_continuing_see_the_levels(api, dataset_id):
    stopped = api.train(api.upload(TRAINING), early_stopping={"dataset_id": dataset_id}, **BOOSTER)
    assert ok(api.get(f"/models/{stopped}"))["metrics"]["rmse"] < 5
    continued = api.train(dataset_id, continue_from=stopped, validation={"method": "none"}, **BOOSTER)
    rows = [{"region": "NA", "version": version} for version in ("1.1", "1.10")]
    assert api.predict(continued, rows)["predictions"] == pytest.approx([100, 200], abs=1)


def test_a_file_for_a_model_keeps_every_row_and_its_other_columns(api, model):
    ids = [f"00{100 + row}" for row in range(60)] + ["00150B"]
    file = "id,version,region\n" + "".join(f"{id},1.10,NA\n" for id in ids) + ",,\nTotal,1.1,\n"
    dataset = ok(api.post("/datasets", content=file, params={"model": model}), 201)
    assert (dataset["n_rows"], {column["type"] for column in dataset["columns"]}) == (63, {"categorical"})
    table = output(api, ok(submit(api, model, dataset["id"], keep=["id", "version"], format="parquet")))
    assert table["id"].to_list() == [*ids, None, "Total"]
    assert table["version"].to_list() == ["1.10"] * 61 + [None, "1.1"]
    assert table["prediction"].to_list() == api.send_rows(model, file, "text/csv").json()["predictions"]
    refused = api.post("/datasets", content="regoin,version\na,b\n", params={"model": model})
    assert "Did you mean 'regoin'" in problem(refused, 422, "unknown_column")
    misspelt = {"model": model, "types": "di:numeric"}
    problem(api.post("/datasets", content=file, params=misspelt), 422, "unknown_column")
    problem(api.post("/datasets", content=file, params={"model": "none"}), 404, "model_not_found")


def test_a_batch_returns_kept_cells_as_they_were_written(api, model):
    cells = ["1001.10,+447700900000,NULL,-1e-05", "1001.1,447700900000,1234567890123456789,2.5"]
    file = "region,version,a,b,c,d\n" + "".join(f"NA,1.1,{row}\n" for row in cells)
    job = ok(submit(api, model, api.upload(file), keep=list("abcd")))
    assert api.get(f"/jobs/{job['id']}/output").text.split()[1:] == [f"{row},100.0" for row in cells]


def test_a_dataset_takes_its_file_with_it(api, server):
    before = server.stored_files()
    dataset_id = api.upload(SCORING)
    assert len(server.stored_files() - before) == 2
    ok(api.delete(f"/datasets/{dataset_id}"), 204)
    assert server.stored_files() == before
