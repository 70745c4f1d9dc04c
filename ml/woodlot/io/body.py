"""A request's bytes, which are read in the same way from memory and from a file."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import IO


@dataclass(frozen=True)
class FileBytes:
    """Slices as `bytes` does. Unlike a mapped file, it leaves none of what was read in memory."""

    path: Path
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, span: slice) -> bytes:
        start, stop, _ = span.indices(self.size)
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(max(0, stop - start))


Body = bytes | FileBytes


def open_body(body: Body) -> IO[bytes]:
    return io.BytesIO(body) if isinstance(body, bytes) else body.path.open("rb")
