from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Path
from pydantic import BaseModel, ConfigDict, Field

from app.core.openapi import example
from ml.assess.metrics import Metrics
from ml.errors import Notice
from ml.learn.params import Algorithm

NAME = "[A-Za-z][A-Za-z0-9_-]{0,63}"
MAX_VERSION = 999_999_999
EXAMPLE_NAME = "penguins"

Label = bool | int | float | str
Name = Annotated[str, Path(pattern=f"^{NAME}$", openapi_examples=example(EXAMPLE_NAME))]
AliasName = Annotated[str, Path(pattern=f"^{NAME}$", openapi_examples=example("production"))]
Reference = Annotated[
    str,
    Path(
        description="`name@3`, `name@alias`, or `name`: its `production` alias, else its newest version.",
        openapi_examples=example(EXAMPLE_NAME),
    ),
]


class Details(BaseModel):
    """What is fixed when a version is made."""

    algorithm: Algorithm
    task: Literal["regression", "classification"]
    target: str
    features: list[str] = Field(description="The columns that a prediction needs.")
    classes: list[Label] | None
    n_trees: int
    params: dict[str, Any] = Field(description="The values really used.")
    metrics: Metrics | None = Field(
        description='Never measured on training rows; null for validation "none".'
    )
    warnings: list[Notice]
    dataset_id: str


class VersionName(BaseModel):
    name: str
    version: int
    aliases: list[str]
    created_at: datetime


class Version(Details, VersionName):
    """One immutable version of a model."""


class ModelSummary(BaseModel):
    name: str
    latest_version: int
    aliases: dict[str, int]


class AliasTarget(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    version: int = Field(ge=1, le=MAX_VERSION)


class Alias(BaseModel):
    name: str
    alias: str
    version: int
