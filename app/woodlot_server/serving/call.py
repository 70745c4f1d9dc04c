"""One request for predictions, once it has been read or measured: what it will take, and doing it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property
from tempfile import TemporaryFile
from threading import Event

from starlette.requests import ClientDisconnect
from starlette.responses import Response

from woodlot.features.encode import Encoded
from woodlot.features.pieces import Warnings
from woodlot.model import Model
from woodlot.results import Predictions
from woodlot_server.core.effort import Effort
from woodlot_server.core.errors import ApiError
from woodlot_server.core.json_chunks import Chunk
from woodlot_server.serving.reading import Allowance, Rows, each, effort_of
from woodlot_server.serving.scores import HELD_BYTES, TABLE_BYTES, ManyScores, Reply, Scores

MAX_REPLY_VALUES = 100_000_000
STEPS_PER_WRITTEN_VALUE = 25
# Predicted at once. Between two pieces, the work stops if its caller has left.
PIECE_VALUES, PIECE_STEPS = 2**20, 10**9
BYTES_PER_VALUE = 32  # as a raw score, a probability, and their copies
BYTES_PER_NUMBER, BYTES_PER_CHARACTER = 25, 6  # at most, in JSON
SECONDS_PER_TEXT_VALUE, SECONDS_PER_BINARY_VALUE = 5e-8, 1e-8


class Call:
    def __init__(
        self,
        model: Model,
        allowance: Allowance,
        rows: Rows,
        write: Callable[[Scores], Reply],
        coverage: float | None = None,
        writes_text: bool = True,
    ) -> None:
        self._model, self._allowance, self._rows, self._write = model, allowance, rows, write
        self._coverage, self._writes_text = coverage, writes_text
        self._width = len(model.tree_model.classes or [None])
        self._steps_per_row = model.predictor.steps_per_row + self._width * STEPS_PER_WRITTEN_VALUE
        # It is exact once the call has been answered.
        self.n_rows = len(rows.rows) if isinstance(rows, Encoded) else rows.n_rows
        if isinstance(rows, Encoded) or rows.is_counted:
            self._check(self.n_rows)
        else:
            self.n_rows = min(self.n_rows, MAX_REPLY_VALUES // self._width)
        self.n_steps = self.n_rows * self._steps_per_row

    @property
    def reply_bytes(self) -> int:
        """At most, but for its head."""
        return self.n_rows * self._row_bytes

    @property
    def effort(self) -> Effort:
        """Its seconds leave out the trees' kernels, which release the GIL."""
        n_values = self.n_rows * self._width
        seconds = n_values * (SECONDS_PER_TEXT_VALUE if self._writes_text else SECONDS_PER_BINARY_VALUE)
        predicting = min(n_values, PIECE_VALUES) * BYTES_PER_VALUE + min(8 * n_values, HELD_BYTES)
        return effort_of(self._rows) + Effort(seconds, predicting + min(self.reply_bytes, TABLE_BYTES))

    def answer(self, n_threads: int) -> Response:
        """For a short reply."""
        if isinstance(self._rows, Encoded):
            predictions = self._model.predict_encoded(self._rows, self._coverage, n_threads)
            return self._write(Scores(predictions)).response()
        chunks: list[Chunk] = []
        return self.answer_in_pieces(chunks.append, Event())._replace(chunks=chunks).response()

    def answer_in_pieces(self, keep: Callable[[Chunk], object], has_left: Event) -> Reply:
        """The reply's chunks go to `keep`."""
        with ExitStack() as files:
            warnings = Warnings()
            pieces = self._predict(warnings, has_left)
            scores = ManyScores(
                next(pieces),
                self._row_bytes,
                lambda: files.enter_context(TemporaryFile(dir=self._allowance.scratch)),
            )
            for piece in pieces:
                scores.add(piece)
            scores.warnings, self.n_rows = list(warnings), scores.n_rows
            reply = self._write(scores)
            for chunk in reply.chunks:
                _stop_if(has_left)
                keep(chunk)
        return reply._replace(chunks=())

    def _predict(self, warnings: Warnings, has_left: Event) -> Iterator[Predictions]:
        # Intervals are worked out from a copy of the rows.
        n_values = self._width + (len(self._model.schema.features) if self._coverage else 0)
        step, n_rows = max(1, min(PIECE_VALUES // n_values, PIECE_STEPS // self._steps_per_row)), 0
        for rows, messages in each(self._rows):
            self._check(n_rows := n_rows + len(rows))
            warnings.add(messages)
            for start in range(0, max(1, len(rows)), step):
                _stop_if(has_left)
                piece = Encoded(rows[start : start + step], [])
                yield self._model.predict_encoded(piece, self._coverage, self._allowance.n_threads)

    def _check(self, n_rows: int) -> None:
        self._allowance.check_rows(n_rows)
        if (n_values := n_rows * self._width) > MAX_REPLY_VALUES:
            detail = f"A reply may hold {MAX_REPLY_VALUES:,} probabilities, not {n_values:,}."
            raise ApiError(422, "too_many_rows", f"{detail} Send fewer rows.")

    @cached_property
    def _row_bytes(self) -> int:
        if not (classes := self._model.tree_model.classes):
            return BYTES_PER_NUMBER * (3 if self._coverage else 1)
        label = 4 + BYTES_PER_CHARACTER * max(len(str(label)) for label in classes)
        return label + len(classes) * (BYTES_PER_NUMBER + (label if self._coverage else 0))


def _stop_if(has_left: Event) -> None:
    if has_left.is_set():
        raise ClientDisconnect
