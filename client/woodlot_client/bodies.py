"""From frames, rows and files to the bytes of a request. No frame library is imported for its own sake."""

import io
import json
import math
import os
import sys
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, Protocol, SupportsBytes

from woodlot_client.errors import InvalidInputError

JSON = "application/json"
CSV = "text/csv"
ARROW = "application/vnd.apache.arrow.stream"
OTHER = "application/octet-stream"
# The predict route goes by the media type, and a file's name can mislead.
BY_FIRST_BYTES = {
    b"PAR1": "application/vnd.apache.parquet",
    b"ARROW1": "application/vnd.apache.arrow.file",
    b"\xff\xff\xff\xff": ARROW,
    b"PK\x03\x04": OTHER,
    b"\x1f\x8b": OTHER,
}
# httpx copies what is left of a piece each time the socket takes a part of it.
PIECE_BYTES = 2**18
# Up to here JSON is faster: Arrow has a cost for each column, at both ends.
FEW_CELLS = 500
PLAIN = (float, str, int, type(None))
# The metadata of an Arrow field of text whose type the server is to infer.
UNTYPED = {b"woodlot": b"untyped"}


class Frame(Protocol):
    """A pandas or Polars frame, or an Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


File = str | os.PathLike[str] | bytes
Table = Frame | File | Sequence[Mapping[str, Any]]


class Body(NamedTuple):
    """It can be sent again, for a retry."""

    media_type: str
    content: bytes | memoryview | Path

    @property
    def size(self) -> int:
        return self.content.stat().st_size if isinstance(self.content, Path) else len(self.content)

    def pieces(self) -> Generator[bytes]:
        if isinstance(self.content, Path):
            with self.content.open("rb") as file:
                yield from iter(lambda: file.read(PIECE_BYTES), b"")
        else:
            for start in range(0, len(self.content), PIECE_BYTES):
                yield bytes(self.content[start : start + PIECE_BYTES])


def json_body(value: object) -> Body:
    return Body(JSON, json.dumps(value, default=_plain, separators=(",", ":")).encode())


def file_body(file: File) -> Body:
    if not isinstance(file, bytes):
        path = Path(file).expanduser()
        if path.is_file():
            with path.open("rb") as opened:
                return Body(_media_type(opened.read(256)), path)
        file = path.read_bytes()  # A pipe can be read only once.
    return Body(_media_type(file[:256]), file)


def model_body(model: File | SupportsBytes) -> Body:
    file = model if isinstance(model, str | os.PathLike | bytes) else model.__bytes__()
    return file_body(file)._replace(media_type=OTHER)


def _media_type(start: bytes) -> str:
    for magic, media_type in BY_FIRST_BYTES.items():
        if start.startswith(magic):
            return media_type
    is_json = start.translate(None, b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith((b'{"', b"[{"))
    return OTHER if is_json else CSV


def with_named_index(table: Any) -> Any:
    """As its Parquet file would have it. For rows that are given to a model, which picks its own columns."""
    if not is_frame_of("pandas", table):
        return table
    levels = [name for name in table.index.names if name is not None and name not in table.columns]
    return table.reset_index(levels) if levels else table


def rows_body(table: Table) -> Body:
    """Rows to predict. The model knows their types, so a few plain ones lose nothing as JSON."""
    frame: Any = table
    is_polars = is_frame_of("polars", table)
    if (is_polars or is_frame_of("pandas", table)) and math.prod(frame.shape) <= FEW_CELLS:
        rows = frame.rows() if is_polars else frame.to_numpy(object).tolist()
        names = _column_names(frame)
        # Only the reader of files renames a column that is blank or like ^a$, as it did in training.
        are_kept = all(name and name[0] != "^" for name in names)
        if are_kept and all(isinstance(cell, PLAIN) for row in rows for cell in row):
            return json_body({"columns": names, "rows": [list(map(_cell, row)) for row in rows]})
    return table_body(table, "rows")


def table_body(table: Table, rows_key: str | None = None) -> Body:
    """A file as it is, a frame as Arrow, and else JSON records: alone, or under `rows_key`."""
    if isinstance(table, str | os.PathLike | bytes):
        return file_body(table)
    rows: Any = table
    if is_frame_of("polars", table):
        buffer = io.BytesIO()
        rows.write_ipc_stream(buffer)
        return Body(ARROW, buffer.getbuffer())
    if is_frame_of("pandas", table):
        names = _column_names(rows)
        with suppress(ImportError):
            return _arrow_body(_pandas_as_arrow(rows, names))
        rows = rows.set_axis(names, axis="columns").to_dict("records")
    elif hasattr(table, "__arrow_c_stream__") and not hasattr(table, "dtype"):  # A series has both.
        import pyarrow

        return _arrow_body(pyarrow.table(table))
    if not isinstance(rows, Sequence) or not all(isinstance(row, Mapping) for row in rows):
        kinds = "a pandas or Polars DataFrame, an Arrow table, a list of dicts, a path or a file's bytes"
        hint = " Call its collect() first." if hasattr(table, "collect") else ""
        raise TypeError(f"A table is {kinds}. This {type(table).__name__} is none of those.{hint}")
    records = [{name: _cell(value) for name, value in row.items()} for row in rows]
    return json_body({rows_key: records} if rows_key else records)


def _column_names(frame: Any) -> list[str]:
    names = list(map(str, frame.columns))
    if len(set(names)) < len(names):
        ((name, _),) = Counter(names).most_common(1)
        raise InvalidInputError("repeated_column", f"The frame has the column {name!r} more than once.")
    return names


def is_frame_of(library: str, table: object) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(table, module.DataFrame)


def _pandas_as_arrow(frame: Any, names: list[str]) -> Any:
    """`Table.from_pandas` also describes every column for pandas, which takes longer than a small request."""
    import pyarrow

    columns = [_arrow_column(name, cells) for name, (_, cells) in zip(names, frame.items(), strict=True)]
    return pyarrow.table([array for _, array in columns], schema=pyarrow.schema(own for own, _ in columns))


def _arrow_column(name: str, cells: Any) -> tuple[Any, Any]:
    """Its field and array. The library has the same rules, so that a frame trains the same model there."""
    import pyarrow

    if cells.dtype.name.startswith("Sparse"):
        cells = cells.sparse.to_dense()
    with suppress(pyarrow.ArrowException, OverflowError, TypeError):  # It mixes types, as 1 and "a" do.
        array = pyarrow.array(cells, from_pandas=True)
        if not (cells.dtype == object and pyarrow.types.is_temporal(array.type) and _mixes_times(cells)):
            return pyarrow.field(name, array.type), array
    text = pyarrow.array([None if cell is None else str(cell) for cell in map(_cell, cells)], "string")
    return pyarrow.field(name, text.type, metadata=None if cells.dtype == "category" else UNTYPED), text


def _mixes_times(cells: Any) -> bool:
    """Arrow would give every cell the zone of the first, or after a plain date no time of day."""
    return len({str(getattr(cell, "tzinfo", "date")) for cell in cells.dropna()}) > 1


def _arrow_body(table: Any) -> Body:
    import pyarrow

    sink = pyarrow.BufferOutputStream()
    with pyarrow.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return Body(ARROW, memoryview(sink.getvalue()))


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if not isinstance(value, float):
        return _cell(_plain(value))
    if math.isfinite(value):
        return value
    return None if math.isnan(value) else str(value)  # JSON has no infinity, but the server reads "inf".


def _plain(value: Any) -> Any:
    """The JSON form of a value that `json` does not know."""
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if pandas and isinstance(value, pandas.Index):
        return value.tolist()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return float(value)
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic | numpy.ndarray):
        # In nanoseconds, times would become whole numbers.
        unit = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(value.dtype.kind)
        return (value.astype(unit) if unit else value).tolist()
    raise TypeError(f"A {type(value).__name__} cannot be sent: use numbers, text, booleans and dates.")
