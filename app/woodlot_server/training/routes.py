from functools import partial
from typing import Annotated

from fastapi import Body, Response
from fastapi.openapi.models import Example

from woodlot_server.core.offloading import OffloadDep
from woodlot_server.core.routing import BackendDep, api_router
from woodlot_server.core.scopes import needs
from woodlot_server.datasets.schemas import EXAMPLE_ID
from woodlot_server.jobs.scheduling import Scheduling
from woodlot_server.jobs.waiting import STARTS_JOB, JobsDep, Wait
from woodlot_server.models.schemas import EXAMPLE_NAME
from woodlot_server.training.schemas import EXAMPLE_TUNED_TREE, TrainingRequest
from woodlot_server.training.service import check_training, checking_effort
from woodlot_server.training.tasks import TRAINING

router = api_router("training")

PENGUINS = {"name": EXAMPLE_NAME, "dataset_id": EXAMPLE_ID, "target": "species"}
EXAMPLES = {
    "default": Example(summary="Boosting, with nothing to choose", value=PENGUINS),
    "tree": Example(
        summary="A small tree", value=PENGUINS | {"algorithm": "tree", "params": {"max_depth": 3}}
    ),
    "tuned": Example(
        summary="A pruned tree, tuned over a grid",
        value=PENGUINS
        | {"name": EXAMPLE_TUNED_TREE, "algorithm": "tree", "tune": {"grid": {"min_samples_leaf": [1, 5]}}},
    ),
    "forest": Example(
        summary="A cross-validated forest for a number",
        value=PENGUINS
        | {
            "name": "penguin-mass",
            "target": "body_mass_g",
            "ignore": ["year"],
            "algorithm": "random_forest",
            "params": {"n_estimators": 200, "min_samples_leaf": 3},
            "validation": {"method": "cv", "folds": 5},
        },
    ),
}


@router.post("/models", **STARTS_JOB)
@needs("train")
async def train_model(
    backend: BackendDep,
    jobs: JobsDep,
    offload: OffloadDep,
    request: Annotated[TrainingRequest, Body(openapi_examples=EXAMPLES)],
    wait: Wait = 0,
) -> Response:
    """Start a job that adds the next version of `name`. Its `result` is `{model, version}`."""
    effort = await offload.in_thread(partial(checking_effort, backend, request))
    payload, uses, seconds = await offload.run(effort, partial(check_training, backend, request))
    return await jobs.start(TRAINING, payload, uses, wait, Scheduling(seconds, series=request.name))
