"""Immutable objects: datasets and model files."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock, Timeout
from obstore import sign
from obstore.store import S3Store

from woodlot_server.core.bucket import TIMEOUTS, UPLOAD_TIMEOUTS, check_bucket, open_bucket
from woodlot_server.core.checksums import read_chunks
from woodlot_server.core.settings import Settings

# A scratch folder this young may not have been locked yet.
YOUNG_SECONDS = 10
# Up to this size, an upload is one request that must be answered as soon as any other.
SMALL_BYTES = 2**20
LINK_LIFETIME = timedelta(days=1)


class Storage:
    """Objects are files in a folder. With a bucket, the folder holds copies of what is kept there."""

    def __init__(
        self, folder: Path, bucket: S3Store | None = None, for_uploads: S3Store | None = None
    ) -> None:
        self._folder = folder
        self._bucket = bucket
        self._for_uploads = for_uploads
        self.scratch = folder / "scratch"
        self.scratch.mkdir(parents=True, exist_ok=True)

    @classmethod
    def open(cls, settings: Settings) -> "Storage":
        url = settings.storage_url
        if url is None:
            return cls(settings.data_dir / "objects")
        if url.startswith("file://"):
            return cls(Path(url2pathname(urlsplit(url).path)))
        return cls(
            settings.data_dir / "copies", open_bucket(url, TIMEOUTS), open_bucket(url, UPLOAD_TIMEOUTS)
        )

    @property
    def has_copies(self) -> bool:
        return self._bucket is not None

    def check(self) -> None:
        if self._bucket:
            check_bucket(self._bucket)

    @contextmanager
    def scratch_file(self) -> Iterator[Path]:
        """A free path on the objects' own disk, cleared at the end of the block."""
        with (
            TemporaryDirectory(dir=self.scratch) as folder,
            FileLock(Path(folder) / "lock", thread_local=False),
        ):
            yield Path(folder) / "file"

    @contextmanager
    def create(self, key: str) -> Iterator[Path]:
        """A path to write to. Once the block ends the object is durable, and a row may point to it."""
        with self._placing(key) as path:
            yield path
            if self._bucket:
                patient = self._for_uploads if path.stat().st_size > SMALL_BYTES else None
                (patient or self._bucket).put(key, path)

    def path(self, key: str, *, afresh: bool = False) -> Path:
        """Where the object can be read, unchecked. With `afresh`, not from a copy that was fetched before."""
        path = self._folder / key
        if self._bucket and (afresh or not path.exists()):
            with self._placing(key) as copy, copy.open("wb") as file:
                file.writelines(self.read(key))
        return path

    def size(self, key: str) -> int:
        """In bytes, without fetching the object. 0 if there is none."""
        with suppress(FileNotFoundError):
            return (self._folder / key).stat().st_size
        with suppress(FileNotFoundError):
            return self._bucket.head(key)["size"] if self._bucket else 0
        return 0

    def locate(self, key: str) -> tuple[Path, int, str | None]:
        """For another machine: the object's path and size, and with a bucket a link that reads only it."""
        path = (self._folder / key).absolute()
        if self._bucket:
            return path, self._bucket.head(key)["size"], sign(self._bucket, "GET", key, LINK_LIFETIME)
        return path, path.stat().st_size, None

    def read(self, key: str) -> Iterable[bytes]:
        """The object itself, never a copy."""
        return self._bucket.get(key) if self._bucket else read_chunks(self._folder / key)

    def delete(self, key: str) -> None:
        if self._bucket:
            self._bucket.delete(key)
        (self._folder / key).unlink(missing_ok=True)

    def sweep_scratch(self) -> None:
        """Remove what killed processes left behind: a live one holds its folder's lock."""
        for folder in self.scratch.iterdir():
            with suppress(FileNotFoundError, Timeout):
                if time.time() - folder.stat().st_mtime > YOUNG_SECONDS:
                    with FileLock(folder / "lock", blocking=False):
                        shutil.rmtree(folder)

    def sweep_copies(self) -> None:
        """Remove this host's copies of the objects that other hosts have deleted from the bucket."""
        if self._bucket and (copies := {path.name for path in self._folder.iterdir() if path.is_file()}):
            for key in copies - {entry["path"] for page in self._bucket.list() for entry in page}:
                (self._folder / key).unlink(missing_ok=True)

    @contextmanager
    def _placing(self, key: str) -> Iterator[Path]:
        # obstore's local store never syncs, so a power cut could leave a row with an empty file.
        with self.scratch_file() as path:
            yield path
            sync(path)
            path.replace(self._folder / key)
            sync(self._folder)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
