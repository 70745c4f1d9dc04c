"""The long lists of a JSON request, as pieces for the encoder."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import orjson

from woodlot.features.encode import Encoded, Encoder
from woodlot.features.pieces import Pieces
from woodlot.io.json_outline import DECODED_BYTES_PER_BYTE, LongList, Part
from woodlot.io.json_rows import find_template

# JSON of up to this size is decoded at once. orjson holds the GIL for a few milliseconds over it.
PIECE_BYTES = 2**19
_MAX_PIECE_BYTES = 2**21
_TRIAL_BYTES = 2**16
_SECONDS_PER_BYTE, _SECONDS_PER_TEMPLATE_BYTE = 25e-9, 7e-9


def row_pieces(
    rows: LongList, encoder: Encoder, columns: Sequence[str] | None, encode: Callable[[list[Any]], Encoded]
) -> Pieces:
    """`columns` is None for records. `encode` is given the decoded rows that the fast reader declines."""
    names = orjson.dumps(columns)

    def by_template(part: Part) -> Encoded | None:
        body = b'{"columns":%b,"rows":[%b]}' % (names, part.text)
        encoded = (template := find_template(body)) and encoder.json(body, template, part.n_items)
        return encoded if encoded and len(encoded.rows) == part.n_items else None

    def read() -> Iterator[Encoded]:
        return (by_template(part) or encode(part.items()) for part in rows.parts(size))

    size = min(max(PIECE_BYTES, rows.n_bytes // 32), _MAX_PIECE_BYTES)
    largest = rows.largest_part(size)
    is_alike = largest <= 2 * size and by_template(next(rows.parts(_TRIAL_BYTES)))
    seconds = rows.n_bytes * (_SECONDS_PER_TEMPLATE_BYTE if is_alike else _SECONDS_PER_BYTE)
    return Pieces(read, len(rows), largest * DECODED_BYTES_PER_BYTE, seconds)


def decoded_pieces(
    read: Callable[[], Iterable[Encoded]], n_rows: int, n_bytes: int, largest: int, is_counted: bool = True
) -> Pieces:
    """For a reader that decodes `n_bytes` of JSON, and at most `largest` at once."""
    return Pieces(read, n_rows, largest * DECODED_BYTES_PER_BYTE, n_bytes * _SECONDS_PER_BYTE, is_counted)


def rows_per_piece(n_rows: int, n_bytes: int, n_columns: int) -> int:
    """For lists that are sliced side by side. Each slice has a cost of its own, so many get more room."""
    return max(1, n_rows * max(PIECE_BYTES, min(n_columns * 2**14, _MAX_PIECE_BYTES)) // max(1, n_bytes))
