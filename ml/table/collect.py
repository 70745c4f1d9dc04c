"""Gathers blocks into columns. Plain numbers are converted on the way, which saves time and memory."""

from collections.abc import Collection

import polars as pl

from ml.table.cells import Locate, any_match, first_unread
from ml.table.grid import LINE, Dtype, Grid
from ml.table.infer import holds_codes
from ml.table.table import normalise

_DECIMAL_POINT = r"\.([0-9]{1,2}|[0-9]{4,})$|^-?0\."


def collect_columns(
    grid: Grid, names: list[str], may_be_numeric: Collection[str]
) -> tuple[list[pl.Series], Locate]:
    """Each column as numbers if it holds nothing else, written the way programs do, and otherwise as text."""
    may_be_plain = grid.source.options.decimal != ","
    plain = {index for index, name in enumerate(names) if may_be_plain and name in may_be_numeric}
    dtypes: list[Dtype] = [pl.String] * len(names)
    parts: list[list[pl.Series]] = [[] for _ in names]
    lines = pl.Series(dtype=pl.Int64)
    # A column that stops being plain needs its spelling back, and is read again.
    reread = set()
    for block in grid.blocks(dtypes):
        grid.source.limits.check(n_rows=len(lines) + block.height)
        for index, series in enumerate(block.get_columns()[: len(names)]):
            if index in plain and series.dtype == pl.String:
                series = _plain_numbers(series, has_fractions=dtypes[index] == pl.Float64)
                dtypes[index] = series.dtype
                if series.dtype == pl.String:
                    plain.remove(index)
                    reread.update([index] if parts[index] else [])
            parts[index].append(series)
        lines.append(block[LINE])
    for index in reread:
        parts[index].clear()
    for block in grid.blocks([pl.String] * len(names)) if reread else ():
        for index in reread:
            parts[index].append(block.to_series(index))
    columns = [_join(series).alias(name) for series, name in zip(parts, names, strict=True)]
    return columns, lambda row: f"Line {lines[row]}"


def _plain_numbers(text: pl.Series, has_fractions: bool) -> pl.Series:
    """The numbers, or else the text as it came."""
    skips_whole = has_fractions or any_match(text.head(8), r"\.[0-9]")
    for dtype in (pl.Float64,) if skips_whole else (pl.Int64, pl.Float64):
        numbers = text.cast(dtype, strict=False)
        if first_unread(text, numbers) is None:
            # Until some value shows that its point is a decimal one, 1.234 may be a thousand and more.
            is_doubtful = dtype == pl.Float64 and not has_fractions and not any_match(text, _DECIMAL_POINT)
            return text if is_doubtful or holds_codes(text, numbers) else numbers
    return text


def _join(parts: list[pl.Series]) -> pl.Series:
    dtype = parts[-1].dtype if parts else pl.String()
    series = pl.Series(dtype=dtype)
    while parts:
        series.append(parts.pop(0).cast(dtype))
    if dtype == pl.String:
        return series
    return series.cast(pl.Float64) if series.null_count() == len(series) else normalise(series)
