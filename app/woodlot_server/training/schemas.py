from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Discriminator, Field

from woodlot.card import Annotations
from woodlot.fitting import Patience
from woodlot.training.spec import BaggingSpec, BoostingSpec, ForestSpec, TreeSpec
from woodlot_server.core.database import PRINTABLE
from woodlot_server.datasets.schemas import ID_HELP
from woodlot_server.models.schemas import NAME, Force

EXAMPLE_TUNED_TREE = "penguin-tree"


class Submission(Annotations):
    name: str = Field(pattern=f"^{NAME}$", description="The model that gets a new version.")
    dataset_id: str = Field(pattern=PRINTABLE, description=ID_HELP)
    force: Force = False


class TrainingResult(BaseModel):
    model: str
    version: int


class TreeRequest(TreeSpec, Submission):
    """One decision tree."""


class BaggingRequest(BaggingSpec, Submission):
    """Bagged trees."""


class ForestRequest(ForestSpec, Submission):
    """A random forest."""


class EarlyStopping(Patience):
    """Keep the round with the least loss on another dataset. `n_estimators` is then the most to try."""

    dataset_id: str = Field(pattern=PRINTABLE, description="Rows to measure on, which are not learnt from.")


class BoostingRequest(BoostingSpec, Submission):
    """Gradient-boosted trees."""

    early_stopping: EarlyStopping | None = None
    continue_from: str | None = Field(
        None,
        pattern=PRINTABLE,
        min_length=1,
        description="A boosted version to add `n_estimators` rounds to, such as `churn@3`.",
    )


def _boost_by_default(body: Any) -> Any:
    return {"algorithm": "boosting", **body} if isinstance(body, dict) else body


TrainingRequest = Annotated[
    BoostingRequest | ForestRequest | BaggingRequest | TreeRequest,
    Discriminator("algorithm"),
    BeforeValidator(_boost_by_default),
]
