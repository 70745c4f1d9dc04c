"""The one way from a request's encoded rows to its reply, under `/predict` and every protocol."""

from collections.abc import Callable
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.responses import Response

from woodlot.features.encode import Encoded
from woodlot.results import Predictions
from woodlot_server.core.errors import ApiError
from woodlot_server.models.registry import Loaded

# Each is about a millisecond of work. Less is done on the event loop, where it saves two thread switches.
SMALL_JSON_BYTES = 32_000
SMALL_STEPS = 500_000

STEPS_PER_WRITTEN_VALUE = 25
MAX_REPLY_VALUES = 100_000_000


async def answer(
    state: dict[str, Any],
    loaded: Loaded,
    encoded: Encoded,
    coverage: float | None,
    write: Callable[[Predictions], Response],
) -> Response:
    model, n_rows = loaded.model, len(encoded.rows)
    n_values = n_rows * len(model.tree_model.classes or [None])
    if n_values > MAX_REPLY_VALUES:
        detail = f"A reply may hold {MAX_REPLY_VALUES:,} probabilities, not {n_values:,}. Send fewer rows."
        raise ApiError(422, "too_many_rows", detail)
    state["counters"].add("predicted_rows", n_rows)
    if n_rows * model.predictor.steps_per_row + n_values * STEPS_PER_WRITTEN_VALUE <= SMALL_STEPS:
        return write(model.predict_encoded(encoded, coverage, 1))
    n_threads = state["backend"].settings.threads
    return await run_in_threadpool(lambda: write(model.predict_encoded(encoded, coverage, n_threads)))
