"""Compiling holds the GIL for seconds, so a helper does it before an installation's first analysis."""

from contextlib import suppress

from fastapi import Depends, Request

from woodlot.compute.cache import is_cached
from woodlot.explain.warm import warm_up
from woodlot_server.core.effort import unbounded
from woodlot_server.core.errors import ApiError


async def _compile(request: Request) -> None:
    state = request.app.state
    if not getattr(state, "has_analysis_kernels", False):
        if not is_cached("analysis"):
            with suppress(ApiError):  # The analysis then compiles what it needs.
                await request.state.helpers.run_to_end(unbounded(0), warm_up)
        state.has_analysis_kernels = True


NEEDS_KERNELS = [Depends(_compile)]
