"""A typed table, stored as Parquet and read a few columns at a time."""

import codecs
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from polars.io.plugins import register_io_source
from pydantic import BaseModel

from woodlot.errors import InputError, did_you_mean
from woodlot.io.cells import ColumnType, normalise_text
from woodlot.io.dates import DAY, DateOrder
from woodlot.io.numbers import DecimalMark
from woodlot.io.options import COLUMNAR, Dialect, ReadOptions
from woodlot.io.zones import WITH_OFFSET, instants, is_datetime, iso_text, zone_of

Rows = NDArray[np.integer[Any]]

METADATA_KEY = "woodlot"
_GROUP_CELLS = 2**24  # A table of no more stays in memory once read.
_READ_CELLS = 2**22  # A larger one is read this much at a time.
SHOWN_CELLS = 2**19
_FEW_ROWS = 2**15  # Hashing this much text takes less time than opening the file for its dictionary.
# Up to this size, reading all columns costs no more than reading one.
_TINY_CELLS = 2**17
_ROW_GROUP_ROWS = 2**18  # at most; fewer in a wide table, where a group has `_GROUP_CELLS`
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # since 1970
_PLAIN_TYPES = {pl.Boolean, pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64}
_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


class ColumnInfo(BaseModel, frozen=True):
    name: str
    type: ColumnType
    n_missing: int
    date_order: DateOrder | None = None


class Reading(BaseModel, frozen=True):
    """How a file became a table that does not hold all of it: typing loses spellings, and may drop rows."""

    options: ReadOptions
    guesses: Dialect
    has_every_row: bool = True
    verbatim: tuple[str, ...] = ()  # the columns that are just as the file has them
    untyped: tuple[str, ...] = ()  # the columns of an Arrow file to which it gives no type
    first_years: dict[str, int] = {}  # where years of two digits were not counted from the usual one
    by_schema: str | None = None  # if a model gave the types, a digest of its rules for reading


class Original(NamedTuple):
    """The file that a table was read from."""

    open: Callable[[], IO[bytes]]
    scratch: str | None = None  # a folder for what does not fit in memory when it is read again


class TableMetadata(BaseModel, frozen=True):
    """Stored in the Parquet footer, so that opening a table reads no data."""

    version: Literal[1, 2] = 2
    n_rows: int
    columns: tuple[ColumnInfo, ...]
    missing: tuple[str, ...] = ()
    decimal: DecimalMark | None = None
    reading: Reading | None = None

    @property
    def encoding(self) -> str | None:
        """The file's, unless it is one of Unicode, which are recognised without help."""
        name = self.reading and self.reading.guesses.encoding
        return name if name and not codecs.lookup(name).name.startswith("utf") else None


class Coded(NamedTuple):
    distinct: pl.Series  # in no order, without null
    codes: NDArray[np.int32]  # for each row its index in `distinct`, or len(distinct) if it is missing


class Table:
    """Missing values are null (never NaN or blank text), text is not padded, and times keep their zones."""

    def __init__(self, header: TableMetadata, path: Path | None, loaded: dict[str, pl.Series]) -> None:
        self.header = header
        self.original: Original | None = None  # set by whoever has kept it
        self.n_rows = header.n_rows
        self.columns = {column.name: column for column in header.columns}
        self.types: dict[str, ColumnType] = {column.name: column.type for column in header.columns}
        self._n_cells = header.n_rows * len(header.columns)
        self._is_kept = self._n_cells <= _GROUP_CELLS
        self._path = path
        self._loaded = loaded
        self._coded: dict[str, Coded] = {}

    @classmethod
    def open(cls, path: Path) -> Self:
        """Open a saved table. Any other Parquet file is read whole."""
        stored = pl.read_parquet_metadata(path).get(METADATA_KEY)
        if stored is None:
            return cls.from_frame(pl.read_parquet(path, glob=False))
        return cls(TableMetadata.model_validate_json(stored), path, {})

    @classmethod
    def from_frame(cls, frame: pl.DataFrame) -> Self:
        return cls.from_columns([normalise(series) for series in frame], {}, (), None)

    @classmethod
    def from_columns(
        cls,
        columns: Sequence[pl.Series],
        date_orders: Mapping[str, DateOrder],
        missing: Sequence[str],
        decimal: DecimalMark | None,
        reading: Reading | None = None,
        categories: Collection[str] = (),
    ) -> Self:
        """A table of normalised columns that remembers how its file wrote its values.

        Numbers among the `categories` are categorical, but stay numbers.
        """
        described = tuple(
            ColumnInfo(
                name=series.name,
                type="categorical" if series.name in categories else column_type(series.dtype),
                n_missing=series.null_count(),
                date_order=date_orders.get(series.name),
            )
            for series in columns
        )
        header = TableMetadata(
            n_rows=len(columns[0]) if columns else 0,
            columns=described,
            missing=tuple(missing),
            decimal=decimal,
            reading=reading,
        )
        return cls(header, None, {series.name: series for series in columns})

    def save(self, path: Path, release: Callable[[], None] = lambda: None) -> None:
        """Write row groups that can be read alone. `release` is called whenever a part has been read."""
        columns = []
        for series in self.series(list(self.types)):
            columns.append(series.shrink_dtype() if series.dtype.is_integer() else series)
            release()
        frame = pl.DataFrame(columns)
        n_rows = min(_ROW_GROUP_ROWS, _GROUP_CELLS // max(1, frame.width))

        def groups(*_: object) -> Iterator[pl.DataFrame]:
            for group in frame.iter_slices(n_rows):
                yield group
                release()

        source = register_io_source(groups, schema=frame.schema) if frame.height > n_rows else frame.lazy()
        metadata = {METADATA_KEY: self.header.model_dump_json()}
        source.sink_parquet(
            path, compression="lz4", statistics=False, row_group_size=n_rows, metadata=metadata
        )

    def assume_read_as(self, guesses: Dialect) -> None:
        """Format 1 does not record how its file was read, but its owner may know."""
        if guesses.format not in COLUMNAR:
            reading = Reading(options=ReadOptions(missing=list(self.header.missing)), guesses=guesses)
            self.header = self.header.model_copy(update={"reading": reading})

    def first_year(self, name: str) -> int | None:
        return self.header.reading.first_years.get(name) if self.header.reading else None

    def require(self, name: str, role: str) -> None:
        if name not in self.types:
            message = f"The dataset has no column {name!r} (given as {role}).{did_you_mean(name, self.types)}"
            raise InputError("unknown_column", message)

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        return pl.DataFrame(list(self.series(names)))

    def preload(self, names: Sequence[str]) -> None:
        """Read at once the columns that would otherwise be asked for one after another."""
        if self._is_kept:
            self._load([name for name in names if not self._has_dictionary(name)], range(self.n_rows))

    def column(self, name: str) -> pl.Series:
        return next(self.series([name]))

    def series(self, names: Sequence[str], rows: Rows | None = None) -> Iterator[pl.Series]:
        """The named columns in turn, cut down to `rows`, with a bounded number of cells in memory."""
        span, places = self._locate(rows)
        indices = None if places is None else pl.Series(places.astype(np.uint32))
        step = max(1, (_GROUP_CELLS if self._is_kept else _READ_CELLS) // max(1, len(span)))
        for start in range(0, len(names), step):
            group = names[start : start + step]
            loaded = self._load(group, span)
            for name in group:
                yield loaded[name] if indices is None else loaded[name][indices]

    def coded(self, name: str, rows: Rows | None = None) -> Coded:
        """A column as indices into its distinct values. Parquet stores text so, which saves hashing it."""
        coded, (span, places) = self._coded.get(name), self._locate(rows)
        if coded is None:
            if self._has_dictionary(name):
                chunks = self._read_arrow([name], span, read_dictionary=[name])[name]
                stored = chunks.combine_chunks().dictionary_encode()
            else:
                stored = self._load([name], span)[name].to_arrow().dictionary_encode()
            codes = pl.Series(stored.indices).to_numpy()
            if stored.null_count:
                codes = np.nan_to_num(codes, nan=len(stored.dictionary)).astype(np.int32)
            coded = Coded(pl.Series(stored.dictionary), codes)
            if self._is_kept or not self._path:
                self._coded[name] = coded
        return coded if places is None else Coded(coded.distinct, coded.codes[places])

    def parquet(self, **options: Any) -> pq.ParquetFile:
        """The file of a saved table."""
        return pq.ParquetFile(self._path, **options)

    def row_pieces(self, offset: int, limit: int) -> Iterator[list[dict[str, Any]]]:
        """Rows as JSON values, some at a time, since Python's objects take many times the columns' memory.

        Dates are ISO 8601 text; infinities, which JSON lacks, "inf" and "-inf".
        """
        source = self._scan() if self._path else self.read(list(self.types)).lazy()
        page = source.slice(min(offset, self.n_rows), min(limit, self.n_rows)).collect()
        for piece in page.iter_slices(max(1, SHOWN_CELLS // page.width)):
            columns = [json_values(series) for series in piece]
            yield [dict(zip(self.types, row, strict=True)) for row in zip(*columns, strict=True)]

    def _has_dictionary(self, name: str) -> bool:
        """Whether the column is best read by the dictionary in its file."""
        is_short = self.n_rows <= _FEW_ROWS and self._is_kept
        return self._path is not None and self.types[name] == "categorical" and not is_short

    def _locate(self, rows: Rows | None) -> tuple[range, Rows | None]:
        """The span to read for these rows, and their places in it: None if they are all of it, in order."""
        span = range(self.n_rows)
        if rows is None:
            return span, None
        if self._path and not self._is_kept:
            span = range(rows.min(), rows.max() + 1) if len(rows) else range(1)
        is_whole = len(rows) == len(span) and (rows[1:] > rows[:-1]).all()
        return span, None if is_whole else rows - span.start

    def _scan(self) -> pl.LazyFrame:
        assert self._path is not None
        return pl.scan_parquet(self._path, glob=False)

    def _load(self, names: Sequence[str], span: range) -> dict[str, pl.Series]:
        absent = set(names) - self._loaded.keys()
        if not absent:
            return self._loaded
        is_tiny = self._n_cells <= _TINY_CELLS
        wanted = [name for name in self.types if name in absent or is_tiny]
        loaded = self._loaded | self._read(wanted, span).to_dict()
        if self._is_kept:
            self._loaded = loaded
        return loaded

    def _read(self, names: Sequence[str], span: range) -> pl.DataFrame:
        # By position, because Polars takes a name such as "*" or "^a$" for a pattern.
        positions = {name: index for index, name in enumerate(self.types)}
        columns = pl.nth([positions[name] for name in names])
        return self._scan().slice(span.start, len(span)).select(columns).collect()

    def _read_arrow(self, names: Sequence[str], span: range, **options: Any) -> pa.Table:
        with self.parquet(**options) as file:
            starts = row_group_starts(file)
            first, last = np.searchsorted(starts, [span.start, span.stop - 1], "right") - 1
            groups = file.read_row_groups(range(first, last + 1), list(names))
        return groups.slice(span.start - starts[first], len(span))


def row_group_starts(file: pq.ParquetFile) -> list[int]:
    sizes = (file.metadata.row_group(index).num_rows for index in range(file.num_row_groups - 1))
    return list(accumulate(sizes, initial=0))


def column_type(dtype: pl.DataType) -> ColumnType:
    if dtype.is_numeric():
        return "numeric"
    if is_datetime(dtype):
        return "datetime"
    return "boolean" if dtype == pl.Boolean else "categorical"


def normalise(series: pl.Series) -> pl.Series:
    """A column of any Arrow type as one of the few types that a table holds."""
    dtype = series.dtype
    if type(dtype) in _PLAIN_TYPES:
        return series
    if dtype in (pl.Float32, pl.Float64):
        return series.fill_nan(None) if series.is_nan().any() else series
    if dtype in (pl.Int128, pl.UInt128, pl.Float16, pl.Null) or dtype.is_decimal():
        return normalise(series.cast(pl.Float64))
    if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Time):
        return normalise_text(series if dtype == pl.String else series.cast(pl.String))
    if isinstance(dtype, pl.Duration):
        # Polars would multiply by the reciprocal, and make 60.00000000000001 of a minute in nanoseconds.
        seconds = series.to_physical().to_numpy() / _PER_SECOND[dtype.time_unit]
        return pl.Series(series.name, seconds, nan_to_null=True)
    if dtype in (pl.Date, pl.Datetime):
        per_day = DAY * _PER_SECOND[dtype.time_unit] if isinstance(dtype, pl.Datetime) else 1
        if not (series.to_physical() // per_day).is_between(_FIRST_DAY, _LAST_DAY).all():
            raise InputError("bad_value", f"Column {series.name!r} holds a date outside the years 1 to 9999.")
        return series if dtype == pl.Date else series.dt.epoch("us").cast(pl.Datetime("us", zone_of(series)))
    if dtype == WITH_OFFSET:
        normalise(instants(series))  # for its check
        return series
    raise unsupported_column(series.name, dtype)


def unsupported_column(name: str, dtype: object) -> InputError:
    return InputError(
        "unsupported_column",
        f"Column {name!r} is of type {str(dtype)[:60]}. A cell must be one number, text, boolean or date: "
        "flatten the column or leave it out.",
    )


def python_values(series: pl.Series) -> list[Any]:
    """The values, with a float32 as the decimal it was written from: 0.1, not 0.10000000149."""
    return (series.cast(pl.String).cast(pl.Float64) if series.dtype == pl.Float32 else series).to_list()


def json_values(series: pl.Series) -> list[Any]:
    if is_datetime(series.dtype):
        return iso_text(series).to_list()
    return [str(value) if value in (np.inf, -np.inf) else value for value in python_values(series)]
