from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Body, Path, Query, Request, Response
from fastapi.openapi.models import Example

from woodlot.evaluate.bootstrap import Bootstrap, Resampling
from woodlot.explain.dependence import Dependence
from woodlot.explain.importance import GainImportance, PermutationImportance
from woodlot.explain.outline import View
from woodlot.explain.tree_json import TreeNode
from woodlot.explain.tree_list import TreeList
from woodlot.features.schema import Schema
from woodlot_server.core.offloading import OffloadDep
from woodlot_server.core.openapi import example
from woodlot_server.core.routing import BackendDep, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.datasets.routes import DatasetId
from woodlot_server.models.registry import RegistryDep
from woodlot_server.models.schemas import Reference
from woodlot_server.serving.explain import efforts, service
from woodlot_server.serving.explain.kernels import NEEDS_KERNELS
from woodlot_server.serving.explain.rows import RowAnalysis
from woodlot_server.serving.explain.schemas import DependenceQuery, Explanation, ImportanceQuery, Paths
from woodlot_server.serving.predict.requests import ROWS_BODY
from woodlot_server.serving.predict.schemas import JSON, CsvOptions

router = api_router("analyses")

SVG, TEXT = "image/svg+xml", "text/plain"
STRING: dict[str, Any] = {"schema": {"type": "string"}}
# A browser runs scripts in an SVG. Ours have none, and names are escaped; this is the second lock.
INERT = {"Content-Security-Policy": "default-src 'none'", "X-Content-Type-Options": "nosniff"}
MEDIA_TYPES = {"json": JSON, "list": JSON, "text": TEXT, "svg": SVG}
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
async def get_schema(offload: OffloadDep, registry: RegistryDep, ref: Reference) -> Response:
    """The type of each column that a prediction needs, and its levels, the commonest first."""
    loaded = await registry.get(ref)
    return await offload.reply(efforts.of_schema(loaded), partial(service.schema, loaded))


@router.get(
    "/models/{ref}/trees/{index}",
    response_model=TreeNode | TreeList,
    responses={200: {"content": {TEXT: STRING, SVG: STRING}}},
)
@needs("train")
async def get_tree(
    offload: OffloadDep,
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
    loaded, view = await registry.get(ref), View(node, max_depth, highlight)
    work = partial(service.tree, loaded, index, format, view)
    return await offload.reply(efforts.of_tree(loaded, index, format, view), work, MEDIA_TYPES[format], INERT)


@router.post(
    "/models/{ref}/trees/{index}/paths",
    response_model=Paths,
    dependencies=NEEDS_KERNELS,
    openapi_extra=ROWS_BODY,
)
@needs("train")
async def trace_rows(
    registry: RegistryDep,
    request: Request,
    ref: Reference,
    index: TreeIndex,
    options: Annotated[CsvOptions, Query()],
) -> Response:
    """The way that each row takes through one tree. The body is that of `predict`."""
    loaded, trace = await registry.get(ref), partial(service.paths, index)
    return await RowAnalysis(loaded, options, trace, efforts.of_paths, service.check_paths).reply(request)


@router.post(
    "/models/{ref}/explain", response_model=Explanation, dependencies=NEEDS_KERNELS, openapi_extra=ROWS_BODY
)
@needs("predict")
async def explain(
    backend: BackendDep,
    registry: RegistryDep,
    request: Request,
    ref: Reference,
    options: Annotated[CsvOptions, Query()],
) -> Response:
    """Exact SHAP values: what each column adds to each row's score. The body is that of `predict`."""
    loaded, write = await registry.get(ref), partial(service.explanation_json, backend.settings.threads)
    analysis = RowAnalysis(loaded, options, write, efforts.of_explanation, service.check_explanation)
    return await analysis.reply(request)


@router.get("/models/{ref}/importance", response_model=GainImportance | PermutationImportance)
@needs("train")
async def get_importance(
    backend: BackendDep,
    offload: OffloadDep,
    registry: RegistryDep,
    ref: Reference,
    query: Annotated[ImportanceQuery, Query()],
) -> Response:
    """Each column's share of the splits' gain, or the rise in the error when it is shuffled."""
    loaded = await registry.get(ref)
    effort = await offload.in_thread(partial(efforts.of_importance, backend, loaded, query))
    return await offload.reply(effort, partial(service.importance, backend, loaded, query))


@router.get("/models/{ref}/partial-dependence", response_model=Dependence)
@needs("train")
async def get_partial_dependence(
    backend: BackendDep,
    offload: OffloadDep,
    registry: RegistryDep,
    ref: Reference,
    query: Annotated[DependenceQuery, Query()],
) -> Response:
    """The mean prediction as one column varies, and the others stay as they are."""
    loaded = await registry.get(ref)
    effort = await offload.in_thread(partial(efforts.of_dependence, backend, loaded, query))
    return await offload.reply(effort, partial(service.dependence, backend, loaded, query))


@router.post(
    "/datasets/{id}/bootstrap",
    response_model=Bootstrap,
    dependencies=NEEDS_KERNELS,
    responses={200: {"content": {SVG: STRING}}},
)
@needs("train")
async def bootstrap_column(
    backend: BackendDep,
    offload: OffloadDep,
    dataset_id: DatasetId,
    request: Annotated[Resampling, Body(openapi_examples=BOOTSTRAPS)],
    format: Literal["json", "svg"] = "json",
) -> Response:
    """A percentile interval for a column's statistic, or for its difference between two groups."""
    effort = await offload.in_thread(partial(efforts.of_bootstrap, backend, dataset_id, request))
    work = partial(service.resample, backend, dataset_id, request, format == "svg")
    return await offload.reply(effort, work, MEDIA_TYPES[format], INERT if format == "svg" else None)
