"""The clock that a model's calendar features are read from, and how other times are matched to it."""

from typing import Annotated, Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars.exceptions import PolarsError
from pydantic import BaseModel, Field, field_validator

from woodlot.io.zones import offsets, zone_of, zone_rules

SUMMER_MINUTES = 60

Minutes = Annotated[int, Field(gt=-6000, lt=6100)]
Seconds = NDArray[np.floating[Any]]


class Clock(BaseModel, frozen=True, extra="forbid"):
    """What the training column said of its place: a zone, only offsets, or nothing."""

    zone: str | None = None
    offsets: tuple[Minutes, Minutes] | None = None  # the least and the greatest, east of UTC

    @field_validator("zone")
    @classmethod
    def _require_known(cls, zone: str | None) -> str | None:
        try:
            pl.Series(dtype=pl.Datetime("us", zone))
        except PolarsError:
            raise ValueError("the time zone is not known") from None
        return zone

    @classmethod
    def of(cls, series: pl.Series) -> Self:
        if (zone := zone_of(series)) or (minutes := offsets(series)) is None or minutes.is_null().all():
            return cls(zone=zone)
        return cls.model_validate({"offsets": (minutes.min(), minutes.max())})

    @property
    def only_offset(self) -> int | None:
        return self.offsets[0] if self.offsets and self.offsets[0] == self.offsets[1] else None

    def shifts(self, utc: Seconds, minutes: Seconds) -> Seconds:
        """What to add to instants that were written with these offsets. NaN where that cannot be told."""
        if self.zone == "UTC":
            return np.zeros(len(utc))
        if self.zone:
            changes, shifts = zone_rules(self.zone)
            return shifts[np.searchsorted(changes, utc, "right")]
        if self.offsets is None:
            return minutes * 60
        # An offset is no zone: an hour more or less is the same place in another season. UTC is no place.
        least, greatest = self.offsets
        is_local = (minutes >= least - SUMMER_MINUTES) & (minutes <= greatest + SUMMER_MINUTES)
        is_local &= (minutes != 0) | (least <= 0 <= greatest)
        if least < greatest:
            return np.where(is_local, minutes * 60, np.nan)
        return np.where(is_local & ((minutes - least) % SUMMER_MINUTES == 0), minutes, least) * 60


UTC_CLOCK = Clock(zone="UTC")
