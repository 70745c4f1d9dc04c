"""What a caller may say about a file, the limits on it, and the guesses that the reader made."""

import io
from dataclasses import dataclass
from typing import Annotated, Literal, cast

from pydantic import AfterValidator, BaseModel, Field

from woodlot.errors import InputError
from woodlot.io.cells import ColumnType
from woodlot.io.numbers import DecimalMark

Format = Literal["csv", "json", "parquet", "arrow", "xlsx"]
COLUMNAR = ("parquet", "arrow")  # These hold types, and the others only text.
TypeOverride = Annotated[str, Field(pattern=r"(?s)^.*:(numeric|categorical|boolean|datetime)$")]


def _check_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"{name!r} is not a text encoding; examples are utf-8 and cp1250") from None
    return name


Encoding = Annotated[str, Field(max_length=40), AfterValidator(_check_encoding)]


class ReadOptions(BaseModel, frozen=True, extra="forbid"):
    """Each option overrides a guess."""

    separator: str | None = Field(
        None, pattern=r"^([\t !#-~]|tab)$", description='The character between cells, or "tab".'
    )
    decimal: DecimalMark | None = Field(None, description="The decimal mark.")
    encoding: Encoding | None = Field(None, description="The text encoding, such as cp1250.")
    header_row: int | None = Field(
        None, ge=0, le=1_000, description="The line of the column names, from 1; 0 if there are none."
    )
    sheet: str | None = Field(None, description="The name of the workbook's sheet.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="How to read a date such as 01/02/2024."
    )
    missing: list[str] = Field([], description="Values that mean missing in every column, such as -200.")
    types: list[TypeOverride] = Field(
        [], description="Column types, each as name:type with numeric, categorical, boolean or datetime."
    )

    def column_types(self) -> dict[str, ColumnType]:
        pairs = (override.rsplit(":", 1) for override in self.types)
        return {name: cast(ColumnType, kind) for name, kind in pairs}


@dataclass(frozen=True)
class Limits:
    max_bytes: int = 8 * 2**30  # also once decompressed
    max_columns: int = 20_000
    max_rows: int = 2**31 - 1
    held_bytes: int | None = None  # of the table in memory, if less than usual; the rest is kept on disk

    def check(self, n_bytes: float = 0, n_columns: int = 0, n_rows: int = 0) -> None:
        for code, count, limit, unit in (
            ("too_many_columns", n_columns, self.max_columns, "columns"),
            ("too_many_rows", n_rows, self.max_rows, "rows"),
            ("too_large", n_bytes, self.max_bytes, "bytes once unpacked"),
        ):
            if count > limit:
                raise InputError(code, f"The table has more than the limit of {limit:,} {unit}. Send less.")


NO_LIMITS = Limits(max_bytes=2**63)  # for a program's own file, or one that was within them when uploaded


class Dialect(BaseModel):
    """How a file was read. What does not apply to it is null."""

    format: Format
    compression: Literal["gzip"] | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: DecimalMark | None = None
    header_row: int | None = None
    sheet: str | None = None
    missing: list[str] = Field([], description="The markers that were given, and those met among values.")
