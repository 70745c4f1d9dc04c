"""What a model remembers of the columns it learnt from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, StrictFloat, StrictInt, StrictStr, ValidationError, model_validator

from ml.errors import InputError
from ml.table.cells import ColumnType
from ml.table.dates import DAY, DateOrder, DatePart, to_seconds
from ml.table.table import Rows, Table, python_values

Level = StrictStr | StrictInt | StrictFloat


class Column(BaseModel, frozen=True, extra="forbid"):
    name: str
    type: ColumnType
    # Most frequent first. All text, or all numbers where a numeric column was declared categorical.
    levels: tuple[Level, ...] | None = None
    has_missing: bool = True
    date_parts: tuple[DatePart, ...] = ()
    date_order: DateOrder | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.type == "categorical") != (self.levels is not None):
            raise ValueError("categorical columns, and no others, have levels")
        if (self.type == "datetime") != bool(self.date_parts):
            raise ValueError("datetime columns, and no others, have date parts")
        if self.levels and len(set(self.levels)) < len(self.levels):
            raise ValueError("a level is repeated")
        return self


@dataclass(frozen=True, slots=True)
class Feature:
    """One column of the encoded matrix."""

    name: str
    column: int
    levels: tuple[Level, ...] | None = None
    date_part: DatePart | None = None


class Schema(BaseModel, frozen=True, extra="forbid"):
    version: Literal[1] = 1
    columns: tuple[Column, ...]
    # Markers such as "-200" that the training file was declared to use, and requests may use too.
    missing: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not 0 < len(self.columns) == len({column.name for column in self.columns}):
            raise ValueError("there must be at least one column, and no name twice")
        return self

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        features = []
        for index, column in enumerate(self.columns):
            if column.date_parts:
                features += [Feature(f"{column.name} ({p})", index, date_part=p) for p in column.date_parts]
            else:
                features.append(Feature(column.name, index, column.levels))
        return tuple(features)

    @classmethod
    def learn(
        cls, table: Table, names: Sequence[str], categorical: Collection[str] = (), rows: Rows | None = None
    ) -> Self:
        """Learn from `rows` alone, so that a fold knows nothing of the rows held out from it."""
        types = {name: _model_type(table, name, name in categorical) for name in names}
        # The table's header says all there is to know about a complete numeric or boolean column.
        unknown = [n for n in names if types[n] in ("categorical", "datetime") or table.columns[n].n_missing]
        learnt = {
            series.name: _learn_column(series, types[series.name], table.columns[series.name].date_order)
            for series in table.series(unknown, rows)
        }
        columns = (learnt.get(n) or Column(name=n, type=types[n], has_missing=False) for n in names)
        return cls(columns=tuple(columns), missing=table.header.missing)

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


def _learn_column(series: pl.Series, kind: ColumnType, date_order: DateOrder | None) -> Column:
    date_parts: tuple[DatePart, ...] = ()
    if kind == "datetime":
        has_times = np.any(to_seconds(series.drop_nulls()) % DAY)
        date_parts = ("time", "month", "day", "weekday", *(("hour",) if has_times else ()))
    return Column(
        name=series.name,
        type=kind,
        levels=_levels(series) if kind == "categorical" else None,
        has_missing=series.has_nulls(),
        date_parts=date_parts,
        date_order=date_order,
    )


def _levels(series: pl.Series) -> tuple[Level, ...]:
    if series.dtype.is_float() and series.is_infinite().any():
        raise InputError("bad_value", f"Column {series.name!r} holds infinity, which cannot be a category.")
    return tuple(level for level, _ in count_levels(series))


def count_levels(series: pl.Series) -> list[tuple[Level, int]]:
    """Each value with its count: most frequent first, ties in sorted order."""
    values, counts = series.drop_nulls().alias("value").value_counts()
    order = values.arg_sort().to_numpy()
    order = order[np.argsort(-counts.to_numpy().astype(np.int64)[order], kind="stable")]
    pairs = list(zip(python_values(values), counts.to_list(), strict=True))
    return [pairs[index] for index in order.tolist()]
