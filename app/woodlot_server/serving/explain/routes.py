from collections.abc import Callable
from typing import Annotated, Any, Literal

from fastapi import Body, Path, Query, Request, Response
from fastapi.openapi.models import Example
from pydantic import BaseModel

from woodlot.evaluate.bootstrap import Bootstrap, Resampling, bootstrap
from woodlot.explain.bootstrap_svg import bootstrap_svg
from woodlot.explain.dependence import Dependence
from woodlot.explain.importance import GainImportance, PermutationImportance
from woodlot.explain.outline import Outline, View
from woodlot.explain.paths import row_paths
from woodlot.explain.tree_json import TreeNode, tree_json
from woodlot.explain.tree_list import TreeList, tree_list
from woodlot.explain.tree_svg import tree_svg
from woodlot.explain.tree_text import tree_text
from woodlot.features.encode import Encoded
from woodlot.features.schema import Schema
from woodlot_server.core.bodies import read_body
from woodlot_server.core.openapi import example
from woodlot_server.core.routing import BackendDep, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.core.settings import Settings
from woodlot_server.datasets.routes import DatasetId
from woodlot_server.datasets.service import open_table
from woodlot_server.models.registry import Loaded, RegistryDep
from woodlot_server.models.schemas import Reference
from woodlot_server.serving.explain import service
from woodlot_server.serving.explain.schemas import DependenceQuery, Explanation, ImportanceQuery, Paths
from woodlot_server.serving.explain.service import analyse
from woodlot_server.serving.predict.requests import ROWS_BODY, encode_rows, request_format
from woodlot_server.serving.predict.schemas import JSON, CsvOptions

router = api_router("analyses")

SVG, TEXT = "image/svg+xml", "text/plain"
STRING: dict[str, Any] = {"schema": {"type": "string"}}
# A browser runs scripts in an SVG. Ours have none, and names are escaped; this is the second lock.
INERT = {"Content-Security-Policy": "default-src 'none'", "X-Content-Type-Options": "nosniff"}
TREE_FORMATS = {
    "json": (tree_json, JSON),
    "list": (tree_list, JSON),
    "text": (tree_text, TEXT),
    "svg": (tree_svg, SVG),
}
BOOTSTRAPS = {
    "median": Example(summary="A median", value={"column": "body_mass_g", "statistic": "median"}),
    "difference": Example(
        summary="A difference of means",
        value={
            "column": "body_mass_g",
            "statistic": "mean",
            "group_by": "species",
            "levels": ["Gentoo", "Adelie"],
        },
    ),
}

TreeIndex = Annotated[int, Path(ge=0, description="Counted from 0.", openapi_examples=example(0))]


@router.get("/models/{ref}/schema", response_model=Schema)
@needs("train")
async def get_schema(registry: RegistryDep, ref: Reference) -> Response:
    """The type of each column that a prediction needs, and its levels, the commonest first."""
    schema = (await registry.get(ref)).model.schema
    return await _reply(lambda: schema)


@router.get(
    "/models/{ref}/trees/{index}",
    response_model=TreeNode | TreeList,
    responses={200: {"content": {TEXT: STRING, SVG: STRING}}},
)
@needs("train")
async def get_tree(
    registry: RegistryDep,
    ref: Reference,
    index: TreeIndex,
    format: Literal["json", "list", "text", "svg"] = "json",
    max_depth: Annotated[int | None, Query(ge=0, description="Leave out deeper nodes.")] = None,
    node: Annotated[int, Query(ge=0, description="The id of the node to start from.")] = 0,
    highlight: Annotated[int | None, Query(ge=0, description="Show and mark the way to this node.")] = None,
) -> Response:
    """One tree as nested JSON, a list of nodes in words, rules or a drawing. In JSON, a row goes left when
    its value is below `threshold` or among `categories`."""
    model, (write, media_type) = (await registry.get(ref)).model.tree_model, TREE_FORMATS[format]
    body = await analyse(lambda: write(Outline(model, index), View(node, max_depth, highlight)))
    return Response(body, headers=INERT, media_type=media_type)


@router.post("/models/{ref}/trees/{index}/paths", response_model=Paths, openapi_extra=ROWS_BODY)
@needs("train")
async def trace_rows(
    backend: BackendDep,
    registry: RegistryDep,
    request: Request,
    ref: Reference,
    index: TreeIndex,
    options: Annotated[CsvOptions, Query()],
) -> Response:
    """The way that each row takes through one tree. The body is that of `predict`."""
    loaded = await registry.get(ref)
    encoded = await _read_rows(request, loaded, options, backend.settings)

    def trace() -> Paths:
        paths = row_paths(Outline(loaded.model.tree_model, index), loaded.model.predictor, encoded.matrix)
        return Paths(model=loaded.name, version=loaded.version, paths=paths, warnings=encoded.warnings)

    return await _reply(trace)


@router.post("/models/{ref}/explain", response_model=Explanation, openapi_extra=ROWS_BODY)
@needs("predict")
async def explain(
    backend: BackendDep,
    registry: RegistryDep,
    request: Request,
    ref: Reference,
    options: Annotated[CsvOptions, Query()],
) -> Response:
    """Exact SHAP values: what each column adds to each row's score. The body is that of `predict`."""
    loaded = await registry.get(ref)
    encoded = await _read_rows(request, loaded, options, backend.settings)
    body = await analyse(lambda: service.explanation_json(loaded, encoded, backend.settings.threads))
    return Response(body, media_type=JSON)


@router.get("/models/{ref}/importance", response_model=GainImportance | PermutationImportance)
@needs("train")
async def get_importance(
    backend: BackendDep, registry: RegistryDep, ref: Reference, query: Annotated[ImportanceQuery, Query()]
) -> Response:
    """Each column's share of the splits' gain, or the rise in the error when it is shuffled."""
    loaded = await registry.get(ref)
    return await _reply(lambda: service.importance(backend, loaded, query))


@router.get("/models/{ref}/partial-dependence", response_model=Dependence)
@needs("train")
async def get_partial_dependence(
    backend: BackendDep, registry: RegistryDep, ref: Reference, query: Annotated[DependenceQuery, Query()]
) -> Response:
    """The mean prediction as one column varies, and the others stay as they are."""
    loaded = await registry.get(ref)
    return await _reply(lambda: service.dependence(backend, loaded, query))


@router.post(
    "/datasets/{id}/bootstrap", response_model=Bootstrap, responses={200: {"content": {SVG: STRING}}}
)
@needs("train")
async def bootstrap_column(
    backend: BackendDep,
    dataset_id: DatasetId,
    request: Annotated[Resampling, Body(openapi_examples=BOOTSTRAPS)],
    format: Literal["json", "svg"] = "json",
) -> Response:
    """A percentile interval for a column's statistic, or for its difference between two groups."""

    def resample() -> Bootstrap:
        return bootstrap(open_table(backend, dataset_id), request, backend.settings.threads)

    if format == "json":
        return await _reply(resample)
    return Response(await analyse(lambda: bootstrap_svg(request, resample())), headers=INERT, media_type=SVG)


async def _read_rows(request: Request, loaded: Loaded, options: CsvOptions, settings: Settings) -> Encoded:
    format = request_format(request.headers.get("content-type", ""))
    body = await read_body(request, settings.max_prediction_bytes)
    return await analyse(lambda: encode_rows(loaded, body, format, options, settings))


async def _reply(work: Callable[[], BaseModel]) -> Response:
    """The JSON too is written away from the event loop."""
    return Response(await analyse(lambda: work().model_dump_json()), media_type=JSON)
