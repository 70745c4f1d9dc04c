import numpy as np
import polars as pl
import pytest
from sklearn.metrics import confusion_matrix, log_loss

from harness.server import FULL_TREE, PATIENCE_SECONDS, ok, problem


def submit(api, reference, dataset_id, **options):
    body = {"dataset_id": dataset_id} | options
    return api.post(f"/models/{reference}/evaluate", params={"wait": PATIENCE_SECONDS}, json=body)


def evaluate(api, reference, dataset_id, **options):
    job = ok(submit(api, reference, dataset_id, **options))
    assert job["status"] == "succeeded", job
    return job["result"]


def test_the_full_report_has_a_route_of_its_own_and_stays_out_of_lists(api, classifier):
    report = ok(api.get(f"/models/{classifier}/validation"))
    (listed,) = api.pages(f"/models/{classifier.split('@')[0]}/versions")
    assert listed["metrics"] == report["metrics"]
    assert np.trace(report["confusion_matrix"]) / 2000 == pytest.approx(report["metrics"]["accuracy"])
    assert [curve["positive_class"] for curve in report["roc"]] == listed["classes"]
    assert report["loss_curve"]["n_estimators"][-1] == 100
    assert not {"roc", "confusion_matrix", "loss_curve"} & {*listed, *listed["metrics"]}


def test_every_trial_can_be_read_and_the_winner_is_the_model(api, mixed_id):
    tune = {"grid": {"max_depth": [1, 4, 2]}}
    model = api.train(mixed_id, ignore=["label"], params={"n_estimators": 5}, tune=tune)
    tuning = ok(api.get(f"/models/{model}/trials"))
    assert [trial["params"] for trial in tuning["trials"]] == [{"max_depth": depth} for depth in (1, 4, 2)]
    assert tuning["best"] == np.argmin([trial["loss"] for trial in tuning["trials"]]) == 1
    assert ok(api.get(f"/models/{model}"))["params"]["max_depth"] == 4


def test_what_training_did_not_find_out_is_refused_with_the_reason(api, mixed_id):
    model = api.train(mixed_id, params={"n_estimators": 1}, validation={"method": "none"})
    assert "/evaluate" in problem(api.get(f"/models/{model}/validation"), 404, "validation_not_found")
    assert "tune" in problem(api.get(f"/models/{model}/trials"), 404, "trials_not_found")
    assert '"tree"' in problem(api.get(f"/models/{model}/pruning-path"), 422, "no_pruning_path")


def test_a_path_without_held_out_rows_has_null_errors(api):
    model = api.train(api.upload("x,y\n1,0.5\n2,0.5\n3,2.5\n4,2.5\n"), task="regression", **FULL_TREE)
    unknown = {"cv_error": None, "cv_standard_error": None}
    assert ok(api.get(f"/models/{model}/pruning-path"))["steps"] == [
        {"ccp_alpha": 0, "alpha": 0, "n_leaves": 2} | unknown,
        {"ccp_alpha": 1, "alpha": 4, "n_leaves": 1} | unknown,
    ]


def test_an_evaluation_scores_what_predict_answers(api, mixed, regressor, classifier):
    rows = mixed.head(300).with_columns(pl.col("colour").replace("red", "pink"), w=pl.col("a").abs())
    rows = rows.with_columns(pl.col("a") + 0.01)  # which makes them new rows
    other = api.upload(rows.rename({"y": "truth"}).write_csv())

    result = evaluate(api, regressor, other, target="truth", weight="w")
    errors = rows["y"].to_numpy() - api.predict(regressor, rows.to_dicts())["predictions"]
    assert "{model}@{version}".format(**result) == regressor
    assert result["metrics"]["rmse"] ** 2 == pytest.approx(np.average(errors**2, weights=rows["w"]))
    assert result["loss_curve"]["values"][-1] == pytest.approx(result["metrics"]["rmse"] ** 2)
    assert result["metrics"]["baseline"]["r2"] == pytest.approx(0)
    assert [warning["column"] for warning in result["warnings"]] == ["colour"]

    result, answer = evaluate(api, classifier, other), api.predict(classifier, rows.to_dicts())
    assert result["confusion_matrix"] == confusion_matrix(rows["label"], answer["predictions"]).tolist()
    assert result["metrics"]["log_loss"] == pytest.approx(log_loss(rows["label"], answer["probabilities"]))


def test_training_rows_are_left_out_even_after_their_dataset_is_deleted(api, mixed):
    spec = {"ignore": ["label"], "params": {"n_estimators": 3}}
    first = api.train(training := api.upload(mixed[:500].write_csv()), **spec)
    result = evaluate(api, first, training)
    assert (result["metrics"], result["warnings"][0]["code"]) == (None, "training_dataset")
    ok(api.delete(f"/datasets/{training}"), 204)
    second = api.train(api.upload(mixed[500:800].write_csv()), continue_from=first, **spec)
    everything, fresh = (api.upload(rows.reverse().write_ndjson()) for rows in (mixed, mixed[800:]))
    assert evaluate(api, first, everything)["n_training_rows"] == 500
    result = evaluate(api, second, everything)
    assert (result["n_training_rows"], result["metrics"]) == (800, evaluate(api, second, fresh)["metrics"])


def test_one_class_has_no_auc(api, mixed, classifier):
    dataset_id = api.upload(mixed.filter(label="low").with_columns(pl.col("a") + 0.01).write_csv())
    assert evaluate(api, classifier, dataset_id)["metrics"]["auc"] is None


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (pl.exclude("label"), "'label'"),
        (pl.exclude("colour"), "'colour'"),
        ([pl.exclude("label"), pl.lit("huge").alias("label")], "'huge'"),
        ([pl.exclude("a"), pl.lit("abc").alias("a")], "'abc'"),
    ],
    ids=["no target", "no feature", "unknown class", "text in a number"],
)
def test_what_cannot_be_evaluated_is_refused_before_a_job_exists(api, mixed, classifier, change, words):
    dataset_id = api.upload(mixed.head(5).select(change).write_csv())
    assert words in problem(submit(api, classifier, dataset_id), 422)
