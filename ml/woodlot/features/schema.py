"""What a model remembers of the columns it learnt from."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Literal, Self

from pydantic import BaseModel, ValidationError, model_validator

from woodlot.errors import InputError
from woodlot.features.column import ZERO, Column, Feature, Level
from woodlot.features.rare import SINGLE_ROWS, Observations
from woodlot.features.transformers import TRANSFORMERS
from woodlot.features.transformers.category import count_levels
from woodlot.io.cells import ColumnType
from woodlot.io.numbers import DecimalMark
from woodlot.io.options import Encoding
from woodlot.io.table import Rows, Table

__all__ = ["ZERO", "Column", "Feature", "Level", "Schema", "count_levels"]


class Schema(BaseModel, frozen=True, extra="forbid"):
    version: Literal[1, 2] = 2
    columns: tuple[Column, ...]
    # Markers such as "-200" that the training file was declared to use, and requests may use too.
    missing: tuple[str, ...] = ()
    # The training file's, for CSV requests that do not show their own.
    decimal: DecimalMark | None = None
    # The training file's, for files that are not Unicode.
    encoding: Encoding | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 0 < len(self.columns) == len({column.name for column in self.columns}):
            raise ValueError("there must be at least one column, and no name twice")
        return self

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        return tuple(
            feature
            for index, column in enumerate(self.columns)
            for feature in TRANSFORMERS[column.type].features(column, index)
        )

    @cached_property
    def categories(self) -> frozenset[str]:
        return frozenset(column.name for column in self.columns if column.levels is not None)

    @cached_property
    def reading_digest(self) -> str:
        """Equal for two schemas that read any file alike."""
        columns = [
            (own.name, own.type, own.date_order, own.first_year, own.has_numeric_levels)
            for own in self.columns
        ]
        return hashlib.sha256(repr((columns, self.missing, self.decimal, self.encoding)).encode()).hexdigest()

    def with_columns(self, columns: Iterable[Column]) -> Self:
        return type(self)(columns=tuple(columns), **self.model_dump(exclude={"columns"}))

    @classmethod
    def of(cls, table: Table, columns: Iterable[Column]) -> Self:
        """It remembers how the table's file was read."""
        header = table.header
        return cls(
            columns=tuple(columns), missing=header.missing, decimal=header.decimal, encoding=header.encoding
        )

    @classmethod
    def learn(
        cls,
        table: Table,
        names: Sequence[str],
        categorical: Collection[str] = (),
        rows: Rows | None = None,
        observations: Observations = SINGLE_ROWS,
    ) -> Self:
        """Learn from `rows` alone, so that a fold knows nothing of the rows held out from it."""
        kinds = {name: TRANSFORMERS[_model_type(table, name, name in categorical)] for name in names}
        to_read = {name: None for name, kind in kinds.items() if kind.learns_from_values(table.columns[name])}
        series = table.series(list(to_read), rows)
        columns = (
            kind.learn(table, name, rows, next(series) if name in to_read else None, observations)
            for name, kind in kinds.items()
        )
        return cls.of(table, columns)

    def to_json(self) -> str:
        return self.model_dump_json(exclude_none=True)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, ("schema", *first["loc"])))
            raise InputError("invalid_model", f"The model's {place} is not valid: {first['msg']}.") from None


def _model_type(table: Table, name: str, as_category: bool) -> ColumnType:
    table.require(name, "a feature")
    if as_category and table.types[name] == "datetime":
        message = f"Column {name!r} holds dates. To use them as categories, upload it as categorical."
        raise InputError("bad_column_type", message)
    return "categorical" if as_category and table.types[name] == "numeric" else table.types[name]
