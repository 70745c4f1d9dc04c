"""What a model remembers of one column, and of each feature that is made from it."""

from dataclasses import dataclass
from math import nan
from typing import Self

import numpy as np
from pydantic import BaseModel, Field, StrictFloat, StrictInt, StrictStr, model_validator

from woodlot.features.clock import UTC_CLOCK, Clock
from woodlot.features.levels import UNSEEN
from woodlot.io.cells import ColumnType
from woodlot.io.dates import DateOrder, DatePart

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
    first_year: int | None = Field(
        default=None, ge=100, le=9_899
    )  # of the century that two-digit years lie in
    clock: Clock | None = None  # of a date; format 1 has none, and means UTC
    # An unseen level has a code of its own, after those of `levels`.
    unseen_is_rare: bool = False
    # A large category lists only the levels that several rows had. The others had that code in training too.
    pools_rare: bool = False
    rare_are_numbers: bool = False  # for a category that lists no level to tell it by
    # Rules of release 0.1 and of other libraries. An unseen level that is not rare or missing is −1.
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
        if self.unseen_is_rare and (self.levels is None or self.unseen_is_missing):
            raise ValueError("only a category's unseen levels are rare, and then they are not missing")
        if self.pools_rare and not self.unseen_is_rare:
            raise ValueError("where rare levels are pooled, unseen ones are rare")
        return self

    @property
    def is_identifier(self) -> bool:
        """Whether every level was rare, so that a new one is what the model expects."""
        return self.pools_rare and not self.levels

    @property
    def date_clock(self) -> Clock:
        return self.clock or UTC_CLOCK

    @property
    def has_numeric_levels(self) -> bool:
        return not isinstance(self.levels[0], str) if self.levels else self.rare_are_numbers

    @property
    def has_text_levels(self) -> bool:
        return self.levels is not None and not self.has_numeric_levels

    @property
    def unseen_code(self) -> float:
        return len(self.levels or ()) if self.unseen_is_rare else nan if self.unseen_is_missing else UNSEEN


@dataclass(frozen=True, slots=True)
class Feature:
    """One column of the encoded matrix."""

    name: str
    column: int
    levels: tuple[Level, ...] | None = None
    date_part: DatePart | None = None
