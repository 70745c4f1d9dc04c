from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Discriminator, Field

from app.core.database import PRINTABLE
from app.datasets.schemas import ID_HELP
from app.models.schemas import NAME
from ml.training.spec import BaggingSpec, BoostingSpec, ForestSpec, TreeSpec

EXAMPLE_TUNED_TREE = "penguin-tree"


class Submission(BaseModel):
    name: str = Field(pattern=f"^{NAME}$", description="The model that gets a new version.")
    dataset_id: str = Field(pattern=PRINTABLE, description=ID_HELP)


class TreeRequest(TreeSpec, Submission):
    """One decision tree."""


class BaggingRequest(BaggingSpec, Submission):
    """Bagged trees."""


class ForestRequest(ForestSpec, Submission):
    """A random forest."""


class BoostingRequest(BoostingSpec, Submission):
    """Gradient-boosted trees."""


def _boost_by_default(body: Any) -> Any:
    return {"algorithm": "boosting", **body} if isinstance(body, dict) else body


TrainingRequest = Annotated[
    BoostingRequest | ForestRequest | BaggingRequest | TreeRequest,
    Discriminator("algorithm"),
    BeforeValidator(_boost_by_default),
]
