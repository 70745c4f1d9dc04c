"""Every kind of job. A new kind adds its function here, and a route that calls `Jobs.start`."""

from app.core.process import load_kernels
from app.jobs.child import Tasks
from app.training.tasks import TRAINING, run_training
from ml.training.warm import warm_up as warm_up_training


def warm_up() -> None:
    load_kernels("training", warm_up_training)


TASKS = Tasks({TRAINING: run_training}, warm_up)
