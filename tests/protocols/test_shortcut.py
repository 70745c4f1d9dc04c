"""A repeated URL skips the framework, and must be answered and counted as its first request was."""

import re

import pytest

from harness.server import new_name, ok

ROW = [40.0, 18.0, 200.0]
COLUMNS = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]
TENSOR = {"inputs": [{"name": "x", "shape": [1, 3], "datatype": "FP64", "data": ROW}]}
ROUTES = {
    "/api/v1/models/{ref}/predict": {"columns": COLUMNS, "rows": [ROW]},
    "/v2/models/{ref}/infer": TENSOR,
    "/v2/models/{name}/versions/{version}/infer": TENSOR,
    "/v1/models/{ref}:predict": {"instances": [ROW]},
    "/mlflow/{ref}/invocations": {"instances": [ROW]},
}


@pytest.fixture
def name(api):
    name = new_name()
    ok(api.post(f"/models/{name}/import", content=api.get("/models/mass/export").content), 201)
    return name


def seen(reply):
    return reply.status_code, reply.headers["content-type"], reply.content


def counted(server, route, status):
    lines = server.api.get(f"{server.url}/metrics").text.splitlines()
    own = [line for line in lines if "_count{" in line and f'"{route}"' in line and f'"{status}"' in line]
    return sum(float(re.split(r"} ", line)[1]) for line in own)


@pytest.mark.parametrize("route", ROUTES)
def test_replies_errors_and_counts_are_those_of_the_first_request(server, api, name, route):
    url, before = server.url + route.format(ref=name, name=name, version=1), counted(server, route, 200)
    first, second = (api.post(url, json=ROUTES[route]) for _ in range(2))
    assert seen(first) == seen(second)
    assert (first.status_code, counted(server, route, 200)) == (200, before + 2)
    assert api.post(url, json=ROUTES[route], headers={"Origin": "http://elsewhere"}).status_code == 403

    ordinary = server.url + route.format(ref=f"{name}@1", name=name, version="absent")
    if "{ref}" in route:
        assert seen(api.post(url, content=b"{")) == seen(api.post(ordinary, content=b"{"))
    api.delete(f"/models/{name}").raise_for_status()
    assert api.post(url, json=ROUTES[route]).status_code == 404


def test_each_query_keeps_its_own_arguments_and_a_bad_one_is_always_refused(server, api):
    row = {"island": "Biscoe", "body_mass_g": 4000, "sex": None, "year": 2008} | dict(
        zip(COLUMNS, ROW, strict=True)
    )
    url, body = f"{server.url}/mlflow/penguins/invocations", {"instances": [row]}
    for _ in range(2):
        assert isinstance(ok(api.post(url, json=body))["predictions"][0], str)
        assert len(ok(api.post(f"{url}?output=predict_proba", json=body))["predictions"][0]) == 3
        assert api.post(f"{url}?output=other", json=body).status_code == 400
        assert api.post("/models/penguins/predict?intervals=0.9", json={"rows": [row]}).status_code == 422
