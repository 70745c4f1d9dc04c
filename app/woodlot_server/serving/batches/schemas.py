from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from woodlot.errors import WarningMessage
from woodlot.evaluate.intervals import Interval
from woodlot_server.core.database import PRINTABLE
from woodlot_server.datasets.schemas import ID_HELP

Format = Literal["csv", "parquet"]


class BatchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    dataset_id: str = Field(pattern=PRINTABLE, description=ID_HELP)
    keep: list[str] = Field(default=[], description="Columns to copy beside the predictions, such as an id.")
    format: Format = "csv"
    interval: Interval = None
    temporary: bool = Field(
        False, description="Delete the job and its output a day (a setting) after its end."
    )


class BatchOrder(BaseModel):
    """The job's payload. It names the version, so an alias that moves meanwhile changes nothing."""

    model: str
    version: int
    object_key: str
    request: BatchRequest


class BatchResult(BaseModel):
    model: str
    version: int
    dataset_id: str
    n_rows: int
    format: Format
    warnings: list[WarningMessage]
