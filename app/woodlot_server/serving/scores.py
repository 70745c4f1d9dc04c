"""All of a request's predictions. They are complete before the reply begins, so that an error in the last
row is still an error, and the warnings can go in a header."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import IO, Any, NamedTuple

from starlette.responses import Response

from woodlot.errors import WarningMessage
from woodlot.results import Predictions
from woodlot_server.core.json_chunks import Chunk

JSON_BYTES = 2**20  # written at once, for which orjson holds the GIL
TABLE_BYTES = 2**25
HELD_BYTES = 2**24


class Reply(NamedTuple):
    chunks: Iterable[Chunk]
    media_type: str
    headers: Mapping[str, str] | None = None

    def response(self) -> Response:
        return Response(b"".join(self.chunks), 200, self.headers, self.media_type)


class Scores:
    """Few enough to be written at once."""

    def __init__(self, first: Predictions) -> None:
        self.first, self.n_rows = first, len(first.scores)
        self.warnings: Sequence[WarningMessage] = first.messages

    def pieces(self, n_bytes: int = TABLE_BYTES) -> Iterable[Predictions]:
        """Each takes at most about `n_bytes` when it is written."""
        return [self.first]

    def listed(self, values: Callable[[Predictions], Any]) -> Any:
        """For `json_chunks`: the list or array of these values of all the rows."""
        return values(self.first)


class ManyScores(Scores):
    """Those that come after the first `HELD_BYTES` wait in a file."""

    def __init__(self, first: Predictions, row_bytes: int, new_file: Callable[[], IO[bytes]]) -> None:
        super().__init__(first)
        self._row_bytes, self._new_file = row_bytes, new_file
        self._held, self._n_bytes, self._n_stored = [first], first.scores.nbytes, 0
        self._file: IO[bytes] | None = None

    def add(self, piece: Predictions) -> None:
        self.n_rows += len(piece)
        self._n_bytes += piece.scores.nbytes
        if self._n_bytes <= HELD_BYTES:
            self._held.append(piece)
            return
        self._file = self._file or self._new_file()
        pickle.dump(piece, self._file, pickle.HIGHEST_PROTOCOL)
        self._n_stored += 1

    def pieces(self, n_bytes: int = TABLE_BYTES) -> Iterator[Predictions]:
        step = max(1, n_bytes // self._row_bytes)
        for piece in self._all():
            for start in range(0, max(1, len(piece)), step):
                rows = slice(start, start + step)
                bounds = None if piece.bounds is None else piece.bounds[rows]
                yield replace(piece, scores=piece.scores[rows], bounds=bounds)

    def listed(self, values: Callable[[Predictions], Any]) -> Iterator[Any]:
        return map(values, self.pieces(JSON_BYTES))

    def _all(self) -> Iterator[Predictions]:
        yield from self._held
        if self._file:
            self._file.seek(0)
            yield from (pickle.load(self._file) for _ in range(self._n_stored))
