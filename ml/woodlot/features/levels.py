"""Finds a value among a column's levels or a model's classes, whichever way it is written."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from math import nan

import numpy as np
import polars as pl
from numpy.typing import NDArray

from woodlot.io.cells import BOOLEANS, MARKERS, NORMAL, Label, normalise_cell
from woodlot.io.numbers import marker_numbers
from woodlot.io.table import json_values

UNSEEN = -1.0

# Up to here Python finds the levels sooner than a call to Polars returns.
_FEW_ROWS, _FEW_NEW_ROWS = 200, 100
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]{0,30}))(?:\.0+)?")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


class Levels:
    """A value's code is its index in `levels`, NaN if it is missing, or UNSEEN."""

    def __init__(
        self, levels: Sequence[Label], missing: Sequence[str] = (), are_numbers: bool = False
    ) -> None:
        """`are_numbers` matters only if there is no level."""
        self._levels = levels
        self._is_text = isinstance(levels[0], str) if levels else not are_numbers
        self._is_boolean = bool(levels) and isinstance(levels[0], bool)
        self._missing = missing
        if not (self._is_text or self._is_boolean):  # An imported model may have its marker as a level too.
            self._missing = [text for text in missing if set(marker_numbers([text])).isdisjoint(levels)]

    @cached_property
    def exact(self) -> dict[Label | None, float]:
        """The codes of values that need no conversion."""
        codes: dict[Label | None, float] = dict.fromkeys((None, np.nan, "", *self._missing), nan)
        codes.update(zip(self._levels, map(float, range(len(self._levels))), strict=True))
        return codes

    @cached_property
    def _by_meaning(self) -> dict[Label | None, float]:
        """Text levels by the number or truth value they spell. Of "1" and "1.0" the shorter is meant."""
        texts = sorted((key for key in self.exact if isinstance(key, str)), key=len, reverse=True)
        return {_meaning(text, fractions=True): self.exact[text] for text in texts}

    @cached_property
    def _as_written(self) -> dict[Label, float]:
        return {_as_written(key): code for key, code in self.exact.items() if isinstance(key, float)}

    def code(self, value: Label | None) -> float:
        if isinstance(value, str):
            value = normalise_cell(value)
        if value in self.exact:
            return self.exact[value]
        if value is None or value != value:
            return nan
        if isinstance(value, float):
            value = _as_written(value)
        if self._is_text:
            # As text, "1.10" and "1.1" may be different versions, but "1.0" is always 1.
            return self._by_meaning.get(_meaning(value, fractions=False), UNSEEN)
        if not isinstance(value, str):
            return self._by_meaning.get(value, self._as_written.get(value, UNSEEN))
        if value.lower() in MARKERS:
            return nan
        if self._is_boolean:
            return self.exact.get(BOOLEANS.get(value.lower(), value), UNSEEN)
        return self.code(_number(value)) if _NUMBER.fullmatch(value) else UNSEEN

    def code_each(self, values: Sequence[Label | None]) -> list[float]:
        exact = self.exact
        return [exact[value] if value in exact else self.code(value) for value in values]

    def codes(self, series: pl.Series) -> NDArray[np.float64]:
        if series.dtype == pl.String and len(series) <= max(_FEW_ROWS, len(self._levels)):
            with suppress(KeyError):
                return np.array(list(map(self.exact.__getitem__, series.to_list())), np.float64)
            if len(series) <= _FEW_NEW_ROWS:
                return np.array(self.code_each(series.to_list()), np.float64)
        if self._is_text and series.dtype == pl.String:
            return self._text_codes(series)
        if series.dtype == pl.Boolean and not series.has_nulls():
            return np.where(series.to_numpy(), self.code(True), self.code(False)).astype(
                np.float64, copy=False
            )
        return self._codes_by_value(series)

    def _text_codes(self, series: pl.Series) -> NDArray[np.float64]:
        """A large category meets many values that it does not list. Few could be a level, spelt otherwise."""
        found = series.cast(self._enum, strict=False)
        indices = found.to_arrow().indices  # `to_physical` would plan a query, which takes longer.
        codes = np.array(indices.to_numpy(zero_copy_only=False), np.float64)
        if found.null_count() > series.null_count():
            rows = (found.is_null() & series.is_not_null()).arg_true().to_numpy()
            text, codes[rows] = series.gather(rows), UNSEEN
            is_doubtful = text.str.contains(self._respelt) | ~text.str.contains(NORMAL)
            is_doubtful |= text.is_in(list(self._missing))
            if is_doubtful.any():
                codes[rows[is_doubtful.to_numpy()]] = self._codes_by_value(text.filter(is_doubtful))
        return codes

    def _codes_by_value(self, series: pl.Series) -> NDArray[np.float64]:
        distinct = series.unique()
        codes = self.code_each(json_values(distinct))
        if not codes:
            return np.empty(0)
        return series.replace_strict(distinct, codes, return_dtype=pl.Float64).to_numpy(writable=True)

    @cached_property
    def _respelt(self) -> str:
        """A pattern for the text that `_by_meaning` may know. Plain digits need an odd level."""
        keys = pl.Series([*self._levels, *self._missing], dtype=pl.String)
        is_odd = keys.str.contains(f"^{_NUMBER.pattern}$") & ~keys.str.contains("^(0|-?[1-9][0-9]*)$")
        return r"(?i)^(true|false|-0|-?[0-9]+(\.0+)" + ("?)$" if is_odd.any() else ")$")

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(pl.Series(self._levels, dtype=pl.String))


def _number(text: str) -> int | float:
    """An int where possible, since long codes differ beyond a float's precision."""
    return int(whole[1]) if (whole := _WHOLE.fullmatch(text)) else float(text)


def _as_written(value: float) -> float:
    """0.3 for 0.30000001192092896, which is what a float32 becomes on its way through JSON or a list."""
    narrow = None if value.is_integer() else np.float32(value)
    return float(str(narrow)) if narrow is not None and float(narrow) == value else value


def _meaning(value: Label, fractions: bool) -> Label:
    """What different spellings of one value share. Leading zeros are never dropped: 007 is not 7."""
    if isinstance(value, bool) or str(value).lower() in ("true", "false"):
        return str(value).lower()
    if isinstance(value, str) and not re.match(r"[+-]?0[0-9]", value):
        return _number(value) if (_NUMBER if fractions else _WHOLE).fullmatch(value) else value
    return value
