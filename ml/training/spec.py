"""What a caller asks to have trained."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from ml.learn.params import BaggingParams, BoostingParams, ForestParams, TreeParams


class Validation(BaseModel):
    """How the metrics are measured. The stored model learns from every row whatever is chosen here."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    method: Literal["auto", "none", "holdout", "cv", "time", "oob"] = Field(
        "auto", description='"auto" is the cheapest honest estimate, such as out-of-bag for a forest.'
    )
    folds: int = Field(5, ge=2, le=100, description='The number of folds, for "cv" and "time".')
    fraction: float = Field(0.2, gt=0, lt=1, description='The share of the rows held out, for "holdout".')
    group: str | None = Field(
        None, description="A column whose equal values stay on one side of every split."
    )
    time: str | None = Field(None, description='The column that orders the rows for "time"; else file order.')


class BaseSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    target: str = Field(description="The column to predict.")
    task: Literal["regression", "classification"] | None = Field(
        None, description="When absent, text, booleans and two distinct values mean classification."
    )
    features: list[str] | None = Field(None, description="The columns to learn from; by default all others.")
    ignore: list[str] = Field([], description="Columns not to learn from.")
    categorical: list[str] = Field([], description="Numeric columns to treat as categories.")
    weight: str | None = Field(None, description="A column of row weights.")
    validation: Validation = Validation()


class TreeSpec(BaseSpec):
    algorithm: Literal["tree"]
    params: TreeParams = TreeParams()


class BaggingSpec(BaseSpec):
    algorithm: Literal["bagging"]
    params: BaggingParams = BaggingParams()


class ForestSpec(BaseSpec):
    algorithm: Literal["random_forest"]
    params: ForestParams = ForestParams()


class BoostingSpec(BaseSpec):
    algorithm: Literal["boosting"] = "boosting"
    params: BoostingParams = BoostingParams()


Spec = Annotated[TreeSpec | BaggingSpec | ForestSpec | BoostingSpec, Field(discriminator="algorithm")]
