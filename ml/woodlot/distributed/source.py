"""Where a worker finds a stored file: at a path that it shares with the server, or behind a signed link."""

import io
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from typing import IO, Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import polars as pl
import pyarrow.parquet as pq

from woodlot.errors import ClusterError
from woodlot.io.table import METADATA_KEY, Original, Table, TableMetadata

COPY_BYTES = 2**24
READ_SECONDS = 60
PAUSES = (0, 0.2, 1)  # before each try


@dataclass(frozen=True)
class Source:
    path: Path
    n_bytes: int
    link: str | None = field(default=None, repr=False)  # whoever has it can read the file
    # Of a dataset: the file that it was read from, and its header with what only the server knows.
    original: "Source | None" = None
    header: TableMetadata | None = field(default=None, repr=False)

    def open_table(self) -> Table:
        table = LinkedTable(self) if self.link else Table.open(self._shared_path())
        table.header = self.header or table.header
        table.original = Original(self.original.open, tempfile.gettempdir()) if self.original else None
        return table

    def open(self) -> IO[bytes]:
        if not self.link:
            return self._shared_path().open("rb")
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        shutil.copyfileobj(LinkedFile(self), copy, COPY_BYTES)
        return copy

    def read_bytes(self) -> bytes:
        return LinkedFile(self).read() if self.link else self._shared_path().read_bytes()

    def _shared_path(self) -> Path:
        with suppress(OSError), self.path.open("rb"):
            return self.path
        message = (
            "A Dask worker cannot read the server's storage folder. "
            "Mount it at the same path on every worker, or keep the objects in S3."
        )
        raise ClusterError("cluster_storage", message)


class LinkedFile(io.RawIOBase):
    """Each read is a request for a range of bytes."""

    def __init__(self, source: Source) -> None:
        self._link, self._n_bytes, self._position = source.link or "", source.n_bytes, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._n_bytes)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start = self._position
        self._position = stop = self._n_bytes if size < 0 else min(start + size, self._n_bytes)
        if start >= stop:
            return b""
        request, cause = Request(self._link, headers={"Range": f"bytes={start}-{stop - 1}"}), "wrong length"
        for pause in PAUSES:
            time.sleep(pause)
            try:
                with urlopen(request, timeout=READ_SECONDS) as reply:
                    if len(data := bytes(reply.read())) == stop - start:
                        return data
            except (OSError, HTTPException) as error:  # Its text might quote the link.
                cause = str(getattr(error, "code", type(error).__name__))
                if isinstance(error, HTTPError):
                    error.close()
        raise ClusterError("cluster_storage", f"A Dask worker cannot read from the object store ({cause}).")


class LinkedTable(Table):
    """Fetches only the columns and the row groups that it is asked for."""

    def __init__(self, source: Source) -> None:
        self._source, self._footer = source, pq.read_metadata(LinkedFile(source))
        super().__init__(
            TableMetadata.model_validate_json(self._footer.metadata[METADATA_KEY.encode()]), source.path, {}
        )

    def parquet(self, **options: Any) -> pq.ParquetFile:
        return pq.ParquetFile(LinkedFile(self._source), metadata=self._footer, **options)

    def _read(self, names: Sequence[str], span: range) -> pl.DataFrame:
        return pl.DataFrame(self._read_arrow(names, span))
