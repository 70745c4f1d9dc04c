from datetime import timedelta

import polars as pl
import pytest

from woodlot.io.table import normalise


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_a_duration_is_the_same_seconds_in_any_unit(unit):
    spans = [timedelta(milliseconds=n) for n in range(-600, 600_000, 300)]
    series = pl.Series("span", [*spans, None], pl.Duration(unit))
    assert normalise(series).to_list() == [*(span.total_seconds() for span in spans), None]
