import pytest

from harness.server import FULL_TREE, new_name, ok, problem


@pytest.fixture
def name(api):
    """A model with three versions."""
    name, dataset_id = new_name(), api.upload("x,y\n1,0\n2,1\n")
    for _ in range(3):
        api.train(dataset_id, name=name, **FULL_TREE)
    return name


@pytest.fixture
def alias(api, name):
    """It has pointed to 1, 2 and 3."""
    path = f"/models/{name}/aliases/production"
    for number in (1, 2, 3, 3):
        ok(api.put(path, json={"version": number}))
    return path


def test_each_rollback_goes_one_step_further_back(api, name, alias):
    for expected in (2, 1):
        assert ok(api.post(f"{alias}/rollback"))["version"] == expected
        assert api.predict(name, [{"x": 1}])["version"] == expected
    problem(api.post(f"{alias}/rollback"), 409, "no_earlier_version")
    ok(api.put(alias, json={"version": 3}))
    assert ok(api.post(f"{alias}/rollback"))["version"] == 1


def test_the_history_shows_every_move_and_a_deletion_can_be_undone(api, alias):
    ok(api.delete(alias), 204)
    assert [ok(api.post(f"{alias}/rollback"))["version"] for _ in range(2)] == [3, 2]
    history = api.pages(f"{alias}/history", limit=2)
    assert [(move["action"], move["previous_version"], move["version"]) for move in history] == [
        ("rollback", 3, 2),
        ("rollback", None, 3),
        ("delete", 3, None),
        ("set", 2, 3),
        ("set", 1, 2),
        ("set", None, 1),
    ]


def test_a_retried_rollback_goes_back_once(api, name, alias):
    key = {"Idempotency-Key": name}
    assert [ok(api.post(f"{alias}/rollback", headers=key))["version"] for _ in range(2)] == [2, 2]


def test_a_rollback_never_skips_a_deleted_version(api, name, alias):
    ok(api.delete(f"/models/{name}@2"), 204)
    assert "version 2" in problem(api.post(f"{alias}/rollback"), 409, "no_earlier_version")
    problem(api.post(f"/models/{name}/aliases/other/rollback"), 404, "alias_not_found")
    problem(api.get(f"/models/{name}/aliases/other/history"), 404, "alias_not_found")
