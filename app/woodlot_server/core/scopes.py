"""The scope of key that a route needs. A route that declares none, or does not exist, needs `admin`."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal, TypeVar, cast

from fastapi.routing import iter_route_contexts
from starlette.routing import BaseRoute

# `predict` is for calling a model and learning how to call it. `train` is for whatever reads stored data,
# shows a model's insides or adds something. `admin` is for whatever deletes, or changes what is served.
KeyScope = Literal["predict", "train", "admin"]
Need = Literal["nothing", KeyScope]

# Each includes those before it.
RANK = {"nothing": 0, "predict": 1, "train": 2, "admin": 3}

Endpoint = TypeVar("Endpoint", bound=Callable[..., object])


def needs(scope: Need) -> Callable[[Endpoint], Endpoint]:
    """Declares the scope of the routes that lead to this function."""

    def declare(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["needs"] = scope
        return endpoint

    return declare


def scope_finder(routes: Sequence[BaseRoute]) -> Callable[[str, str], Need]:
    """Gives the scope for a method and a path: the highest that any matching route needs."""
    declared = [
        (route.methods, route.path_regex, cast(Need, getattr(route.endpoint, "needs", "admin")))
        for route in iter_route_contexts(routes)
        if route.methods
    ]

    @lru_cache(maxsize=256)
    def scope_needed(method: str, path: str) -> Need:
        method = "GET" if method == "HEAD" else method
        found = (need for methods, regex, need in declared if method in methods and regex.match(path))
        return max(found, key=RANK.__getitem__, default="admin")

    return scope_needed
