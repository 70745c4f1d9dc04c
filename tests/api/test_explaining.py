import io
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import lightgbm
import numpy as np
import polars as pl
import pytest
import xgboost

from harness.server import new_name, ok, problem


def explain(api, model, rows):
    return ok(api.post(f"/models/{model}/explain", json={"rows": rows}))


def totals(reply):
    return np.sum(reply["contributions"], axis=-1) + reply["base_value"]


def test_contributions_add_up_to_the_prediction_on_the_scale_named(
    api, mixed, mixed_id, regressor, classifier
):
    rows = mixed[:40].to_dicts()
    reply = explain(api, regressor, rows)
    assert (reply["features"], reply["scale"]) == (["a", "b", "colour", "flag"], "prediction")
    assert totals(reply) == pytest.approx(api.predict(regressor, rows)["predictions"])

    reply = explain(api, classifier, rows)
    assert (reply["classes"], reply["scale"]) == (["high", "low", "middle"], "probability")
    assert totals(reply) == pytest.approx(np.array(api.predict(classifier, rows)["probabilities"]), abs=1e-9)

    binary = api.train(mixed_id, target="flag", params={"n_estimators": 5})
    reply = explain(api, binary, rows)
    assert (reply["classes"], reply["scale"]) == ([True], "log_odds")
    no, yes = np.transpose(api.predict(binary, rows)["probabilities"])
    assert totals(reply) == pytest.approx(np.log(yes / no))


def test_explain_reads_what_predict_reads(api, mixed, regressor):
    frame = mixed.sample(6000, with_replacement=True, seed=0)  # a reply of several pieces
    parquet, arrow = io.BytesIO(), io.BytesIO()
    frame.write_parquet(parquet)
    frame.write_ipc_stream(arrow)
    expected = explain(api, regressor, frame.to_dicts())
    assert len(expected["contributions"]) == 6000
    for kind, body in [
        ("text/csv", frame.write_csv()),
        ("application/vnd.apache.parquet", parquet.getvalue()),
        ("application/vnd.apache.arrow.stream", arrow.getvalue()),
    ]:
        assert (
            ok(api.post(f"/models/{regressor}/explain", content=body, headers={"Content-Type": kind}))
            == expected
        )
    assert explain(api, regressor, [])["contributions"] == []
    unseen = explain(api, regressor, [frame.row(0, named=True) | {"colour": "teal"}])
    assert unseen["warnings"][0]["code"] == "unseen_level"
    problem(api.post(f"/models/{regressor}/explain", json={"rows": [{"a": 1}]}), 422, "missing_column")


def test_32_clients_at_once_get_what_each_gets_alone(api, mixed, regressor, classifier):
    def ask(client):
        model, rows = (regressor, classifier)[client % 2], mixed[client : 3 * client + 1].to_dicts()
        return explain(api, model, rows), api.predict(model, rows)

    with ThreadPoolExecutor(32) as pool:
        together = list(pool.map(ask, range(32)))
    assert together == list(map(ask, range(32)))


def test_a_row_can_be_followed_through_a_drawing(api, mixed, regressor):
    tree = f"/models/{regressor}/trees/3"
    (path,) = ok(api.post(f"{tree}/paths", json={"rows": mixed[:1].to_dicts()}))["paths"]
    assert ok(api.get(tree, params={"node": path["nodes"][-1]}))["value"] == path["value"]
    view = {"max_depth": 0, "highlight": path["nodes"][-1]}
    drawing = api.get(tree, params=view | {"format": "svg"})
    assert drawing.headers["content-type"] == "image/svg+xml"
    assert {
        int(node.get("data-node")) for node in ElementTree.fromstring(drawing.text).findall("{*}g")
    } > set(path["nodes"])
    text = api.get(tree, params=view | {"format": "text"})
    assert text.headers["content-type"] == "text/plain; charset=utf-8"
    assert text.text.count("◀") == len(path["nodes"])
    problem(api.get(tree, params={"node": 10**30}), 404, "node_not_found")
    problem(api.post(f"{tree}/paths", json={"rows": mixed.to_dicts()}), 422, "too_many_rows")


def test_importance_says_which_rows_it_was_measured_on(api, mixed):
    training, other = api.upload(mixed[:1500].write_csv()), api.upload(mixed[1500:].write_csv())
    model = "/models/" + api.train(training, ignore=["label"], params={"n_estimators": 20})

    def permute(**query):
        return api.get(f"{model}/importance", params={"method": "permutation"} | query)

    for reply in map(ok, (api.get(f"{model}/importance"), permute(), permute(dataset_id=other))):
        assert [each["feature"] for each in reply["importances"][:2]] == ["a", "colour"]
    assert [warning["code"] for warning in ok(permute())["warnings"]] == ["training_rows"]
    assert ok(permute(dataset_id=other))["warnings"] == []
    assert "method=permutation" in problem(api.get(f"{model}/importance?dataset_id={other}"), 422)
    problem(permute(dataset_id="none"), 404, "dataset_not_found")

    ok(api.delete(f"/datasets/{training}"), 204)
    problem(permute(), 422, "dataset_needed")
    assert ok(permute(dataset_id=other))["n_training_rows"] == 0


def test_partial_dependence_shows_the_effect_that_made_the_data(api, regressor):
    route = f"/models/{regressor}/partial-dependence"
    reply = ok(api.get(route, params={"feature": "colour"}))
    effect = dict(zip(reply["grid"], reply["average"], strict=True))
    assert effect["red"] - effect["blue"] == pytest.approx(2, abs=0.1)
    assert "Did you mean 'colour'" in problem(
        api.get(route, params={"feature": "color"}), 422, "unknown_column"
    )


def test_a_bootstrap_comes_as_numbers_or_as_a_plot(api, mixed_id):
    route, body = (
        f"/datasets/{mixed_id}/bootstrap",
        {"column": "b", "statistic": "median", "group_by": "flag"},
    )
    reply = ok(api.post(route, json=body))
    assert reply["lower"] < reply["estimate"] < reply["upper"] < 0
    assert [group["level"] for group in reply["groups"]] == [False, True]
    assert sum(reply["distribution"]["counts"]) == 10_000
    plot = api.post(route, json=body, params={"format": "svg"})
    assert plot.headers["content-type"] == "image/svg+xml"
    assert ElementTree.fromstring(plot.text)[0].text == "Median of b by flag: false minus true"
    for wrong in ({"n_resamples": 1_000_001}, {"quantile": 0.9}, {"statistic": "std", "sample_size": 1}):
        assert min(wrong) in problem(api.post(route, json=body | wrong), 422, "invalid_request")


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_an_imported_model_gets_its_own_librarys_values(api, library):
    random = np.random.default_rng(0)
    x = np.column_stack([random.integers(-2, 9, (600, 2)) / 2, random.integers(0, 6, 600)])
    y = np.exp(x[:, 0] * (x[:, 2] % 2) / 4) + (x[:, 1] == 0)
    x[::7, 1] = np.nan
    columns = ["a", "b", "c"]
    if library == "lightgbm":
        params = {"objective": "poisson", "zero_as_missing": True, "min_data_per_group": 5, "verbose": -1}
        table = lightgbm.Dataset(x, y, feature_name=columns, categorical_feature=["c"])
        booster = lightgbm.train(params | {"num_threads": 1}, table, 5)
        x[::5, 2] = 77  # never seen
        file, expected = booster.model_to_string(), booster.predict(x, pred_contrib=True, num_threads=1)
    else:
        table = xgboost.DMatrix(x, y, feature_names=columns, nthread=1)
        booster = xgboost.train({"objective": "count:poisson", "nthread": 1}, table, 5)
        file, expected = bytes(booster.save_raw("json")), booster.predict(table, pred_contribs=True)
    name, frame = new_name(), pl.DataFrame(x, columns, nan_to_null=True).with_columns(y=y)
    ok(api.post(f"/models/{name}/import", params={"format": library}, content=file), 201)
    reply = explain(api, name, frame.to_dicts())
    assert reply["scale"] == "log"
    assert np.array(reply["contributions"]) == pytest.approx(expected[:, :-1], abs=1e-6)
    assert reply["base_value"] == pytest.approx(expected[0, -1], abs=1e-6)

    assert "adds to the model's score" in api.get(f"/models/{name}/trees/0?format=text").text
    problem(api.get(f"/models/{name}/partial-dependence"), 422, "dataset_needed")
    on_rows = {"dataset_id": api.upload(frame.write_csv())}
    assert ok(api.get(f"/models/{name}/partial-dependence", params=on_rows | {"feature": "c"}))["grid"]
    route, query = f"/models/{name}/importance", on_rows | {"method": "permutation"}
    problem(api.get(route, params=query), 422, "target_needed")
    assert ok(api.get(route, params=query | {"target": "y"}))["importances"][0]["importance"] > 0
