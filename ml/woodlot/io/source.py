"""An incoming file: unpacked, recognised by its content, and decoded if it is text."""

import gzip
import io
import mmap
import re
import tempfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

from ftfy import guess_bytes

from woodlot.errors import InputError, WarningMessage
from woodlot.io.options import Dialect, Format, Limits, ReadOptions
from woodlot.io.spill import Spill

GZIP = b"\x1f\x8b"
_CHUNK = 2**20
_SIGNATURES: dict[bytes, Format] = {
    b"PAR1": "parquet",
    b"ARROW1\0\0": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"PK\x03\x04": "xlsx",
}
# ftfy names lenient codecs. With the strict ones, text in yet another encoding is more often refused.
_STRICT_CODECS = {"utf-8-variants": "utf-8", "sloppy-windows-1252": "cp1252"}
_LEGACY_ENCODINGS = {"cp1252": "Windows-1252", "macroman": "Mac Roman"}
_JSON_START = re.compile(rb'\s*((//|```).*\s*)?(\[\s*([\[{]|\]\s*$)|\{\s*["}])')


@dataclass
class Source:
    """A file while it is read. Readers add their guesses and warnings to it."""

    file: IO[bytes]
    options: ReadOptions
    limits: Limits
    guesses: Dialect
    stack: ExitStack
    scratch: str | None
    spill: Spill
    usual_encoding: str | None = None  # for a file that is not Unicode
    categories: set[str] = field(default_factory=set)  # the columns that the file itself calls categorical
    untyped: set[str] = field(default_factory=set)  # the columns of text to which it gives no type
    warnings: dict[tuple[str, str | None], WarningMessage] = field(default_factory=dict)
    mappings: list[mmap.mmap] = field(default_factory=list)
    frame: Any = None  # an Arrow table in memory, which stands in for a file of that format

    def warn(self, code: str, message: str, column: str | None = None) -> None:
        """Only the first warning of a kind is kept for each column."""
        self.warnings.setdefault((code, column), WarningMessage(code, message, column))

    def note_markers(self, markers: Iterable[str]) -> None:
        """Show among the guesses that these were read as missing."""
        self.guesses.missing = sorted({*self.guesses.missing, *markers})

    def to_utf8(self) -> None:
        """Make `file` UTF-8 with lines that end in a newline, unless it is so already."""
        encoding = self.guesses.encoding = self.options.encoding or self._guess_encoding()
        if encoding != "utf-8" or re.search(b"\r[^\n]", _head(self.file, 2**16)):
            self.file.seek(0)
            with io.TextIOWrapper(self.file, encoding) as text:
                self.replace(chunk.encode() for chunk in iter(partial(text.read, _CHUNK), ""))

    def rewind(self) -> IO[bytes]:
        """The file at its start, but past a byte order mark."""
        self.file.seek(len(BOM_UTF8) if _head(self.file, 3) == BOM_UTF8 else 0)
        return self.file

    def view(self) -> memoryview:
        """All of the file, without reading a large one into memory."""
        if isinstance(self.file, io.BytesIO):
            return memoryview(self.file.getvalue())
        if not self.file.seek(0, io.SEEK_END):
            return memoryview(b"")
        self.file.flush()
        self.mappings.append(mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ))
        return memoryview(self.mappings[-1])

    def release(self) -> None:
        """Give back the pages of files that have been read. They return when they are read again."""
        self.spill.release()
        for mapping in self.mappings:
            mapping.madvise(mmap.MADV_DONTNEED)

    def new_file(self) -> IO[bytes]:
        return self.stack.enter_context(tempfile.SpooledTemporaryFile(16 * _CHUNK, dir=self.scratch))

    def replace(self, chunks: Iterator[bytes]) -> None:
        self.file = self.new_file()
        for chunk in chunks:
            self.limits.check(n_bytes=self.file.tell() + len(chunk))
            self.file.write(chunk)

    def _guess_encoding(self) -> str:
        self.file.seek(0)
        # Only the first bytes outside ASCII tell encodings apart, and they may come late.
        telling = (chunk for chunk in iter(partial(self.file.read, _CHUNK), b"") if not chunk.isascii())
        sample = next(telling, b"")
        if b"\0" not in sample:  # finish the last character
            sample += re.split(rb"[^\x80-\xbf]", self.file.read(3))[0]
        _, codec = guess_bytes(sample)
        encoding = _STRICT_CODECS.get(codec, codec)
        if name := _LEGACY_ENCODINGS.get(encoding):
            if self.usual_encoding:
                return self.usual_encoding
            message = f"The file was read as {name}. If letters look wrong, set the option `encoding`."
            self.warn("encoding_guessed", message)
        return encoding


def not_a_table() -> InputError:
    return InputError(
        "unreadable_file",
        "The file is not CSV, JSON, Parquet, Arrow or xlsx. Save it as one of them or, if it is text "
        "in an encoding other than UTF-8 and Windows-1252, set the option `encoding`.",
    )


@contextmanager
def open_source(
    file: IO[bytes],
    options: ReadOptions,
    limits: Limits,
    format: Format | None = None,
    scratch: str | None = None,
    usual_encoding: str | None = None,
) -> Iterator[Source]:
    """With a `scratch` folder, what is too large for memory is kept there."""
    limits.check(n_bytes=file.seek(0, io.SEEK_END))
    with ExitStack() as stack:
        spill = Spill(
            stack.enter_context(tempfile.TemporaryFile(buffering=0, dir=scratch)) if scratch else None,
            limits.held_bytes,
        )
        source = Source(
            file,
            options,
            limits,
            Dialect(format=format or "csv", missing=options.missing),
            stack,
            scratch,
            spill,
            usual_encoding,
        )
        try:
            _prepare(source, format)
            yield source
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError("unreadable_file", f"The file is damaged or cut short: {error}.") from None
        except UnicodeError as error:
            if not options.encoding and source.guesses.encoding != "utf-8":
                raise not_a_table() from None
            message = f"The file is not all {source.guesses.encoding} text ({error})."
            raise InputError(
                "bad_encoding", f"{message} Save it as UTF-8, or set the option `encoding`."
            ) from None


def _prepare(source: Source, format: Format | None) -> None:
    if _head(source.file, 2) == GZIP:
        source.guesses.compression = "gzip"
        with gzip.GzipFile(fileobj=source.file, mode="rb") as packed:
            source.replace(iter(partial(packed.read, _CHUNK), b""))
    head = _head(source.file, 8)
    binary = next((name for signature, name in _SIGNATURES.items() if head.startswith(signature)), None)
    source.guesses.format = format or binary or "csv"
    if source.guesses.format == "csv":
        source.to_utf8()
        if format is None and _JSON_START.match(source.rewind().read(1_000)):
            source.guesses.format = "json"


def _head(file: IO[bytes], size: int) -> bytes:
    file.seek(0)
    head = file.read(size)
    file.seek(0)
    return head
