import asyncio
from functools import partial
from typing import Annotated

from fastapi import Path, Query, Request, Response
from pydantic import Field

from woodlot.formats.foreign import ImportOptions
from woodlot.formats.importing import Format
from woodlot_server.core.bodies import media_type, stream_body
from woodlot_server.core.errors import ApiError
from woodlot_server.core.offloading import OffloadDep
from woodlot_server.core.openapi import BINARY, example, request_body, text
from woodlot_server.core.routing import API, BackendDep, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.models import exchange
from woodlot_server.models.schemas import NAME, Force, Reference, Version
from woodlot_server.models.service import find_version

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
    force: Force = False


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
    offload: OffloadDep,
    name: Annotated[str, Path(pattern=f"^{NAME}$", openapi_examples=example("penguin-mass"))],
    query: Annotated[ImportQuery, Query()],
) -> Version:
    """Add the next version of `name` from a Woodlot, LightGBM or XGBoost file, which is the whole body."""
    if media_type(request.headers.get("content-type", "")) == "multipart/form-data":
        detail = "Send the model's file as the whole body, as curl's --data-binary @FILE does."
        raise ApiError(415, "unsupported_media_type", detail)
    options = ImportOptions(**query.model_dump(exclude={"format", "force"}))
    chunks = stream_body(request, backend.settings.max_upload_bytes)
    async with offload.saved(exchange.only_a_model(chunks)) as path:
        await asyncio.shield(request.state.kernels)
        converted = path.with_name("converted")
        convert = partial(exchange.convert, path, converted, query.format, options)
        details = await offload.run(exchange.importing_effort(path), convert)
        version = await offload.in_thread(
            partial(exchange.add_import, backend, name, converted, details, query.force)
        )
    response.headers["Location"] = f"{API}/models/{name}@{version.version}"
    return version


@router.get("/models/{ref}/export", response_class=Response, responses={200: {"content": {OCTETS: BINARY}}})
@needs("train")
async def export_model(
    backend: BackendDep,
    offload: OffloadDep,
    request: Request,
    ref: Reference,
    format: exchange.ExportFormat = "woodlot",
) -> Response:
    """A file that another Woodlot imports unchanged, or ONNX with one input for each feature."""
    version = await offload.in_thread(partial(find_version, backend, ref))
    effort = await offload.in_thread(partial(exchange.exporting_effort, backend, version, format))
    await asyncio.shield(request.state.kernels)
    name, number = version.reference.split("@")
    headers = {"Content-Disposition": f'attachment; filename="{name}-{number}.{format}"'}
    async with offload.scratch_file() as path:
        await offload.run(effort, partial(exchange.export, backend, version, format, path))
        return offload.file_reply(path, OCTETS, headers)
