"""Open Inference Protocol V2 and V1, and MLflow's scoring server."""

from functools import partial
from importlib.metadata import version as installed_version
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response

from woodlot.features.schema import Column
from woodlot_server.core.bodies import header, media_type
from woodlot_server.core.errors import ApiError
from woodlot_server.core.openapi import BINARY, described, example, request_body
from woodlot_server.core.routing import BackendDep
from woodlot_server.core.scopes import needs
from woodlot_server.core.shortcut import shortcut
from woodlot_server.models.catalogue import model_names
from woodlot_server.models.registry import Loaded, RegistryDep
from woodlot_server.models.schemas import Name, Reference
from woodlot_server.serving.predict.requests import PENGUIN, ROWS_BODY
from woodlot_server.serving.predict.schemas import CSV, JSON
from woodlot_server.serving.protocols.inference import JSON_LENGTH, OCTETS, prediction_type, read_inference
from woodlot_server.serving.protocols.instances import read_csv, read_instances
from woodlot_server.serving.protocols.schemas import (
    InferenceRequest,
    InferenceResponse,
    InstancePredictions,
    Instances,
    ModelMetadata,
    ModelNames,
    ModelReady,
    OutputName,
    ServerLive,
    ServerMetadata,
    ServerReady,
    TensorMetadata,
)
from woodlot_server.serving.protocols.serving import MlflowRoute, protocol_router, serve

v2, v1, mlflow = protocol_router("/v2"), protocol_router("/v1"), protocol_router("/mlflow", MlflowRoute)

Version = Annotated[str, Path(description="A number or an alias.", openapi_examples=example("1"))]
Output = Annotated[OutputName, Query(description="`predict_proba` gives the classes' probabilities.")]

TENSORS = [
    {"name": name, "shape": [1], "datatype": "BYTES" if isinstance(value, str) else "FP64", "data": [value]}
    for name, value in PENGUIN.items()
]
INFER: dict[str, Any] = {
    "response_model": InferenceResponse,
    "responses": {200: {"content": {OCTETS: BINARY}}},
    "openapi_extra": request_body(
        {JSON: described(InferenceRequest) | {"examples": example({"inputs": TENSORS})}, OCTETS: BINARY}
    ),
}
INSTANCES = {JSON: described(Instances) | {"examples": example({"instances": [PENGUIN]})}}


@v2.get("")
@needs("predict")
async def v2_server_metadata() -> ServerMetadata:
    return ServerMetadata(version=installed_version("woodlot"))


@v2.get("/health/live")
@needs("predict")
async def v2_server_live() -> ServerLive:
    return ServerLive()


@v2.get("/health/ready")
@needs("predict")
async def v2_server_ready(request: Request) -> ServerReady:
    if not request.state.kernels.done() or request.state.kernels.exception():
        raise ApiError(503, "not_ready", "The prediction kernels are not compiled yet.")
    return ServerReady()


@v2.get("/models", name="v2_list_models")
@v1.get("/models", name="v1_list_models")
@needs("predict")
def list_models(backend: BackendDep) -> ModelNames:
    with backend.database.read() as session:
        return ModelNames(models=model_names(session))


@v2.get("/models/{ref}")
@needs("predict")
async def v2_model_metadata(registry: RegistryDep, ref: Reference) -> ModelMetadata:
    metadata = _metadata(await registry.get(ref))
    if ref == metadata.name:
        metadata.versions = list(map(str, registry.versions(ref) or metadata.versions))
    return metadata


@v2.get("/models/{name}/versions/{version}")
@needs("predict")
async def v2_version_metadata(registry: RegistryDep, name: Name, version: Version) -> ModelMetadata:
    return _metadata(await registry.get(f"{name}@{version}"))


@v2.get("/models/{ref}/ready", name="v2_model_ready")
@v1.get("/models/{ref}", name="v1_model_ready")
@mlflow.get("/{ref}/ping", name="mlflow_ping")
@mlflow.get("/{ref}/health", name="mlflow_health")
@needs("predict")
async def model_ready(registry: RegistryDep, ref: Reference) -> ModelReady:
    """Loads the model, so that the first prediction need not."""
    return ModelReady(name=(await registry.get(ref)).name)


@v2.get("/models/{name}/versions/{version}/ready")
@needs("predict")
async def v2_version_ready(registry: RegistryDep, name: Name, version: Version) -> ModelReady:
    return await model_ready(registry, f"{name}@{version}")


@v2.post("/models/{ref}/infer", **INFER)
@needs("predict")
@shortcut
async def v2_infer(request: Request, ref: Reference) -> Response:
    """JSON or, with the header `Inference-Header-Content-Length`, JSON followed by binary tensors."""
    return await _infer(request, ref)


@v2.post("/models/{name}/versions/{version}/infer", **INFER)
@needs("predict")
@shortcut
async def v2_version_infer(request: Request, name: Name, version: Version) -> Response:
    return await _infer(request, f"{name}@{version}")


@v1.post("/models/{ref}:predict", response_model=InstancePredictions, openapi_extra=request_body(INSTANCES))
@needs("predict")
@shortcut
async def v1_predict(request: Request, ref: Reference, output: Output = "predict") -> Response:
    return await serve(request, ref, partial(read_instances, output))


@mlflow.post(
    "/{ref}/invocations",
    response_model=InstancePredictions,
    openapi_extra=request_body(INSTANCES | {CSV: ROWS_BODY["requestBody"]["content"][CSV]}),
)
@needs("predict")
@shortcut
async def mlflow_invocations(request: Request, ref: Reference, output: Output = "predict") -> Response:
    if media_type(header(request, b"content-type")) == CSV:
        return await serve(request, ref, partial(read_csv, output), "csv")
    return await serve(request, ref, partial(read_instances, output))


async def _infer(request: Request, ref: str) -> Response:
    return await serve(request, ref, partial(read_inference, request.headers.get(JSON_LENGTH)))


def _metadata(loaded: Loaded) -> ModelMetadata:
    model = loaded.model.tree_model
    outputs = [TensorMetadata(name="predict", datatype=prediction_type(model), shape=[-1])]
    if model.classes:
        outputs.append(TensorMetadata(name="predict_proba", datatype="FP64", shape=[-1, len(model.classes)]))
    inputs = list(map(_input, model.schema.columns))
    return ModelMetadata(name=loaded.name, versions=[str(loaded.version)], inputs=inputs, outputs=outputs)


def _input(column: Column) -> TensorMetadata:
    if column.type == "datetime" or column.has_text_levels:
        return TensorMetadata(name=column.name, datatype="BYTES", shape=[-1])
    return TensorMetadata(
        name=column.name, datatype="BOOL" if column.type == "boolean" else "FP64", shape=[-1]
    )


router = APIRouter()
for protocol in (v2, v1, mlflow):
    router.include_router(protocol)
