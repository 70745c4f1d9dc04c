"""Analyses of the rows in a request's body, whose effort is known only once they have been measured."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from starlette.requests import Request
from starlette.responses import Response

from woodlot.features.encode import Encoded
from woodlot.features.pieces import Warnings
from woodlot.io.body import Body
from woodlot_server.core.budget import require_room
from woodlot_server.core.effort import Effort, unbounded
from woodlot_server.core.offloading import Content, Offload, as_bytes
from woodlot_server.models.registry import Loaded
from woodlot_server.serving.predict.requests import Format, read_rows, request_format
from woodlot_server.serving.predict.schemas import JSON, CsvOptions
from woodlot_server.serving.reading import Allowance, Rows, count, each, effort_of, is_counted
from woodlot_server.serving.receiving import Received

BYTES_PER_CELL = 16  # in its piece, and among all the rows


@dataclass(frozen=True)
class RowAnalysis:
    loaded: Loaded
    options: CsvOptions
    analyse: Callable[[Loaded, Encoded], Content]
    effort: Callable[[Loaded, int], Effort]  # for so many rows
    check: Callable[[Loaded, int], int]  # refuses too many rows, and else gives the most that it takes

    async def reply(self, request: Request) -> Response:
        offload, format = Offload(request), request_format(request.headers.get("content-type", ""))
        allowance: Allowance = request.scope["state"]["answerer"].allowance
        async with Received(request, allowance.whole_bytes) as received:
            await received.read()
            outcome = await offload.in_server(partial(self._if_small, received.body, format, allowance))
            if isinstance(outcome, bytes):
                return Response(outcome, media_type=JSON)
            require_room(outcome.n_bytes, request.scope["state"]["budget"].largest)
            work = partial(self._of_body, await received.on_disk(), format, allowance)
            return await offload.reply(unbounded(outcome.n_bytes) + self.loaded.effort, work)

    def _if_small(self, body: Body, format: Format, allowance: Allowance) -> bytes | Effort:
        rows = read_rows(self.loaded, body, format, self.options, allowance)
        n_rows = min(count(rows), self.check(self.loaded, count(rows) if is_counted(rows) else 0))
        held = Effort(0, n_rows * len(self.loaded.model.schema.features) * BYTES_PER_CELL)
        effort = effort_of(rows) + held + self.effort(self.loaded, n_rows)
        return as_bytes(partial(self._of_rows, rows, allowance)) if effort.is_small else effort

    def _of_body(self, body: Body, format: Format, allowance: Allowance) -> Content:
        return self._of_rows(read_rows(self.loaded, body, format, self.options, allowance), allowance)

    def _of_rows(self, rows: Rows, allowance: Allowance) -> Content:
        matrices, warnings, n_rows = [], Warnings(), 0
        for piece in each(rows):
            allowance.check_rows(n_rows := n_rows + len(piece.rows))
            self.check(self.loaded, n_rows)
            matrices.append(piece.matrix)
            warnings.add(piece.warnings)
        return self.analyse(self.loaded, Encoded(np.concatenate(matrices), list(warnings)))
