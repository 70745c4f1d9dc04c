"""Checksums of stored objects. They are to show accidents, not forgery, so the hash is a fast one."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Condition
from typing import Literal

from cachetools import TTLCache, cached
from xxhash import xxh3_128

CHUNK_BYTES = 2**20
# Hashing this much takes about a millisecond, so it is done every time.
SMALL_BYTES = 2**22
# A disk can go bad without any change to a file's times.
TRUSTED_SECONDS = 3600

Fault = Literal["damaged", "missing"]


class LostError(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def require(found: str, expected: str | None) -> None:
    if expected not in (found, None):
        raise LostError("damaged")


@contextmanager
def detecting_loss() -> Iterator[None]:
    """Around the reading of an object."""
    try:
        yield
    except FileNotFoundError:
        raise LostError("missing") from None
    except OSError as error:
        if error.errno == errno.EIO:
            raise LostError("damaged") from None
        raise


def of_chunks(chunks: Iterable[bytes]) -> str:
    digest = xxh3_128()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def of_file(path: Path) -> str:
    return of_chunks(read_chunks(path))


def of_unchanged_file(path: Path) -> str:
    """Like `of_file`, but a large file is read again only once it has changed, or after a while."""
    stat = path.stat()
    if stat.st_size <= SMALL_BYTES:
        return of_file(path)
    return _remembered(path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


@cached(TTLCache(4096, TRUSTED_SECONDS), condition=Condition())  # Callers who come together share one read.
def _remembered(path: Path, *_state: int) -> str:
    return of_file(path)
