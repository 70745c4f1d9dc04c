"""The predict route's options, and its bodies for OpenAPI: for speed, no body passes through them."""

from functools import cached_property
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field

from woodlot.errors import WarningMessage
from woodlot.evaluate.intervals import Interval
from woodlot.io.read import ReadOptions
from woodlot_server.models.schemas import Label

JSON = "application/json"
CSV = "text/csv"
PARQUET = "application/vnd.apache.parquet"
ARROW = "application/vnd.apache.arrow.stream"
ARROW_FILE = "application/vnd.apache.arrow.file"


class CsvOptions(ReadOptions, frozen=True):
    """The options of an upload that a CSV request can use too."""

    sheet: ClassVar[None] = None  # type: ignore[misc]
    types: ClassVar[list[str]] = []  # type: ignore[misc]


GUESS_ALL = CsvOptions()


class PredictOptions(CsvOptions, frozen=True):
    interval: Interval = None

    @cached_property
    def for_csv(self) -> CsvOptions:
        given = self.model_dump(exclude={"interval"}, exclude_defaults=True)
        return CsvOptions.model_validate(given) if given else GUESS_ALL


class Records(BaseModel):
    """An object for each row. Every feature must be there; null means missing."""

    model_config = ConfigDict(extra="forbid")

    rows: list[dict[str, Label | None]]


class ColumnsAndRows(BaseModel):
    """The names once, and a list for each row."""

    model_config = ConfigDict(extra="forbid")

    columns: list[str]
    rows: list[list[Label | None]]


class Predictions(BaseModel):
    model: str
    version: int
    predictions: list[Label] = Field(description="A number or a class for each row.")
    classes: list[Label] = Field(default=[], description="Only for classifiers.")
    probabilities: list[list[float]] = Field(
        default=[], description="For each row, in the order of `classes`."
    )
    intervals: list[list[float]] = Field(default=[], description="With `interval`: each row's [low, high].")
    prediction_sets: list[list[Label]] = Field(
        default=[], description="With `interval`, for classifiers: each row's plausible classes."
    )
    warnings: list[WarningMessage]
