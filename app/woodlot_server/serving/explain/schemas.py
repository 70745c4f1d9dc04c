from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from woodlot.errors import WarningMessage
from woodlot.explain.dependence import DependenceOptions
from woodlot.explain.importance import PermutationOptions
from woodlot.explain.paths import RowPath
from woodlot_server.core.database import PRINTABLE
from woodlot_server.models.schemas import Label


class Explanation(BaseModel):
    """For OpenAPI only: for speed, no reply passes through it."""

    model: str
    version: int
    features: list[str]
    scale: str = Field(
        description="What `base_value` and a row's contributions add up to: "
        "`prediction`, `probability`, `log_odds`, `log` or `raw_score`."
    )
    classes: list[Label] | None = Field(
        description="Those explained. Of two classes, usually only the second."
    )
    base_value: float | list[float] = Field(description="The mean over the training rows; a list by class.")
    contributions: list[list[float]] | list[list[list[float]]] = Field(
        description="By row and feature, or by row, class and feature."
    )
    warnings: list[WarningMessage]


class Paths(BaseModel):
    model: str
    version: int
    paths: list[RowPath]
    warnings: list[WarningMessage]


class OnDataset(BaseModel, frozen=True):
    dataset_id: str | None = Field(None, pattern=PRINTABLE, description="By default the training dataset.")


class ImportanceQuery(PermutationOptions, OnDataset, frozen=True):
    method: Literal["gain", "permutation"] = Field(
        "gain", description="All other options are for permutation."
    )
    target: str | None = Field(None, description="By default the column that the model was trained for.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.method == "gain" and (given := self.model_dump(exclude_defaults=True)):
            raise ValueError(f"{min(given)} applies only to method=permutation")
        return self


class DependenceQuery(DependenceOptions, OnDataset, frozen=True):
    pass
