"""Uploads that come as a form."""

from functools import partial
from pathlib import Path
from typing import BinaryIO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from woodlot_server.core.errors import ApiError
from woodlot_server.datasets.schemas import MAX_NAME_LENGTH

CHUNK_BYTES = 2**20
HOW_TO_UPLOAD = "Send only the field `file`, as `curl -F file=@table.csv` does. Options go in the query."


def extract_file(content_type: str, path: Path, destination: Path) -> str:
    """Write the one field of the form at `path` to `destination`, and give that file's name."""
    if not (boundary := parse_options_header(content_type)[1].get(b"boundary")):
        raise _invalid("The Content-Type names no boundary.")
    with path.open("rb") as form, destination.open("wb") as file:
        field = _Field(file)
        try:
            parser = MultipartParser(
                boundary,
                {
                    "on_header_field": lambda data, start, end: field.header.extend(data[start:end]),
                    "on_header_value": lambda data, start, end: field.value.extend(data[start:end]),
                    "on_header_end": field.end_header,
                    "on_headers_finished": field.begin,
                    "on_part_data": field.write,
                    "on_part_end": field.end,
                },
            )
            for chunk in iter(partial(form.read, CHUNK_BYTES), b""):
                parser.write(chunk)
        except FormParserError:
            raise _invalid("The body is no valid form.") from None
    if field.file_name is None or not field.has_ended:
        raise _invalid("The form holds no whole file.")
    return "".join(filter(str.isprintable, field.file_name))[:MAX_NAME_LENGTH]


class _Field:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.header, self.value = bytearray(), bytearray()
        self.file_name: str | None = None
        self.has_ended = False

    def end_header(self) -> None:
        if self.header.lower() == b"content-disposition":
            options = parse_options_header(bytes(self.value))[1]
            if options.get(b"name") == b"file" and b"filename" in options:
                self.file_name = _decode(options[b"filename"])
        self.header.clear()
        self.value.clear()

    def begin(self) -> None:
        if self.file_name is None or self.has_ended:
            raise _invalid("The form has another field.")

    def write(self, data: bytes, start: int, end: int) -> None:
        self._file.write(data[start:end])

    def end(self) -> None:
        self.has_ended = True


def _decode(name: bytes) -> str:
    try:
        return name.decode()
    except UnicodeDecodeError:
        return name.decode("latin-1")


def _invalid(cause: str) -> ApiError:
    return ApiError(422, "invalid_multipart", f"{cause} {HOW_TO_UPLOAD}")
