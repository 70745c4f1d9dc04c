"""Categories and booleans, whose values become their index among the known ones."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import nan
from typing import Any

import numpy as np
import polars as pl

from woodlot.compute.jit import Array
from woodlot.errors import InputError
from woodlot.features.column import Column, Level
from woodlot.features.levels import UNSEEN, Levels
from woodlot.features.rare import Observations, is_large
from woodlot.features.transformers.base import Floats, Transformer
from woodlot.io.cells import bad_cell, row_number
from woodlot.io.table import Coded, Rows, Table, json_values, python_values


class _LookUp(Transformer):
    def __init__(self, column: Column, missing: Sequence[str]) -> None:
        super().__init__(column, missing)
        levels = (False, True) if column.levels is None else column.levels
        self._levels = Levels(levels, missing, column.has_numeric_levels)

    def usual(self) -> Callable[[Any], Any]:
        return self._levels.exact.__getitem__

    def values(self, values: list[Any]) -> list[float]:
        with suppress(KeyError, TypeError):
            return list(map(self._levels.exact.__getitem__, values))
        self._require_single(values)
        return self._look_up(values)

    def series(self, series: pl.Series) -> Floats:
        return self._levels.codes(series)

    def _look_up(self, values: list[Any]) -> list[float]:
        return self._levels.code_each(values)


class CategoryTransformer(_LookUp):
    """A level that the column does not list is UNSEEN, until the encoder has warned of it."""

    takes_series = False

    @classmethod
    def learn(
        cls, table: Table, name: str, rows: Rows | None, values: pl.Series | None, observations: Observations
    ) -> Column:
        coded = table.coded(name, rows)
        if coded.distinct.dtype.is_float() and coded.distinct.is_infinite().any():
            raise InputError("bad_value", f"Column {name!r} holds infinity, which cannot be a category.")
        n_distinct = len(coded.distinct)
        counts = np.bincount(coded.codes, minlength=n_distinct + 1)
        counts, n_missing, pools_rare = counts[:-1], counts[-1], False
        n_levels = int(np.count_nonzero(counts))
        if is_large(n_levels, n_rare=n_levels):  # as it would be if all were rare
            shared = observations.share(coded.codes, n_distinct + 1)[:-1]
            if pools_rare := is_large(n_levels, n_levels - int(shared.sum())):
                counts = counts * shared
        levels, _ = _by_count(coded.distinct, counts)
        return Column(
            name=name,
            type="categorical",
            levels=tuple(levels),
            has_missing=bool(n_missing),
            unseen_is_rare=True,
            unseen_is_missing=False,
            pools_rare=pools_rare,
            rare_are_numbers=not levels and coded.distinct.dtype.is_numeric(),
        )

    def stored(self, table: Table, rows: Rows | None, values: pl.Series | None) -> Floats:
        lookup, codes = self._of_table(table, rows)
        lookup[lookup == UNSEEN] = self.column.unseen_code
        return lookup.take(codes)

    def n_unseen(self, table: Table, rows: Rows | None) -> int:
        """How many levels these rows have that the column does not list."""
        lookup, codes = self._of_table(table, rows)
        return int(np.count_nonzero(lookup[np.flatnonzero(np.bincount(codes))] == UNSEEN))

    def _of_table(self, table: Table, rows: Rows | None) -> tuple[Array, Array]:
        """The number for each distinct value, and each row's index into those."""
        distinct, codes = table.coded(self.column.name, rows)
        is_text = distinct.dtype == pl.String
        return np.append(self.series(distinct) if is_text else self.values(json_values(distinct)), nan), codes


class BooleanTransformer(_LookUp):
    def series(self, series: pl.Series) -> Floats:
        if series.dtype == pl.Boolean:
            return series.cast(pl.Float32).to_numpy()
        codes = super().series(series)
        if (codes == UNSEEN).any():
            raise self._not_boolean(int(np.argmax(codes == UNSEEN)), json_values(series))
        return codes

    def _look_up(self, values: list[Any]) -> list[float]:
        codes = super()._look_up(values)
        if UNSEEN in codes:
            raise self._not_boolean(codes.index(UNSEEN), values)
        return codes

    def _not_boolean(self, row: int, values: Sequence[object]) -> InputError:
        return bad_cell(row_number(row), self.column.name, values[row], "is not true, false or null.")


def count_levels(coded: Coded, limit: int | None = None) -> tuple[list[Level], list[int]]:
    """The values that occur, and their counts: most frequent first, ties in sorted order."""
    return _by_count(coded.distinct, np.bincount(coded.codes, minlength=len(coded.distinct)), limit)


def _by_count(distinct: pl.Series, counts: Array, limit: int | None = None) -> tuple[list[Level], list[int]]:
    order = distinct.arg_sort().to_numpy()
    order = order[np.argsort(-counts[order], kind="stable")]
    order = order[counts[order] > 0][:limit]
    return python_values(distinct.gather(order)), counts[order].tolist()
