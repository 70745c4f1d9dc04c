"""A name keeps its target and task, unless it is forced."""

import pytest

from harness.server import FULL_TREE, PATIENCE_SECONDS, new_name, ok, problem
from woodlot_client import Client
from woodlot_server.models.signature import Signature, _change

TABLE = "x,z,y,mass\n" + "".join(f"{n},{n % 2},{'abc'[n % 3]},{n}.5\n" for n in range(12))
BY_X = FULL_TREE | {"features": ["x"]}


@pytest.fixture(scope="module")
def rows(api):
    return api.upload(TABLE)


def promote(api, name, version, alias="production", **more):
    return api.put(f"/models/{name}/aliases/{alias}", json={"version": version} | more)


def test_another_target_or_task_is_refused_before_the_job(api, rows):
    api.train(rows, name=(name := new_name()), target="mass", **BY_X)
    detail = problem(api.submit(rows, name=name, **BY_X), 409, "signature_changed")
    assert f"{name}@1 predicts 'mass', and the new version 'y'" in detail
    as_classes = api.submit(rows, name=name, target="mass", task="classification", **BY_X)
    assert "is for regression" in problem(as_classes, 409, "signature_changed")
    assert api.train(rows, name=name, force=True, **BY_X) == f"{name}@2"
    assert "force" not in ok(api.get(f"/models/{name}"))["request"]
    assert api.train(rows, name=name, **BY_X) == f"{name}@3"


def test_of_two_queued_trainings_the_second_is_refused_when_it_ends(server, api, rows):
    name = new_name()
    with server.frozen_jobs():
        jobs = [ok(api.submit(rows, name=name, target=target, **BY_X), 202) for target in ("y", "mass")]
    first, second = (api.job(job["id"], PATIENCE_SECONDS) for job in jobs)
    assert (first["status"], second["error"]["code"]) == ("succeeded", "signature_changed")
    assert ok(api.get(f"/models/{name}"))["version"] == 1


def test_an_import_and_an_alias_move_need_force_too(api, rows):
    file = api.get(f"/models/{api.train(rows, target='mass', **BY_X)}/export").content
    api.train(rows, name=(name := new_name()), **BY_X)
    ok(promote(api, name, 1))
    problem(api.post(f"/models/{name}/import", content=file), 409, "signature_changed")
    ok(api.post(f"/models/{name}/import?force=true", content=file), 201)
    for alias in ("production", "staging"):
        problem(promote(api, name, 2, alias), 409, "signature_changed")
    assert api.predict(name, [{"x": 0}])["predictions"] == ["a"]
    ok(promote(api, name, 2, force=True))
    assert ok(api.post(f"/models/{name}/aliases/production/rollback"))["version"] == 1


def test_a_promotion_names_new_columns_and_other_classes(server, api, rows):
    api.train(rows, name=(name := new_name()), **BY_X)
    ok(promote(api, name, 1))
    api.train(api.upload(TABLE.replace(",c,", ",d,")), name=name, features=["x", "z"], **FULL_TREE)
    with Client(server.url, on_warning=(heard := []).append) as client:
        client.promote(name)
    assert [warning["code"] for warning in heard] == ["new_columns", "classes_changed"]
    assert "did not: 'z'." in heard[0]["message"]


@pytest.mark.parametrize(
    ("target", "classes", "is_same"),
    [(None, [0, 1], True), ("y", [0, 1, 2], True), (None, ["no", "yes"], False), ("y", [False, True], False)],
)
def test_an_unknown_target_agrees_but_classes_must_overlap(target, classes, is_same):
    old, new = Signature("y", "classification", [0, 1]), Signature(target, "classification", classes)
    assert (_change(old, new) is None) == (_change(new, old) is None) == is_same
