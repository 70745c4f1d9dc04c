"""Early stopping on the caller's dataset, and adding rounds to a version."""

import numpy as np
import polars as pl
import pytest

from harness.server import ok, problem

REQUEST = {"ignore": ["label"]}
CLASSES = {"target": "label", "ignore": ["y"]}


@pytest.fixture(scope="module")
def parts(mixed):
    return mixed[:600], mixed[600:1200], mixed[1200:]


@pytest.fixture(scope="module")
def ids(api, parts):
    return [api.upload(part.write_csv()) for part in parts]


@pytest.fixture(scope="module")
def parent(api, ids):
    return api.train(ids[0], **REQUEST, params={"n_estimators": 5, "loss": "quantile", "quantile": 0.8})


def describe(api, reference):
    version = ok(api.get(f"/models/{reference}"))
    return version | {"codes": [warning["code"] for warning in version["warnings"]]}


def scores(api, reference, frame):
    reply = api.predict(reference, frame.to_dicts())
    return np.array(reply.get("probabilities") or reply["predictions"])


def evaluate(api, reference, dataset_id):
    job = ok(api.post(f"/models/{reference}/evaluate?wait=60", json={"dataset_id": dataset_id}))
    return job["result"]["metrics"]


@pytest.mark.parametrize(("request_", "metric"), [(REQUEST, "rmse"), (CLASSES, "log_loss")])
def test_early_stopping_keeps_the_best_round(api, ids, parts, request_, metric):
    params, stopping = {"learning_rate": 0.4}, {"dataset_id": ids[1], "patience": 10}
    stopped = api.train(ids[0], **request_, params=params, early_stopping=stopping)
    version = describe(api, stopped)
    best, curve = (
        version["params"]["n_estimators"],
        ok(api.get(f"/models/{stopped}/validation"))["loss_curve"],
    )
    assert curve["n_estimators"][np.argmin(curve["values"])] == best == curve["n_estimators"][-1] - 10
    plain = api.train(ids[0], **request_, params=params | {"n_estimators": best})
    assert (scores(api, stopped, parts[2]) == scores(api, plain, parts[2])).all()

    at_best = evaluate(api, stopped, ids[1])[metric]
    assert min(curve["values"]) == pytest.approx(at_best ** (2 if metric == "rmse" else 1))
    assert at_best * (1 - 1e-9) <= version["metrics"][metric] < 1.1 * at_best
    assert (version["metrics"]["method"], version["metrics"]["n_rows"]) == ("early_stopping", 600)
    assert "early_stopping_metrics" in version["codes"]
    assert version["params"]["early_stopping"] == stopping


@pytest.mark.parametrize(
    "extra", [{"validation": {"method": "cv"}}, {"tune": {"grid": {"max_depth": [1, 3]}}}]
)
def test_folds_measure_a_stopped_booster_on_other_rows(api, ids, extra):
    stopped = api.train(
        ids[2], **REQUEST, params={"n_estimators": 8}, early_stopping={"dataset_id": ids[1]}, **extra
    )
    version = describe(api, stopped)
    assert (version["metrics"]["method"], version["metrics"]["n_rows"], version["n_trees"]) == ("cv", 800, 8)


@pytest.mark.parametrize("request_", [REQUEST, CLASSES])
def test_more_rounds_give_the_model_of_one_longer_run(api, ids, parts, request_):
    params = {"learning_rate": 0.2, "max_depth": 3, "subsample": 0.7, "random_state": 4}
    first = api.train(ids[0], **request_, params=params | {"n_estimators": 6})
    more = api.train(ids[0], **request_, params={"n_estimators": 4}, continue_from=first.partition("@")[0])
    whole = api.train(ids[0], **request_, params=params | {"n_estimators": 10})
    assert scores(api, more, parts[2]) == pytest.approx(scores(api, whole, parts[2]), abs=1e-6)
    version = describe(api, more)
    assert version["params"] == describe(api, whole)["params"] | {"continue_from": first}
    assert version["metrics"] is None
    assert "no_metrics" in version["codes"]


def test_an_auto_ensemble_goes_on_with_new_rows_whose_levels_differ(api, ids, parts):
    first = api.train(ids[0], **REQUEST)
    # Red becomes the only old level, with another effect.
    moved = parts[1].with_columns(
        y=pl.col("y") + 5 * (pl.col("colour") == "red"),
        colour=pl.col("colour").replace(["blue", "green"], "pink"),
    )
    more = api.train(
        api.upload(moved.write_csv()),
        params={"n_estimators": 80},
        continue_from=first,
        validation={"method": "cv"},
    )
    red = parts[2].filter(colour="red")
    assert (scores(api, more, red) - scores(api, first, red)).mean() == pytest.approx(5, abs=0.5)
    version = describe(api, more)
    assert version["n_trees"] == describe(api, first)["n_trees"] + 80
    assert {"continued_metrics", "unseen_level"} <= set(version["codes"])


def test_an_auto_ensemble_goes_on_with_its_category_target_encodings(api):
    random = np.random.default_rng(0)
    effect, shop, x = random.normal(size=100), random.integers(0, 100, 1500), random.normal(size=1500)
    frame = pl.DataFrame({"shop": [f"s{index}" for index in shop], "x": x, "y": effect[shop]})
    first = api.train(api.upload(frame[:600].write_csv()), params={"learning_rate": 0.3})
    assert "mean target by shop" in api.get(f"/models/{first}/trees/0?format=text").text
    moved = frame.with_columns(y=pl.col("y") + 3 * (pl.col("x") > 0))
    more = api.train(
        api.upload(moved[600:1200].write_csv()), params={"n_estimators": 20}, continue_from=first
    )
    unseen, predictions = moved[1200:], scores(api, more, moved[1200:])
    assert np.abs(predictions - unseen["y"].to_numpy()).mean() < 0.3
    explained = ok(api.post(f"/models/{more}/explain", json={"rows": unseen.to_dicts()}))
    assert np.sum(explained["contributions"], axis=1) + explained["base_value"] == pytest.approx(predictions)


def test_a_continued_booster_keeps_its_loss_and_can_stop_early(api, ids, parent):
    more = api.train(ids[0], continue_from=parent, early_stopping={"dataset_id": ids[1], "patience": 5})
    version = describe(api, more)
    assert (version["params"]["loss"], version["params"]["quantile"]) == ("quantile", 0.8)
    assert version["metrics"]["loss"] == pytest.approx(evaluate(api, more, ids[1])["loss"], rel=0.1)
    assert version["metrics"]["loss"] < evaluate(api, parent, ids[1])["loss"] / 2


def test_what_cannot_be_continued_or_stopped_by_is_refused(api, ids, parts, parent, classifier):
    def watching(frame):
        return {"early_stopping": {"dataset_id": api.upload(frame.write_csv())}}

    more = {"continue_from": parent, "params": {"n_estimators": 3}}
    for request, cause in [
        (watching(parts[0]), "does not learn from"),
        (watching(parts[1].drop("a")), "early_stopping: "),
        (watching(parts[1].with_columns(a=pl.lit("text"))), "'text'"),
        (watching(parts[1][:3]), "At least 10 rows"),
        (watching(parts[1].with_columns(label=pl.lit("odd"))) | CLASSES, "not one of the model's classes"),
        (watching(parts[1]) | {"algorithm": "tree"}, "early_stopping"),
        ({"continue_from": parent}, "rounds to add"),
        (more | {"continue_from": classifier}, "'random_forest'"),
        (more | {"continue_from": ""}, "continue_from"),
        (more | {"target": "a"}, "predicts 'y'"),
        (more | {"ignore": ["a"]}, "keeps its features"),
        (more | {"validation": {"method": "cv"}}, "has learnt from this dataset"),
        (more | {"tune": {"trials": 2}}, "never seen"),
        (more | {"params": {"n_estimators": 3, "quantile": 0.5}}, "quantile 0.8"),
        (more | {"params": {"n_estimators": 3, "monotonic_cst": {"a": 1}}}, "monotonic_cst"),
        (more | {"params": {"n_estimators": 99_999}}, "100,004"),
    ]:
        assert cause in problem(api.submit(ids[0], **request), 422)
    problem(api.submit(ids[0], early_stopping={"dataset_id": "absent"}), 404)
    problem(api.submit(ids[0], **more | {"continue_from": "absent"}), 404)


def test_a_job_holds_its_validation_dataset_and_its_parent(api, ids, parts):
    watched = api.upload(parts[1][1:].write_csv())
    first = api.train(ids[0], **REQUEST, params={"n_estimators": 1})
    endless = {
        "params": {"n_estimators": 90_000},
        "early_stopping": {"dataset_id": watched, "patience": 90_000},
    }
    job = ok(api.submit(ids[0], continue_from=first, **endless), 202)
    try:
        problem(api.delete(f"/datasets/{watched}"), 409)
        problem(api.delete(f"/models/{first}"), 409)
    finally:
        api.post(f"/jobs/{job['id']}/cancel")
    assert api.job(job["id"], wait=60)["status"] == "cancelled"
    ok(api.delete(f"/datasets/{watched}"), 204)
