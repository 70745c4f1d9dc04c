"""Saving a download."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copyfileobj, copymode
from tempfile import TemporaryFile
from typing import BinaryIO


@contextmanager
def replacing(destination: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the destination's place once it is whole. After a failure, nothing has changed."""
    path = Path(destination).expanduser()
    if path.exists() and not path.is_file():  # A device or a pipe must stay what it is.
        with path.open("wb") as stream, TemporaryFile() as whole:
            yield whole
            whole.seek(0)
            copyfileobj(whole, stream)
        return
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        draft.touch()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(destination)) from None
    try:
        if path.exists():
            copymode(path, draft)
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
