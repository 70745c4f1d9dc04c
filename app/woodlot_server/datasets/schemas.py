from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from woodlot.errors import WarningMessage
from woodlot.io.read import ColumnInfo, Dialect, ReadOptions
from woodlot_server.core.database import PRINTABLE

EXAMPLE_ID = "example"
MAX_NAME_LENGTH = 255
ID_HELP = f'The id of an upload, or "{EXAMPLE_ID}" for the bundled table of penguins.'


class UploadOptions(ReadOptions, frozen=True):
    name: str | None = Field(
        default=None,
        max_length=MAX_NAME_LENGTH,
        pattern=PRINTABLE,
        description="A label for people; by default the name of the multipart file, or else the id.",
    )
    model: str | None = Field(
        default=None,
        max_length=MAX_NAME_LENGTH,
        pattern=PRINTABLE,
        description="Read every row, with this model's columns in its types and the others as text.",
    )
    temporary: bool = Field(
        default=False,
        description="Delete it after a day (a setting), unless a version has been trained on it.",
    )


class Dataset(BaseModel):
    id: str
    name: str
    sha256: str = Field(description="Of the file as it was uploaded.")
    n_rows: int
    columns: list[ColumnInfo]
    read_as: Dialect = Field(description="How the file was read. Upload it again to override a guess.")
    warnings: list[WarningMessage]
    created_at: datetime
    expires_at: datetime | None = Field(None, description="When a temporary dataset is deleted.")


class Rows(BaseModel):
    rows: list[dict[str, Any]]
