"""The scope that each route needs. A route that is not declared here needs `admin`."""

import re
from functools import lru_cache
from typing import Literal

KeyScope = Literal["predict", "train", "admin"]
Need = Literal["nothing", KeyScope]

# Each includes those before it.
RANK = {"nothing": 0, "predict": 1, "train": 2, "admin": 3}

# The pages of /docs, which a browser opens without an Authorization header of ours.
DOCS = ("GET /docs", "GET /openapi.json", "GET /static-offline-docs/{file}")

DECLARED: dict[Need, tuple[str, ...]] = {
    "nothing": (
        "GET /health/live",
        "GET /health/ready",
        # The console's files, which hold no data, and the question whether it must ask for a key.
        "GET /",
        "GET /console/{file}",
        "GET /console/{folder}/{file}",
        "GET /session",
    ),
    # Calling a model, and learning how to call it.
    "predict": (
        "POST /api/v1/models/{ref}/predict",
        "POST /api/v1/models/{ref}/explain",
        "GET /api/v1/models",
        "GET /api/v1/models/{ref}",
        "GET /api/v1/models/{name}/versions",
        "GET /metrics",
        *DOCS,
        "GET /v2",
        "GET /v2/health/live",
        "GET /v2/health/ready",
        "GET /v2/models/{name}",
        "GET /v2/models/{name}/ready",
        "POST /v2/models/{name}/infer",
        "GET /v2/models/{name}/versions/{version}",
        "GET /v2/models/{name}/versions/{version}/ready",
        "POST /v2/models/{name}/versions/{version}/infer",
        "GET /v1/models/{name}",
        "POST /v1/models/{name}:predict",
        "GET /mlflow/{ref}/ping",
        "GET /mlflow/{ref}/health",
        "POST /mlflow/{ref}/invocations",
    ),
    # Whatever reads stored data, shows a model's insides, or adds something.
    "train": (
        "POST /session",
        "DELETE /session",
        "POST /api/v1/datasets",
        "GET /api/v1/datasets",
        "GET /api/v1/datasets/{id}",
        "GET /api/v1/datasets/{id}/rows",
        "GET /api/v1/datasets/{id}/profile",
        "POST /api/v1/datasets/{id}/bootstrap",
        "POST /api/v1/models",
        "POST /api/v1/models/{name}/import",
        "GET /api/v1/models/{name}/aliases/{alias}/history",
        "GET /api/v1/models/{ref}/export",
        "GET /api/v1/models/{ref}/schema",
        "GET /api/v1/models/{ref}/trees/{index}",
        "POST /api/v1/models/{ref}/trees/{index}/paths",
        "GET /api/v1/models/{ref}/validation",
        "GET /api/v1/models/{ref}/trials",
        "GET /api/v1/models/{ref}/pruning-path",
        "GET /api/v1/models/{ref}/importance",
        "GET /api/v1/models/{ref}/partial-dependence",
        "POST /api/v1/models/{ref}/evaluate",
        "POST /api/v1/models/{ref}/batch-predictions",
        "GET /api/v1/jobs",
        "GET /api/v1/jobs/{id}",
        "GET /api/v1/jobs/{id}/events",
        "GET /api/v1/jobs/{id}/output",
        "POST /api/v1/jobs/{id}/cancel",
    ),
}


def _pattern(routes: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(re.sub(r"\\\{\w+\\\}", "[^/]+", re.escape(route)) for route in routes))


_PATTERNS = {need: _pattern(routes) for need, routes in DECLARED.items()}
_DOCS = _pattern(DOCS)


@lru_cache(maxsize=256)
def scope_needed(method: str, path: str) -> Need:
    line = f"{'GET' if method == 'HEAD' else method} {path}"
    return next((need for need, pattern in _PATTERNS.items() if pattern.fullmatch(line)), "admin")


def is_docs(method: str, path: str) -> bool:
    return bool(_DOCS.fullmatch(f"{method} {path}"))
