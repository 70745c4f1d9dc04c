"""A model card: how a model was made and how good it is. It travels in the model's file."""

from importlib import metadata
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field

from woodlot.errors import WarningMessage
from woodlot.evaluate.metrics import Metrics
from woodlot.learn.params import PARAMS, Algorithm

WOODLOT_VERSION = metadata.version("woodlot")

# Postgres cannot search JSON that holds NUL.
Description = Annotated[str, Field(max_length=10_000, pattern=r"^[^\x00]*$")]
TagName = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]*$")]
TagValue = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00]*$")]
Tags = Annotated[dict[TagName, TagValue], Field(max_length=100)]
NEVER_CHOSEN = (
    "loss",
    "quantile",
    "alpha",
    "tweedie_variance_power",
    "class_weight",
    "monotonic_cst",
    "max_bins",
    "random_state",
)
# What holds values of single rows. Release 0.1 clipped targets, at those of two rows.
WARNINGS_THAT_QUOTE, PARAMS_THAT_QUOTE = {"extreme_target"}, {"target_range"}


class Annotations(BaseModel):
    """What people say about a model. It changes no prediction."""

    description: Description = Field(default="", description="Any text of your own.")
    tags: Tags = Field(default={}, description="Names and values of your own.")


class ModelCard(Annotations):
    algorithm: Algorithm
    target: str | None = Field(default=None, description="Null when an imported file does not name it.")
    request: dict[str, Any] | None = Field(
        default=None,
        description="The whole training request. Sent again, it gives the same model. "
        "Null for another library's model.",
    )
    params: dict[str, Any] = Field(
        default={}, description="The values really used, the seed `random_state` among them."
    )
    metrics: Metrics | None = Field(
        default=None, description='Never measured on training rows; null for validation "none" and imports.'
    )
    n_trials: int = Field(default=0, description="The settings that `tune` tried; `/trials` lists them.")
    warnings: list[WarningMessage] = []
    dataset_sha256: str | None = Field(default=None, description="Of the file that was uploaded.")
    woodlot_version: str = Field(default=WOODLOT_VERSION, description="The release that made this model.")

    @property
    def is_foreign(self) -> bool:
        """Whether another library trained the model, so that `params` are in its terms."""
        return self.target is None

    @property
    def weight(self) -> str | None:
        """The column that weighted the training rows."""
        weight = (self.request or {}).get("weight")
        return weight if isinstance(weight, str) else None

    def without_data(self) -> Self:
        """For a reader who may use the model, but may not see the rows that it learnt from."""
        warnings = [warning for warning in self.warnings if warning.code not in WARNINGS_THAT_QUOTE]
        params = {name: value for name, value in self.params.items() if name not in PARAMS_THAT_QUOTE}
        return self.model_copy(update={"warnings": warnings, "params": params})

    def known_request(self, task: str, features: list[str]) -> dict[str, Any] | None:
        """Release 0.1 kept no request, but a part of it follows from what it did keep."""
        if self.request is not None or self.is_foreign:
            return self.request
        # An auto ensemble's params are mostly its own choices, and one booster would not repeat it.
        given = NEVER_CHOSEN if "members" in self.params else PARAMS[self.algorithm].model_fields
        params = {name: value for name, value in self.params.items() if name in given}
        return {
            "algorithm": self.algorithm,
            "target": self.target,
            "task": task,
            "features": features,
            "params": params,
            **{
                name: self.params[name] for name in ("continue_from", "early_stopping") if name in self.params
            },
        }
