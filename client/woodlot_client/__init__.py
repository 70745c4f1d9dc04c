"""A client for a Woodlot server.

client = Client()
model = client.train(frame, target="species", name="penguins")
client.predict(model, frame).to_pandas()
"""

from woodlot_client.clients import AsyncClient, Client
from woodlot_client.errors import (
    AccessDeniedError,
    ApiError,
    ConflictError,
    InvalidInputError,
    JobCancelledError,
    JobError,
    NotFoundError,
    ServerError,
    UnavailableError,
    UnreachableError,
    WaitTimeoutError,
    WoodlotError,
    WoodlotWarning,
)
from woodlot_client.predictions import Predictions
from woodlot_client.replies import Alias, Dataset, Explanation, Job, Model, ModelSummary, WarningMessage

__all__ = [
    "AccessDeniedError",
    "Alias",
    "ApiError",
    "AsyncClient",
    "Client",
    "ConflictError",
    "Dataset",
    "Explanation",
    "InvalidInputError",
    "Job",
    "JobCancelledError",
    "JobError",
    "Model",
    "ModelSummary",
    "NotFoundError",
    "Predictions",
    "ServerError",
    "UnavailableError",
    "UnreachableError",
    "WaitTimeoutError",
    "WarningMessage",
    "WoodlotError",
    "WoodlotWarning",
]
