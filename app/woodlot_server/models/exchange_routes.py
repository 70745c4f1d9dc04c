import asyncio
from typing import Annotated, Literal

from fastapi import Path, Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from woodlot.formats.foreign import ImportOptions
from woodlot.formats.importing import Format
from woodlot_server.core.bodies import media_type, read_body
from woodlot_server.core.errors import ApiError
from woodlot_server.core.openapi import BINARY, example, request_body, text
from woodlot_server.core.routing import API, BackendDep, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.models import exchange
from woodlot_server.models.registry import RegistryDep
from woodlot_server.models.schemas import NAME, Reference, Version

router = api_router("exchange")

OCTETS = "application/octet-stream"
LIGHTGBM_EXAMPLE = """\
tree
version=v4
num_tree_per_iteration=1
max_feature_idx=0
objective=regression
feature_names=flipper_length_mm
feature_infos=[172:231]
tree_sizes=180

Tree=0
num_leaves=2
split_feature=0
split_gain=1
threshold=206.5
decision_type=2
left_child=-1
right_child=-2
leaf_value=3700 5030
leaf_count=213 129

end of trees

parameters:
end of parameters
"""


class ImportQuery(ImportOptions, frozen=True):
    format: Format | None = Field(None, description="When absent, it is recognised from the file.")


@router.post(
    "/models/{name}/import",
    status_code=201,
    openapi_extra=request_body({"text/plain": text(LIGHTGBM_EXAMPLE), OCTETS: BINARY}),
)
@needs("train")
async def import_model(
    request: Request,
    response: Response,
    backend: BackendDep,
    name: Annotated[str, Path(pattern=f"^{NAME}$", openapi_examples=example("penguin-mass"))],
    query: Annotated[ImportQuery, Query()],
) -> Version:
    """Add the next version of `name` from a Woodlot, LightGBM or XGBoost file, which is the whole body."""
    if media_type(request.headers.get("content-type", "")) == "multipart/form-data":
        detail = "Send the model's file as the whole body, as curl's --data-binary @FILE does."
        raise ApiError(415, "unsupported_media_type", detail)
    data = await read_body(request, backend.settings.max_upload_bytes)
    await asyncio.shield(request.state.kernels)
    options = ImportOptions(**query.model_dump(exclude={"format"}))
    version = await run_in_threadpool(exchange.import_model, backend, name, data, query.format, options)
    response.headers["Location"] = f"{API}/models/{name}@{version.version}"
    return version


@router.get("/models/{ref}/export", response_class=Response, responses={200: {"content": {OCTETS: BINARY}}})
@needs("train")
async def export_model(
    backend: BackendDep, registry: RegistryDep, ref: Reference, format: Literal["woodlot", "onnx"] = "woodlot"
) -> Response:
    """A file that another Woodlot imports unchanged, or ONNX with one input for each feature."""
    loaded = await registry.get(ref)
    name, version, model = loaded.name, loaded.version, loaded.model
    data = await run_in_threadpool(
        model.to_onnx if format == "onnx" else lambda: bytes(loaded.described(backend))
    )
    headers = {"Content-Disposition": f'attachment; filename="{name}-{version}.{format}"'}
    return Response(data, headers=headers, media_type=OCTETS)
