import pickle

import numpy as np
import onnxruntime

from harness.server import Server, new_name, ok, problem
from tests.formats.peers import matrix, saved, train_lightgbm, train_xgboost
from tests.formats.tables import table, target
from tests.formats.test_onnx import as_input

X, SCORE = table()
ROWS = X[:50].astype(object).where(X[:50].notna(), None).to_dict("records")


def send(api, data, name=None, **params):
    return api.post(f"/models/{name or new_name()}/import", content=data, params=params)


def test_an_imported_file_becomes_the_next_version_and_predicts(api):
    y, name = target(SCORE, "two"), new_name()
    light, extreme = (
        train_lightgbm(X, y, objective="binary"),
        train_xgboost(X, y, objective="binary:logistic"),
    )
    files = {
        "lightgbm": (light, light.predict(X[:50])),
        "xgboost": (extreme, extreme.predict(matrix(X[:50]))),
    }
    for number, (format, (booster, expected)) in enumerate(files.items(), 1):
        reply = send(api, saved(booster), name, format=format, classes=["stay", "leave"])
        version = ok(reply, 201)
        assert reply.headers["location"] == f"/api/v1/models/{name}@{number}"
        assert version == ok(api.get(f"/models/{name}"))
        assert (version["imported_from"], version["features"]) == (format, list(X))
        answer = api.predict(name, ROWS)
        np.testing.assert_allclose(np.array(answer["probabilities"])[:, 1], expected, 1e-5)
        assert answer["predictions"] == np.where(expected > 0.5, "leave", "stay").tolist()
        assert ok(api.get(f"/models/{name}/trees/0"))["feature"] in X


def test_csv_gives_an_imported_model_its_flags_and_a_level_spelt_like_its_marker(api):
    x = X.assign(flag=X.zeros == 0, few=X.few.cat.rename_categories([-999, 1, 2, 3]))
    booster, name = train_xgboost(matrix(x, SCORE, missing=-999), None), new_name()
    ok(send(api, saved(booster), name, missing=-999), 201)
    reply = api.post(f"/models/{name}/predict", content=x.to_csv(), headers={"Content-Type": "text/csv"})
    np.testing.assert_allclose(ok(reply)["predictions"], booster.predict(matrix(x, missing=-999)), 1e-5, 1e-5)


def test_a_refused_file_leaves_no_model(api):
    data, name = saved(train_lightgbm(X, SCORE)), new_name()
    assert "cut short" in problem(send(api, data[:2000], name), 422, "invalid_model")
    assert "pickle" in problem(send(api, pickle.dumps({}), name, format="xgboost"), 422, "unsupported_model")
    assert "rounds" in problem(send(api, data, name, rounds=2), 422, "bad_option")
    assert "format" in problem(send(api, data, name, format="catboost"), 422)
    assert "whole body" in problem(api.post(f"/models/{name}/import", files={"file": data}), 415)
    problem(send(api, b"", name), 422, "invalid_model")
    problem(api.get(f"/models/{name}"), 404)


def test_our_own_file_moves_to_another_server_unchanged(api, classifier, mixed, tmp_path):
    data, rows = api.get(f"/models/{classifier}/export").content, mixed.head(100).to_dicts()
    here = ok(api.get(f"/models/{classifier}"))
    with Server(tmp_path) as other:
        there = ok(send(other.api, data, "moved", format="woodlot"), 201)
        assert other.api.get("/models/moved/export?format=woodlot").content == data
        assert (
            other.api.predict("moved", rows)["probabilities"]
            == api.predict(classifier, rows)["probabilities"]
        )
        assert "was imported" in problem(other.api.get("/models/moved/validation"), 404)
    for field in ("algorithm", "target", "classes", "params", "metrics"):
        assert there[field] == here[field]
    assert there["dataset_id"] is None


def test_a_damaged_description_is_refused(api, regressor):
    data = api.get(f"/models/{regressor}/export").content
    assert "description" in problem(
        send(api, data.replace(b'"boosting"', b'"bursting"')), 422, "invalid_model"
    )


def test_onnx_download(api, regressor, mixed):
    reply = api.get(f"/models/{regressor}/export?format=onnx")
    assert regressor.replace("@", "-") + ".onnx" in reply.headers["content-disposition"]
    session = onnxruntime.InferenceSession(reply.content)
    inputs = {given.name: as_input(mixed[given.name]) for given in session.get_inputs()}
    expected = api.predict(regressor, mixed.to_dicts())["predictions"]
    np.testing.assert_allclose(session.run(["prediction"], inputs)[0], expected, 1e-12, 1e-12)
