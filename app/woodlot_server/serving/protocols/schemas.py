"""The protocols' bodies. Unknown keys are ignored, because clients add their own."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, SkipValidation

from woodlot.errors import WarningMessage
from woodlot_server.models.schemas import Label

Datatype = Literal[
    "BOOL", "BYTES", "FP16", "FP32", "FP64",
    "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64",
]  # fmt: skip
OutputName = Literal["predict", "predict_proba"]
Size = Annotated[int, Field(ge=0, lt=2**40)]
Record = dict[str, Label | None]
Row = dict[str, Label | list[Label | None] | Record | None] | list[Label | Record | None] | Label | None


class InferenceError(BaseModel):
    error: str

    @classmethod
    def of(cls, status: int, detail: str) -> Self:
        return cls(error=detail)


class MlflowError(BaseModel):
    error_code: str
    message: str

    @classmethod
    def of(cls, status: int, detail: str) -> Self:
        code = (
            "RESOURCE_DOES_NOT_EXIST"
            if status == 404
            else "BAD_REQUEST"
            if status < 500
            else "INTERNAL_ERROR"
        )
        return cls(error_code=code, message=detail)


class TensorParameters(BaseModel):
    binary_data_size: Size | None = Field(None, description="The tensor's bytes, which follow the JSON.")
    binary_data: bool | None = Field(None, description="On a requested output: answer in binary.")
    binary_data_output: bool = Field(False, description="On a request: answer every output in binary.")
    content_type: str | None = Field(None, description='On a request, MLServer\'s "pd" marks a data frame.')


class Tensor(BaseModel):
    name: str
    shape: list[Size] = Field(min_length=1, max_length=2)
    datatype: Datatype
    data: SkipValidation[list[Any] | None] = Field(None, description="Row after row, flat or nested.")
    parameters: TensorParameters | None = None


class RequestedOutput(BaseModel):
    name: OutputName
    parameters: TensorParameters | None = None


class InferenceRequest(BaseModel):
    id: str | None = None
    inputs: list[Tensor] = Field(
        min_length=1, description="One [N, F] tensor in the order of the features, or one for each by name."
    )
    outputs: list[RequestedOutput] | None = Field(None, max_length=2)
    parameters: TensorParameters | None = None


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    outputs: list[Tensor]
    parameters: dict[str, str] = Field({}, description="`warnings` holds a list, written as JSON.")


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


class ModelNames(BaseModel):
    models: list[str]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str] = Field(description="All of them, unless the request named a version or an alias.")
    platform: str = "woodlot"
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ServerMetadata(BaseModel):
    name: str = "woodlot"
    version: str
    extensions: list[str] = ["binary_tensor_data"]


class ServerLive(BaseModel):
    live: bool = True


class ServerReady(BaseModel):
    ready: bool = True


class ModelReady(BaseModel):
    name: str
    ready: bool = True


class DataframeSplit(BaseModel):
    columns: list[str | int] | None = None
    data: list[list[Label | None]]


class Instances(BaseModel):
    """Exactly one of these. Values without names are in the order of the model's features."""

    instances: list[Row] | dict[str, Any] | None = None
    inputs: list[Row] | dict[str, Any] | None = None
    dataframe_records: list[Row] | None = None
    dataframe_split: DataframeSplit | None = None


class InstancePredictions(BaseModel):
    predictions: list[Label | list[float]]
    warnings: list[WarningMessage] = Field([], description="Absent when there are none.")
