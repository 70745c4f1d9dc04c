"""What a caller asks to have trained."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from woodlot.evaluate.tuning import Tune
from woodlot.learn.params import BaggingParams, BoostingParams, ForestParams, TreeParams

FOLDS, FRACTION = 5, 0.2


class Validation(BaseModel):
    """How the metrics are measured. The stored model learns from every row whatever is chosen here."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    method: Literal["auto", "none", "holdout", "cv", "time", "oob"] = Field(
        "auto", description='"auto" is the cheapest honest estimate, such as out-of-bag for a forest.'
    )
    folds: int | None = Field(None, ge=2, le=100, description=f'For "cv" and "time"; {FOLDS} by default.')
    fraction: float | None = Field(
        None, gt=0, lt=1, description=f'The share held out, for "holdout" ({FRACTION} by default) and "time".'
    )
    group: str | None = Field(
        None, description="A column whose equal values stay on one side of every split."
    )
    time: str | None = Field(None, description='The column that orders the rows for "time"; else file order.')

    @property
    def kind(self) -> str:
        """The shape of the split, which `folds` or `fraction` settles where the method leaves it open."""
        if self.fraction:
            return "holdout"
        return "cv" if self.folds or self.method == "time" else self.method

    @property
    def n_folds(self) -> int:
        return self.folds or FOLDS

    def for_trials(self) -> "Validation":
        """Tuning has to hold rows out even when no metrics are wanted."""
        return self.model_copy(update={"method": "auto"}) if self.method == "none" else self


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
    tune: Tune | None = None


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
