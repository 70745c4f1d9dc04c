"""The service and the library are one implementation."""

import pytest

import woodlot
from harness.server import new_name, ok, problem
from woodlot_client import Client

pytestmark = pytest.mark.filterwarnings("ignore::woodlot.WoodlotWarning")


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url, on_warning=lambda warning: None) as client:
        yield client


def trees_of(model):
    return [array.tobytes() for array in model.tree_model.trees]


@pytest.mark.parametrize(
    "fields",
    [
        {"target": "y", "ignore": ["label"]},
        {"target": "label", "ignore": ["y"], "algorithm": "random_forest", "params": {"n_estimators": 9}},
        {"target": "flag", "algorithm": "tree", "ignore": ["b"], "tune": {"grid": {"max_depth": [2, 3]}}},
    ],
    ids=["boosting", "forest", "tree"],
)
def test_both_train_the_same_model_and_the_request_repeats_it(api, client, mixed, fields):
    frame = mixed.head(600).to_pandas().set_axis(range(5, 605))
    version, model = client.train(frame, name=new_name(), **fields), woodlot.train(frame, **fields)
    again = "{model}@{version}".format(**ok(api.post("/models?wait=300", json=version.request))["result"])
    for reference in (version.reference, again):
        exported = woodlot.load(api.get(f"/models/{reference}/export").content)
        assert trees_of(exported) == trees_of(model)
        assert (exported.metrics, exported.request) == (model.metrics, version.request)
    assert trees_of(woodlot.train(frame, **version.request)) == trees_of(model)
    assert model.request == {k: v for k, v in version.request.items() if k not in ("name", "dataset_id")}

    imported, rows = client.import_model(new_name(), model), frame.head(20)
    assert (imported.metrics, imported.request) == (model.metrics, model.request | {"name": imported.name})
    moved = client.import_model(new_name(), api.get(f"/models/{again}/export").content)
    assert moved.request == version.request | {"name": moved.name}
    served, local = client.predict(imported, rows, interval=0.8), model.predict(rows, interval=0.8)
    assert served.to_dict() == local.to_dict() | {"model": imported.name, "version": 1}
    assert served.to_pandas().equals(local.to_pandas())
    assert client.explain(version, rows).to_pandas().equals(model.explain(rows).to_pandas())
    fresh = mixed.tail(500)
    assert client.evaluate(version, fresh)["metrics"] == model.evaluate(fresh)["metrics"]
    assert ok(api.get(f"/models/{again}/importance")) == model.importance()


def test_the_request_of_a_continued_version_names_its_parent_by_number(api, mixed_id, regressor):
    name = regressor.partition("@")[0]
    continued = api.train(mixed_id, continue_from=name, params={"n_estimators": 2})
    assert ok(api.get(f"/models/{continued}"))["request"]["continue_from"] == regressor


def test_a_description_and_tags_are_kept_changed_and_exported(api, client):
    reference = api.fit("x,y\n1,1.5\n2,2.5\n3,4\n", description="<b>Größe</b>", tags={"a": "1", "b": "2"})
    assert client.model(reference).tags == {"a": "1", "b": "2"}
    changed = client.update_model(reference, tags={"c": ""})
    assert (changed.description, changed.tags) == ("<b>Größe</b>", {"c": ""})
    client.update_model(reference, description="")
    exported = woodlot.load(api.get(f"/models/{reference}/export").content)
    assert (exported.description, exported.tags) == ("", {"c": ""})
    for wrong in ({"tags": {"a": 1}}, {"tags": {"": "a"}}, {"description": "\0"}, {"target": "x"}):
        problem(api.patch(f"/models/{reference}", json=wrong), 422, "invalid_request")
    problem(api.patch("/models/nothing-here", json={}), 404, "model_not_found")
