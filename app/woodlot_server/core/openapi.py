"""Describing the bodies that routes read or write as raw bytes, which FastAPI cannot see."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

REFERENCE = "#/components/schemas/{model}"
BINARY = {"schema": {"type": "string", "format": "binary"}}

IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "Any text of your own. Sent again with the same request, it gets the first try's result.",
    "schema": {"type": "string", "minLength": 1, "maxLength": 255},
}

_described: dict[str, type[BaseModel]] = {}


def described(*models: type[BaseModel]) -> dict[str, Any]:
    """The OpenAPI media type object for a body that is any of `models`."""
    _described.update({model.__name__: model for model in models})
    references = [{"$ref": REFERENCE.format(model=model.__name__)} for model in models]
    return {"schema": references[0] if len(models) == 1 else {"anyOf": references}}


def example(value: object) -> dict[str, Any]:
    """In the one form that makes /docs fill the value in."""
    return {"example": {"value": value}}


def text(value: str) -> dict[str, Any]:
    return {"schema": {"type": "string"}, "examples": example(value)}


def request_body(content: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": content}}


def complete(document: dict[str, Any], job_results: list[type[BaseModel]]) -> dict[str, Any]:
    """Add the schemas that `described` referred to, and the headers that no route has to declare."""
    results = described(*job_results)["schema"]["anyOf"]  # The jobs themselves know no domain.
    _, schemas = models_json_schema(
        [(model, "validation") for model in _described.values()], ref_template=REFERENCE
    )
    components = document["components"]
    components["schemas"] = schemas["$defs"] | components["schemas"]
    for name in ("Job", "JobEvent"):
        components["schemas"][name]["properties"]["result"]["anyOf"] = [*results, {"type": "null"}]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"key": []}, {}]
    for path, methods in document["paths"].items():
        post = methods.get("post")
        if post and (post["responses"].keys() & {"201", "202"} or path.endswith("/rollback")):
            post.setdefault("parameters", []).append(IDEMPOTENCY_KEY)
    return document
