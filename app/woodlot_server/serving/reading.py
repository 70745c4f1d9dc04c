"""What the readers of every kind of request share. A small body is encoded at once, and a large one is
only measured: it is encoded in pieces, once there is memory for them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from woodlot.errors import InputError
from woodlot.features.encode import Encoded
from woodlot.features.json_pieces import PIECE_BYTES, decoded_pieces
from woodlot.features.pieces import Pieces
from woodlot.features.table_pieces import BYTES_PER_CELL
from woodlot.io.body import Body
from woodlot.io.json_outline import Decode, IntricateError, Path, outline
from woodlot.io.options import Limits
from woodlot_server.core.backend import Backend
from woodlot_server.core.budget import Budget
from woodlot_server.core.effort import Effort
from woodlot_server.core.errors import ApiError

Rows = Encoded | Pieces

# A smaller body is decoded in full before its template would be found.
TEMPLATE_BYTES = 20_000
MIN_WHOLE_BYTES = 2**23
# Each piece costs some time for every column, so they are as large as lets four requests work at once.
PIECE_SHARE, MIN_PIECE_CELLS, MAX_PIECE_CELLS = 1 / 4, 2**16, 2**26


class Allowance(NamedTuple):
    """What one request may use."""

    limits: Limits
    piece_cells: int
    scratch: str
    n_threads: int

    @classmethod
    def of(cls, backend: Backend, budget: Budget) -> "Allowance":
        settings, n_cells = backend.settings, int(budget.largest * PIECE_SHARE / BYTES_PER_CELL)
        n_cells = min(max(MIN_PIECE_CELLS, n_cells), MAX_PIECE_CELLS)
        limits = Limits(
            max_bytes=settings.max_prediction_bytes,
            max_rows=settings.max_prediction_rows,
            held_bytes=n_cells * BYTES_PER_CELL // 2,
        )
        return cls(limits, n_cells, str(backend.storage.scratch), settings.threads)

    @property
    def whole_bytes(self) -> int:
        """JSON of up to this size is tried whole by the fast reader, which is twice as quick as in pieces."""
        return max(MIN_WHOLE_BYTES, self.piece_cells)

    def fits_template(self, body: Body) -> bool:
        return len(body) > TEMPLATE_BYTES and isinstance(body, bytes) and len(body) <= self.whole_bytes

    def check_rows(self, n_rows: int) -> None:
        if n_rows > self.limits.max_rows:
            detail = f"A request may hold at most {self.limits.max_rows:,} rows. Send fewer."
            raise ApiError(422, "too_many_rows", detail)


def count(rows: Rows) -> int:
    """Of some `Pieces`, only the most that there can be is known."""
    return rows.n_rows if isinstance(rows, Pieces) else len(rows.rows)


def is_counted(rows: Rows) -> bool:
    return not isinstance(rows, Pieces) or rows.is_counted


def each(rows: Rows) -> Iterable[Encoded]:
    return rows if isinstance(rows, Pieces) else [rows]


def effort_of(rows: Rows) -> Effort:
    return Effort(rows.seconds, rows.n_bytes) if isinstance(rows, Pieces) else Effort()


def read_json(
    body: Body,
    end: int,
    decode: Decode,
    is_long: Callable[[Path], bool],
    to_rows: Callable[[Any], Rows],
    allowance: Allowance,
) -> Rows:
    """`to_rows` gets the value of `body[:end]`, or its outline, which it may decline as intricate."""
    if end <= PIECE_BYTES:
        return to_rows(decode(body[:end]))
    try:
        return to_rows(outline(body, range(end), is_long, partial(_decode_part, decode)))
    except IntricateError:

        def read() -> Iterable[Encoded]:
            rows = to_rows(decode(body[:end]))
            return rows.read() if isinstance(rows, Pieces) else [rows]

        whole = decoded_pieces(read, min(len(body) // 2, allowance.limits.max_rows), end, end, False)
        return whole if end <= 4 * PIECE_BYTES else replace(whole, seconds=math.inf)  # The GIL gets no rest.


def _decode_part(decode: Decode, text: bytes) -> Any:
    try:
        return decode(text)
    except ApiError as error:
        raise InputError(error.code, error.detail) from None
