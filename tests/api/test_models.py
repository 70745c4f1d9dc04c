import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import pytest

from harness.server import Server, new_name, ok, problem


def add_version(api, name, value):
    """A version that predicts `value` for x = 1."""
    return api.fit(f"x,y\n1,{value}\n2,0.5\n3,0.25\n", name=name)


def served(api, reference):
    reply = api.predict(reference, [{"x": 1}])
    assert reply["predictions"] == [reply["version"]]
    return reply["version"]


@pytest.fixture
def name(api):
    """A model whose versions 1 and 2 each predict their own number."""
    name = new_name()
    assert [add_version(api, name, number) for number in (1, 2)] == [f"{name}@1", f"{name}@2"]
    return name


def test_a_bare_name_means_production_or_else_the_newest(api, name):
    assert (served(api, name), served(api, f"{name}@1")) == (2, 1)
    ok(api.put(f"/models/{name}/aliases/staging", json={"version": 1}))
    assert (served(api, name), served(api, f"{name}@staging")) == (2, 1)
    ok(api.put(f"/models/{name}/aliases/production", json={"version": 1}))
    assert served(api, name) == ok(api.get(f"/models/{name}"))["version"] == 1
    ok(api.delete(f"/models/{name}/aliases/production"), 204)
    assert served(api, name) == 2
    add_version(api, name, 3)
    assert served(api, name) == 3


def test_lists_show_versions_and_aliases(api, name):
    ok(api.put(f"/models/{name}/aliases/staging", json={"version": 1}))
    versions = api.pages(f"/models/{name}/versions", limit=1)
    assert [(version["version"], version["aliases"]) for version in versions] == [(1, ["staging"]), (2, [])]
    assert {"name": name, "latest_version": 2, "aliases": {"staging": 1}} in api.pages("/models", limit=2)
    problem(api.get(f"/models/{name}/versions?cursor=x"), 422)


def test_a_deleted_version_stops_answering_and_its_number_is_never_reused(api, server, name):
    n_files = len(list(server.data_dir.rglob("model-*")))
    for number in (2, 1):
        assert served(api, name) == served(api, f"{name}@{number}") == number
        ok(api.delete(f"/models/{name}@{number}"), 204)
        problem(api.post(f"/models/{name}@{number}/predict", json={"rows": []}), 404)
    assert len(list(server.data_dir.rglob("model-*"))) == n_files - 2
    assert name not in [model["name"] for model in api.pages("/models")]
    assert add_version(api, name, 3) == f"{name}@3"


def test_an_alias_always_points_to_a_version(api, name):
    problem(api.put(f"/models/{name}/aliases/live", json={"version": 3}), 404, "version_not_found")
    problem(api.put("/models/none/aliases/live", json={"version": 1}), 404, "model_not_found")
    problem(api.put(f"/models/{name}/aliases/1st", json={"version": 1}), 422)
    ok(api.put(f"/models/{name}/aliases/live", json={"version": 1}))
    assert "'live'" in problem(api.delete(f"/models/{name}@1"), 409, "in_use")
    assert "Did you mean 'live'?" in problem(api.get(f"/models/{name}@life"), 404, "alias_not_found")


@pytest.mark.slow
def test_two_workers_follow_an_alias_at_once_under_load(tmp_path):
    with Server(tmp_path, "--workers", "2", model_cache_bytes=1) as server, ThreadPoolExecutor(4) as pool:
        for number in (1, 2):
            add_version(server.api, "swapped", number)

        def ask(n_times):
            with server.client() as api:  # A new connection may reach either worker.
                return [served(api, "swapped") for _ in range(n_times)]

        load = [pool.submit(ask, 300) for _ in range(4)]
        for number in (1, 2) * 25:
            ok(server.api.put("/models/swapped/aliases/production", json={"version": number}))
            assert ask(1) == [number]
        assert all(len(replies.result()) == 300 for replies in load)


def test_walking_the_drawn_tree_gives_the_prediction(api):
    model = api.fit("x,c,y\n1,a,10\n2,a,20\n3,a,30\n,a,40\n1,b,50\n2,b,60\n3,c,70\n")
    root = ok(api.get(f"/models/{model}/trees/0"))

    def walk(row):
        node = root
        while "left" in node:
            value = row[node["feature"]]
            if value is None:
                node = node[node["missing"]]
            else:
                goes_left = value in node["categories"] if "categories" in node else value < node["threshold"]
                node = node["left" if goes_left else "right"]
        return node["value"]

    rows = [{"x": x, "c": c} for x in (None, 1, 1.5, 2, 2.5, 3) for c in (None, "a", "b", "c")]
    assert [walk(row) for row in rows] == api.predict(model, rows)["predictions"]
    assert root["n_samples"] == 7
    assert "left" not in ok(api.get(f"/models/{model}/trees/0?max_depth=1"))["left"]
    problem(api.get(f"/models/{model}/trees/1"), 404, "tree_not_found")


def test_a_tree_that_saw_infinity_is_strict_json(api):
    model = api.fit("x,y\n2,0\n5,0\ninf,0\n,1\n,1\n")
    assert "left" in json.loads(api.get(f"/models/{model}/trees/0").text, parse_constant=pytest.fail)
    assert ok(api.send_rows(model, "x,z\ninf,0\n,0\n", "text/csv"))["predictions"] == [0, 1]


def test_a_version_says_where_it_came_from(api):
    table = b"x,y\n1,0\n2,1\n"
    version = ok(api.get(f"/models/{api.fit(table, params={'random_state': 7, 'ccp_alpha': 0})}"))
    assert version["dataset_sha256"] == hashlib.sha256(table).hexdigest()
    assert (version["params"]["random_state"], version["params"]["min_samples_leaf"]) == (7, 1)
    assert version["woodlot_version"] == metadata.version("woodlot")
