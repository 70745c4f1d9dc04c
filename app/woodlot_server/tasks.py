"""Every kind of job, and all that expires."""

from pydantic import BaseModel

from woodlot.training.warm import warm_up
from woodlot_server.core.process import load_kernels
from woodlot_server.datasets.service import delete_expired_datasets
from woodlot_server.evaluation.schemas import Evaluation
from woodlot_server.evaluation.tasks import EVALUATION, run_evaluation
from woodlot_server.jobs.child import Tasks
from woodlot_server.jobs.service import delete_expired_jobs
from woodlot_server.serving.batches.schemas import BatchResult
from woodlot_server.serving.batches.tasks import BATCH, run_batch
from woodlot_server.training.schemas import TrainingResult
from woodlot_server.training.tasks import TRAINING, run_training


def _warm_up() -> None:
    load_kernels("training", warm_up)


TASKS = Tasks({TRAINING: run_training, EVALUATION: run_evaluation, BATCH: run_batch}, _warm_up)
RESULTS: list[type[BaseModel]] = [TrainingResult, Evaluation, BatchResult]
EXPIRIES = (delete_expired_jobs, delete_expired_datasets)
