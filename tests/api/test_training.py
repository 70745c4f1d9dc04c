import numpy as np
import polars as pl
import pytest

from harness.server import FULL_TREE, PATIENCE_SECONDS, eventually, ok, problem

ALGORITHMS = ["tree", "bagging", "random_forest", "boosting"]
ENDLESS = {
    "ignore": ["label"],
    "params": {"n_estimators": 100_000, "learning_rate": 1e-5, "min_samples_leaf": 1},
    "validation": {"method": "cv", "folds": 100},
}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_learns_numbers_and_classes(api, mixed_id, algorithm):
    numbers = ok(api.get(f"/models/{api.train(mixed_id, algorithm=algorithm, ignore=['label'])}"))
    assert (numbers["algorithm"], numbers["task"], numbers["classes"]) == (algorithm, "regression", None)
    assert numbers["features"] == ["a", "b", "colour", "flag"]
    assert numbers["metrics"]["r2"] > 0.9

    classes = ok(api.get(f"/models/{api.train(mixed_id, algorithm=algorithm, target='label', ignore=['y'])}"))
    assert (classes["task"], classes["classes"]) == ("classification", ["high", "low", "middle"])
    assert classes["metrics"]["accuracy"] > 0.85


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_metrics_on_coin_flips_are_not_flattering(api, algorithm):
    random = np.random.default_rng(1)
    table = pl.DataFrame(random.normal(size=(2000, 3))).with_columns(y=random.random(2000) < 0.5)
    model = api.train(api.upload(table.write_csv()), algorithm=algorithm)
    assert ok(api.get(f"/models/{model}"))["metrics"]["accuracy"] == pytest.approx(0.5, abs=0.08)


def test_boosting_is_the_default_and_given_parameters_bind(api, regressor):
    model = ok(api.get(f"/models/{regressor}"))
    assert (model["algorithm"], model["n_trees"], model["params"]["n_estimators"]) == ("boosting", 50, 50)


def test_a_count_and_a_share_stay_apart_on_the_way_to_the_job(api, mixed_id, mixed):
    def predictions(**params):
        model = api.train(
            mixed_id, ignore=["label"], algorithm="bagging", params={"n_estimators": 3} | params
        )
        return api.predict(model, mixed.head(20).to_dicts())["predictions"]

    assert predictions(max_features=1.0) == predictions() != predictions(max_features=1)


def test_a_job_is_accepted_at_once_and_can_be_followed(api, mixed_id):
    reply = api.submit(mixed_id, name="followed", **FULL_TREE)
    job = ok(reply, 202)
    assert (job["status"], job["progress"], job["result"], job["error"]) == ("queued", 0, None, None)
    assert reply.headers["location"] == f"/api/v1/jobs/{job['id']}"

    job = api.job(job["id"], wait=PATIENCE_SECONDS)
    assert (job["status"], job["progress"]) == ("succeeded", 1)
    assert job["result"] == {"model": "followed", "version": 1}
    assert api.pages("/jobs", status="succeeded")[0] == job
    assert ok(api.get("/models/followed"))["metrics"] is None
    problem(api.post(f"/jobs/{job['id']}/cancel"), 409, "job_ended")


def test_a_running_job_reports_progress_holds_its_dataset_and_can_be_cancelled(
    api, mixed_id, mixed, regressor
):
    running = ok(api.submit(mixed_id, wait=0.05, name="cancelled", **ENDLESS), 202)["id"]
    queued = ok(api.submit(mixed_id, name="cancelled", **FULL_TREE), 202)["id"]
    try:
        eventually(lambda: api.job(running)["progress"] > 0)
        assert len(api.predict(regressor, mixed.head(1).to_dicts())["predictions"]) == 1
        problem(api.delete(f"/datasets/{mixed_id}"), 409, "in_use")
    finally:
        cancelled = [ok(api.post(f"/jobs/{job_id}/cancel")) for job_id in (queued, running)]
    assert [job["status"] for job in cancelled] == ["cancelled", "cancelled"]
    # The next job runs, so the endless one has really stopped; and neither left a version.
    assert api.train(mixed_id, name="cancelled", **FULL_TREE) == "cancelled@1"


@pytest.mark.parametrize(
    ("table", "spec", "words"),
    [
        ("price,x\n1,2\n3,4\n", {"target": "prize"}, "'price'"),
        ("x,y\n1,2\n3,4\n", {"ignore": ["z"]}, "'z'"),
        ("x,y\n1,a\n2,a\n", {}, "'y'"),
        ("x,y\n" + "".join(f"{row},id{row}\n" for row in range(60)), {}, "'y'"),
        ("x,w,y\n1,1,2.5\n2,-1,3.5\n3,1,4.5\n", {"weight": "w"}, "column 'w'"),
        ("x,y\n1,a\n2,b\n", {"task": "regression"}, "'y'"),
    ],
    ids=[
        "misspelt target",
        "unknown column",
        "one class",
        "an id as class",
        "negative weight",
        "text as number",
    ],
)
def test_what_cannot_work_is_refused_before_a_job_exists(api, table, spec, words):
    jobs = len(api.pages("/jobs"))
    assert words in problem(api.submit(api.upload(table), **spec), 422)
    assert len(api.pages("/jobs")) == jobs


def test_an_unknown_dataset_is_refused(api):
    problem(api.submit("none"), 404, "dataset_not_found")


def test_rows_without_a_target_are_left_out_with_a_warning(api):
    model = api.fit("x,y\n1,10\n2,\n3,20\n", task="regression")
    assert [warning["column"] for warning in ok(api.get(f"/models/{model}"))["warnings"]] == ["y"]
    assert api.predict(model, [{"x": 1}, {"x": 3}])["predictions"] == [10, 20]


def test_an_undefined_metric_is_null(api):
    table = "x,y\n" + "".join(f"{row},0.1\n" for row in range(50))
    model = api.fit(table, validation={"method": "cv"})
    assert ok(api.get(f"/models/{model}"))["metrics"]["r2"] is None
    assert "left" not in ok(api.get(f"/models/{model}/trees/0"))


def test_a_class_may_be_absent_from_a_fold(api):
    table = "x,y\n" + "".join(f"{row},{label}\n" for row, label in enumerate("aaaaabccccc"))
    model = api.fit(table, validation={"method": "cv", "folds": 5})
    assert ok(api.get(f"/models/{model}"))["metrics"]["log_loss"] > 0
    assert api.predict(model, [{"x": 5}])["probabilities"] == [[0, 1, 0]]
