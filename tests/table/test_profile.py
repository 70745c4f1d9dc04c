from datetime import date
from math import inf

import numpy as np
import polars as pl

from woodlot.features.profile import feature_warnings, profile
from woodlot.io.table import Table


def test_profile():
    columns = {
        "n": [-1.7e308, 1.7e308, inf, None],
        "c": ["b", "a", "b", None],
        "flag": [True, False, True, True],
        "day": [date(2024, 1, 1), date(2024, 1, 3), date(2024, 1, 3), None],
        "same": [5] * 4,
        "empty": [None] * 4,
    }
    n, c, flag, day, same, empty = profile(Table.from_frame(pl.DataFrame(columns)))
    assert (n.n_missing, n.n_distinct, n.min, n.max, n.histogram.counts) == (
        1,
        3,
        -1.7e308,
        1.7e308,
        [1, 0, 1],
    )
    assert [(level.value, level.count) for level in c.top_levels] == [("b", 2), ("a", 1)]
    assert flag.top_levels[0].value is True
    assert (day.min, day.histogram.edges[1], day.histogram.counts) == (
        "2024-01-01",
        "2024-01-02T00:00:00",
        [1, 2],
    )
    assert (same.histogram.edges, same.histogram.counts) == ([5, 5], [4])
    assert (empty.n_missing, empty.n_distinct, empty.histogram) == (4, 0, None)


def test_warnings_about_constant_and_identifier_columns():
    rows = np.arange(200)
    columns = {
        "name": [f"n{row}" for row in rows],
        "counter": rows + 1_000,
        "customer_id": rows**3,
        "same": ["x"] * 200,
        "income": rows**3,
        "measure": rows / 7,
        "rare": rows == 199,
        "gaps": [1, None] * 100,
    }
    table = Table.from_frame(pl.DataFrame(columns))
    assert {warning.column: warning.code for warning in feature_warnings(table, list(columns))} == {
        **dict.fromkeys(["name", "counter", "customer_id"], "identifier_column"),
        "same": "constant_column",
    }
    assert [warning.code for warning in feature_warnings(table, ["rare"], rows[:199])] == ["constant_column"]
