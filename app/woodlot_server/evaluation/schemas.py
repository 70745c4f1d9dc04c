from pydantic import BaseModel, ConfigDict, Field

from woodlot.evaluate import evaluation
from woodlot_server.core.database import PRINTABLE
from woodlot_server.datasets.schemas import ID_HELP


class PruningStep(BaseModel):
    ccp_alpha: float = Field(description="The least `ccp_alpha` that prunes the tree to this size.")
    alpha: float = Field(description="On the scale of RSS + αT: the rows, or their weight, × `ccp_alpha`.")
    n_leaves: int
    cv_error: float | None = Field(
        description="The mean squared error, or Brier score, of held-out rows. Null if none were held out."
    )
    cv_standard_error: float | None


class PruningSteps(BaseModel):
    steps: list[PruningStep] = Field(description="From the unpruned tree to its root.")


class EvaluationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    dataset_id: str = Field(pattern=PRINTABLE, description=ID_HELP)
    target: str | None = Field(None, description="The column of true values; by default the model's target.")
    weight: str | None = Field(None, description="A column of row weights; by default the model's own.")


class Evaluation(evaluation.Evaluation):
    model: str
    version: int
    dataset_id: str
