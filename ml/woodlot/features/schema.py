"""What a model remembers of the columns it learnt from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, StrictFloat, StrictInt, StrictStr, ValidationError, model_validator

from woodlot.errors import InputError
from woodlot.io.cells import ColumnType
from woodlot.io.dates import DAY, DateOrder, DatePart, to_seconds
from woodlot.io.numbers import DecimalMark
from woodlot.io.table import Coded, ColumnInfo, Rows, Table, python_values

Level = StrictStr | StrictInt | StrictFloat

# For `zero_is_missing`, as for LightGBM, anything this small is zero.
ZERO = float(np.float32(1e-35))


class Column(BaseModel, frozen=True, extra="forbid"):
    name: str
    type: ColumnType
    # Most frequent first. All text, or all numbers where a numeric column was declared categorical.
    levels: tuple[Level, ...] | None = None
    has_missing: bool = True
    date_parts: tuple[DatePart, ...] = ()
    date_order: DateOrder | None = None
    # Rules of other libraries, which imported models keep. An unseen level that is not missing is coded −1.
    zero_is_missing: bool = False
    unseen_is_missing: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.type == "categorical") != (self.levels is not None):
            raise ValueError("categorical columns, and no others, have levels")
        if (self.type == "datetime") != bool(self.date_parts):
            raise ValueError("datetime columns, and no others, have date parts")
        if self.levels and len(set(self.levels)) < len(self.levels):
            raise ValueError("a level is repeated")
        if self.levels and len({isinstance(level, str) for level in self.levels}) > 1:
            raise ValueError("the levels mix text and numbers")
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
    # The training file's, for CSV requests that do not show their own.
    decimal: DecimalMark | None = None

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
        columns = []
        # The table's header says all there is to know about a complete numeric or boolean column.
        to_read = {
            name: None
            for name, kind in types.items()
            if kind == "datetime" or (kind != "categorical" and table.columns[name].n_missing)
        }
        series = table.series(list(to_read), rows)
        for name, kind in types.items():
            if kind == "categorical":
                columns.append(_learn_levels(name, table.coded(name, rows)))
            elif name in to_read:
                columns.append(_learn_column(next(series), table.columns[name]))
            else:
                columns.append(Column(name=name, type=kind, has_missing=False))
        return cls(columns=tuple(columns), missing=table.header.missing, decimal=table.header.decimal)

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


def _learn_column(series: pl.Series, info: ColumnInfo) -> Column:
    parts: tuple[DatePart, ...] = ()
    if info.type == "datetime":
        has_times = np.any(to_seconds(series.drop_nulls()) % DAY)
        parts = ("time", "month", "day", "weekday", *(("hour",) if has_times else ()))
    return Column(
        name=info.name,
        type=info.type,
        has_missing=series.has_nulls(),
        date_parts=parts,
        date_order=info.date_order,
    )


def _learn_levels(name: str, coded: Coded) -> Column:
    if coded.distinct.dtype.is_float() and coded.distinct.is_infinite().any():
        raise InputError("bad_value", f"Column {name!r} holds infinity, which cannot be a category.")
    levels, counts = count_levels(coded)
    return Column(
        name=name, type="categorical", levels=tuple(levels), has_missing=sum(counts) < len(coded.codes)
    )


def count_levels(coded: Coded, limit: int | None = None) -> tuple[list[Level], list[int]]:
    """The values that occur, and their counts: most frequent first, ties in sorted order."""
    counts = np.bincount(coded.codes, minlength=len(coded.distinct))
    order = coded.distinct.arg_sort().to_numpy()
    order = order[np.argsort(-counts[order], kind="stable")]
    order = order[counts[order] > 0][:limit]
    return python_values(coded.distinct.gather(order)), counts[order].tolist()
