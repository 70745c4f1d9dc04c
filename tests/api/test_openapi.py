import json
import re

import jsonschema
import pytest
from fastapi.routing import iter_route_contexts

from harness.server import PATIENCE_SECONDS, ok
from woodlot_server.core.routing import API, read_signature
from woodlot_server.routers import ROUTERS


@pytest.fixture(scope="module")
def document(server):
    return ok(server.api.get(f"{server.url}/openapi.json"))


@pytest.fixture(scope="module")
def operations(document):
    paths = document["paths"]
    return {
        operation["operationId"]: (method, path, operation)
        for path in paths
        for method, operation in paths[path].items()
    }


def example_bodies(operation):
    """Each example as (media type, its description, value); one empty entry for a route without a body."""
    if "requestBody" not in operation:
        return [(None, None, None)]
    return [
        (kind, media, example["value"])
        for kind, media in operation["requestBody"]["content"].items()
        for example in media.get("examples", {}).values()
    ]


def test_operation_ids_are_stable(operations):
    assert set(operations) >= {
        *("upload_dataset", "list_datasets", "get_dataset", "get_rows", "delete_dataset"),
        *("train_model", "list_jobs", "get_job", "cancel_job", "predict"),
        *(
            "list_models",
            "get_model",
            "delete_model",
            "list_versions",
            "set_alias",
            "delete_alias",
            "get_tree",
        ),
    }


def test_every_body_has_a_schema_that_resolves(document, operations):
    for _, _, operation in operations.values():
        for body in (operation.get("requestBody", {}), *operation["responses"].values()):
            assert all(
                media.get("schema") or media["itemSchema"] for media in body.get("content", {}).values()
            ), operation["operationId"]
    named = set(re.findall(r"#/components/schemas/([\w-]+)", json.dumps(document)))
    assert named <= set(document["components"]["schemas"])
    assert "HTTPValidationError" not in named


def test_every_example_works_when_sent_and_fits_its_schema(server, api, document, operations):
    def check(value, schema):
        jsonschema.validate(value, schema | {"components": document["components"]})

    # In the page's order, except that what an example deletes must be there for the others.
    last = ["delete_alias", "delete_model", "delete_dataset"]
    job_id = None
    # A key would close the shared server, and a rollback needs two moves. Each has tests of its own.
    apart = ["cancel_job", "delete_job", "create_key", "revoke_key", "roll_back_alias"]
    for name in [name for name in operations if name not in [*last, *apart]] + last:
        method, path, operation = operations[name]
        examples = [parameter for parameter in operation.get("parameters", []) if "examples" in parameter]
        values = {"id": job_id} | {given["name"]: given["examples"]["example"]["value"] for given in examples}
        assert example_bodies(operation), f"{name} has no example"
        for kind, media, body in example_bodies(operation):
            if kind:
                check(body, media["schema"])
            content = json.dumps(body) if kind == "application/json" else body
            headers = {"Content-Type": kind} if kind else {}
            reply = api.request(method, server.url + path.format(**values), content=content, headers=headers)
            assert reply.is_success, (name, reply.text)
            if reply.content and reply.headers["content-type"] == "application/json":
                check(
                    reply.json(),
                    operation["responses"][str(reply.status_code)]["content"]["application/json"]["schema"],
                )
            if reply.status_code == 202:
                job_id = reply.json()["id"]
                assert api.job(job_id, wait=PATIENCE_SECONDS)["status"] == "succeeded"


def test_the_docs_page_needs_no_other_host(server, api):
    page = api.get(f"{server.url}/docs").text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert assets
    assert all(asset.startswith("/") and not asset.startswith("//") for asset in assets)
    assert all(api.get(server.url + asset).is_success for asset in assets)


def test_a_route_takes_the_query_parameters_that_are_described(operations):
    routes = iter_route_contexts([route for router in ROUTERS for route in router.routes])
    for route in (route for route in routes if route.path.startswith(API)):
        _, _, operation = operations[route.name]
        query = {each["name"] for each in operation.get("parameters", []) if each["in"] == "query"}
        known, body_type = read_signature(route.endpoint, route.path)
        assert (known, bool(body_type)) == (query, bool(route.body_field)), route.name
