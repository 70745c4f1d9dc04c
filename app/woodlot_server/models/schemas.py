from datetime import datetime
from importlib import metadata
from typing import Annotated, Any, Literal, Self

from fastapi import Path
from pydantic import BaseModel, ConfigDict, Field

from woodlot.errors import WarningMessage
from woodlot.evaluate.metrics import Metrics
from woodlot.learn.params import Algorithm
from woodlot.trees.model import TreeModel
from woodlot_server.core.openapi import example

NAME = "[A-Za-z][A-Za-z0-9_-]{0,63}"
MAX_VERSION = 999_999_999
EXAMPLE_NAME = "penguins"
WOODLOT_VERSION = metadata.version("woodlot")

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
    """What is fixed when a version is made. An imported model has no dataset and no metrics."""

    algorithm: Algorithm
    task: Literal["regression", "classification"]
    target: str | None = Field(default=None, description="Null when an imported file does not name it.")
    features: list[str] = Field(description="The columns that a prediction needs.")
    classes: list[Label] | None
    n_trees: int
    params: dict[str, Any] = Field(
        default={}, description="The values really used, the seed `random_state` among them."
    )
    metrics: Metrics | None = Field(
        default=None, description='Never measured on training rows; null for validation "none" and imports.'
    )
    n_trials: int = Field(default=0, description="The settings that `tune` tried; `/trials` lists them.")
    warnings: list[WarningMessage] = []
    dataset_id: str | None = None
    dataset_sha256: str | None = Field(default=None, description="Of the file that was uploaded.")
    woodlot_version: str = Field(default=WOODLOT_VERSION, description="The release that made this version.")
    imported_from: str | None = Field(default=None, description="The format of an imported model's file.")

    @classmethod
    def of(cls, model: TreeModel, **known: Any) -> Self:
        """Fills in what the model itself tells."""
        return cls(
            task=model.task,
            features=[column.name for column in model.schema.columns],
            classes=None if model.classes is None else list(model.classes),
            n_trees=model.n_trees,
            **known,
        )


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


class AliasMove(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    action: Literal["set", "rollback", "delete"]
    version: int | None = Field(description="Where the alias pointed afterwards.")
    previous_version: int | None
    moved_by: str = Field(description="The name of the API key.")
    moved_at: datetime
