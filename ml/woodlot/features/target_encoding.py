"""Features that a model looks up by a row's level of one category, or its levels of two."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, inline, kernel
from woodlot.compute.machine import signed, unsigned
from woodlot.features.schema import Feature, Schema
from woodlot.io.cells import Label

CODE_BITS = 31
LAST_KEY = 1 << 62  # ends every table; its entry serves the keys that the table lacks
ALONE = -1


class TargetEncoding(NamedTuple):
    """Each table gives a feature for each output's mean, and one for the count. They follow the schema's.

    A code is the encoded level + 1, or 0 for a missing value. A key is first << CODE_BITS | second.
    """

    sources: Array = np.empty(
        (0, 2), np.int32
    )  # [n_tables, 2]: categorical features; the second may be ALONE
    entry_start: Array = np.zeros(1, np.int64)  # [n_tables + 1]
    keys: Array = np.empty(0, np.int64)  # ascending within a table
    values: Array = np.empty((0, 2))  # [n_entries, n_outputs + 1]

    @property
    def n_features(self) -> int:
        return len(self.sources) * int(self.values.shape[1])


@dataclass(frozen=True, slots=True)
class Derived(Feature):
    other_column: int | None = None


def describe(
    target_encoding: TargetEncoding, schema: Schema, classes: tuple[Label, ...] | None
) -> list[Derived]:
    n_means = target_encoding.values.shape[1] - 1
    measures = [f"share of {label}" for label in classes[-n_means:]] if classes else ["mean target"]
    features = []
    for sources in target_encoding.sources.tolist():
        columns = [schema.features[source].column for source in sources if source != ALONE]
        names = " and ".join(schema.columns[column].name for column in columns)
        other = columns[1] if len(columns) > 1 else None
        features += [
            Derived(f"{measure} by {names}", columns[0], other_column=other)
            for measure in (*measures, "rows")
        ]
    return features


@kernel
def look_up(target_encoding: TargetEncoding, columns: Array) -> None:
    """Fill in the last rows of columns[n_features, n_rows] from the first."""
    keys, values, width = target_encoding.keys, target_encoding.values, target_encoding.values.shape[1]
    first_feature = len(columns) - len(target_encoding.sources) * width
    for table in range(len(target_encoding.sources)):
        first, second = target_encoding.sources[table, 0], target_encoding.sources[table, 1]
        start, last = target_encoding.entry_start[table], target_encoding.entry_start[table + 1] - 1
        for row in range(columns.shape[1]):
            key = _code(columns[first, row]) << CODE_BITS | (
                0 if second == ALONE else _code(columns[second, row])
            )
            at, remaining = start, last - start + 1
            while remaining > 1:
                at += (remaining >> 1) * (keys[unsigned(at + (remaining >> 1))] <= key)
                remaining -= remaining >> 1
            for k in range(width):
                columns[first_feature + table * width + k, row] = values[at if keys[at] == key else last, k]


@inline
def _code(level: float) -> int:
    return signed(level + 1 if 0 <= level < 2**CODE_BITS - 1 else 0)
