"""What a caller may say about a file, the limits on it, and what the reader found."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from ml.table.dates import DateOrder
from ml.table.numbers import DecimalMark

Format = Literal["csv", "json", "jsonl", "parquet", "arrow", "xlsx"]


class ReadOptions(BaseModel, frozen=True, extra="forbid"):
    """Each option overrides a guess."""

    separator: str | None = Field(
        None, pattern=r"^([\t !#-~]|tab)$", description='The character between cells, or "tab".'
    )
    decimal: DecimalMark | None = Field(None, description="The decimal mark.")
    encoding: str | None = Field(None, max_length=40, description="The text encoding, such as cp1250.")
    header_row: int | None = Field(
        None, ge=0, le=1_000, description="The line of the column names, from 1; 0 if there are none."
    )
    sheet: str | None = Field(None, description="The name of the workbook's sheet.")
    date_order: DateOrder | None = Field(None, description="How to read a date such as 01/02/2024.")
    missing: list[str] = Field([], description="Values that mean missing in every column, such as -200.")
    types: list[str] = Field(
        [], description="Column types, each as name:type with numeric, categorical, boolean or datetime."
    )


@dataclass(frozen=True)
class Limits:
    max_bytes: int = 8 * 2**30  # also once decompressed
    max_columns: int = 20_000
    max_rows: int = 2**31 - 1


class Dialect(BaseModel):
    """How a file was read. What does not apply to it is null."""

    format: Format
    compression: Literal["gzip"] | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: DecimalMark | None = None
    header_row: int | None = None
    sheet: str | None = None
