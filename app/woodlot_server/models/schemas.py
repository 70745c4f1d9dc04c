from datetime import datetime
from typing import Annotated, Any, Literal, Self

from fastapi import Path
from pydantic import BaseModel, ConfigDict, Field, model_validator

from woodlot.card import Description, ModelCard, Tags
from woodlot.errors import WarningMessage
from woodlot.model import Model
from woodlot_server.core.openapi import example

NAME = "[A-Za-z][A-Za-z0-9_-]{0,63}"
MAX_VERSION = 999_999_999
EXAMPLE_NAME = "penguins"

Label = bool | int | float | str
Force = Annotated[bool, Field(description="Go ahead even if the name now serves another target or task.")]
Name = Annotated[str, Path(pattern=f"^{NAME}$", openapi_examples=example(EXAMPLE_NAME))]
AliasName = Annotated[str, Path(pattern=f"^{NAME}$", openapi_examples=example("production"))]
Reference = Annotated[
    str,
    Path(
        description="`name@3`, `name@alias`, or `name`: its `production` alias, else its newest version.",
        openapi_examples=example(EXAMPLE_NAME),
    ),
]


class Details(ModelCard):
    """A model's card, and what holds only on this server. An imported model has no dataset."""

    task: Literal["regression", "classification"]
    features: list[str] = Field(description="The columns that a prediction needs.")
    classes: list[Label] | None
    n_trees: int
    dataset_id: str | None = None
    imported_from: str | None = Field(default=None, description="The format of an imported model's file.")

    @classmethod
    def of(cls, model: Model, **known: Any) -> Self:
        facts = {name: getattr(model, name) for name in ("task", "features", "classes", "n_trees")}
        return cls(**dict(model.card), **facts, **known)

    @model_validator(mode="after")
    def _show_known_request(self) -> Self:
        if self.request is None and (known := self.known_request(self.task, self.features)):
            self.request = known | ({"dataset_id": self.dataset_id} if self.dataset_id else {})
        return self


class Changes(BaseModel):
    """What is left out stays as it is."""

    model_config = ConfigDict(extra="forbid", strict=True)

    description: Description | None = None
    tags: Tags | None = Field(default=None, description="They take the place of all the version's tags.")


class VersionName(BaseModel):
    name: str
    version: int
    aliases: list[str]
    created_at: datetime


class Version(Details, VersionName):
    """One version of a model. Only its description and tags can change."""

    @model_validator(mode="after")
    def _request_own_name(self) -> Self:
        """An imported request would otherwise add a version to the model that it was exported from."""
        if self.request is not None:
            self.request = self.request | {"name": self.name}
        return self


class ModelSummary(BaseModel):
    name: str
    latest_version: int
    aliases: dict[str, int]


class AliasTarget(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    version: int = Field(ge=1, le=MAX_VERSION)
    force: Force = False


class Alias(BaseModel):
    name: str
    alias: str
    version: int
    warnings: list[WarningMessage] = Field(
        default=[], description="Present if the version needs new columns or has other classes."
    )


class AliasMove(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    action: Literal["set", "rollback", "delete"]
    version: int | None = Field(description="Where the alias pointed afterwards.")
    previous_version: int | None
    moved_by: str = Field(description="The name of the API key.")
    moved_at: datetime
