"""Checks whether a row labelled Total or Average really sums up the rows above it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import get_args

import polars as pl

from woodlot.io.cells import PADDING
from woodlot.io.numbers import DecimalMark, parse_numbers

_MARKS: tuple[DecimalMark, ...] = get_args(DecimalMark)
_TOLERANCE = 0.01  # published totals are of the numbers before they were rounded


def match_totals(claims: Mapping[int, str], blocks: Iterable[pl.DataFrame], are_means: bool) -> bool:
    """`claims` holds the row's cells by position. The decimal mark is not known yet, so either will do."""
    sums: dict[tuple[int, DecimalMark], float] = defaultdict(float)
    counts: dict[tuple[int, DecimalMark], int] = defaultdict(int)
    for block in blocks:
        for index in claims:
            for mark in _MARKS:
                numbers = _numbers(block.to_series(index), mark)
                sums[index, mark] += float(numbers.sum())
                counts[index, mark] += numbers.count()

    def matches(index: int, mark: DecimalMark) -> bool:
        claim = _numbers(pl.Series([claims[index]]), mark)[0]
        if claim is None or not counts[index, mark]:
            return False
        if not are_means:
            return bool(abs(sums[index, mark] - claim) < _TOLERANCE * abs(claim))
        n_decimals = len("".join(re.findall(rf"[{mark}](\d+)", claims[index])))
        rounding = 0.5001 / 10**n_decimals if n_decimals else min(0.5, _TOLERANCE * abs(claim))
        return bool(abs(sums[index, mark] / counts[index, mark] - claim) <= rounding)

    # An ordinary row may well be near one mean, but hardly near a sum. Rows of sums also hold ratios.
    found = [any(matches(index, mark) for mark in _MARKS) for index in claims]
    return all(found) if are_means else any(found)


def _numbers(cells: pl.Series, mark: DecimalMark) -> pl.Series:
    numbers = parse_numbers(cells.str.strip_chars(PADDING), mark) if cells.dtype == pl.String else cells
    return numbers.cast(pl.Float64).fill_nan(None)
