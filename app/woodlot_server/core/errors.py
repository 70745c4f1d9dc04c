"""Every failure becomes an RFC 9457 problem here."""

import errno
import logging
import os
from collections.abc import Mapping
from http import HTTPStatus

from obstore.exceptions import BaseError as BucketError
from pydantic import BaseModel, Field
from sqlalchemy.exc import InterfaceError, InternalError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from woodlot.errors import InputError

PROBLEM_JSON = "application/problem+json"
RETRY_SOON = {"Retry-After": "5"}
# Postgres calls it an internal error when a failover has left it read-only.
DATABASE_ERRORS = (OperationalError, InterfaceError, InternalError, PoolTimeoutError)
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

log = logging.getLogger(__name__)


class Problem(BaseModel):
    """What went wrong, in the form of RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="A stable name for the kind of problem.")
    detail: str = Field(description="The cause, and what to do about it.")


class ApiError(HTTPException):
    def __init__(self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, detail, headers)
        self.code = code

    def __reduce__(self) -> tuple[type["ApiError"], tuple[object, ...]]:
        return ApiError, (self.status_code, self.code, self.detail, self.headers)

    def problem(self) -> Problem:
        title = HTTPStatus(self.status_code).phrase
        return Problem(title=title, status=self.status_code, code=self.code, detail=self.detail)

    def response(self) -> Response:
        return Response(self.problem().model_dump_json(), self.status_code, self.headers, PROBLEM_JSON)


def translate(error: Exception) -> ApiError:
    """What to tell the caller. Faults of our own are logged, and their text is kept from the caller."""
    match error:
        case ApiError():
            return error
        case InputError():
            return ApiError(404 if error.code.endswith("_not_found") else 422, error.code, error.message)
        case HTTPException(status_code=404):
            return ApiError(404, "route_not_found", "There is no such route; /docs lists them all.")
        case HTTPException(status_code=405, headers={"Allow": allowed}):
            return ApiError(405, "method_not_allowed", f"This route takes {allowed}.", error.headers)
        case HTTPException():
            return ApiError(error.status_code, "bad_request", error.detail, error.headers)
        case ClientDisconnect():
            return ApiError(400, "incomplete_body", "The connection closed before the whole body arrived.")
    log.error("A request or job failed.", exc_info=error)
    if _is_disk_full(error):
        return ApiError(507, "disk_full", "The server's disk is full. Nothing was changed.")
    if isinstance(error, DATABASE_ERRORS):
        detail = "The database cannot be used just now; try again."
        return ApiError(503, "database_unavailable", detail, RETRY_SOON)
    if isinstance(error, BucketError):
        detail = "The object store cannot be used just now; try again."
        return ApiError(503, "storage_unavailable", detail, RETRY_SOON)
    if isinstance(error, MemoryError):
        return ApiError(503, "out_of_memory", "The server has too little memory for this.")
    return ApiError(500, "internal_error", "Woodlot failed; the server's log has the cause.")


def _is_disk_full(error: Exception) -> bool:
    # By text too, because Polars, Arrow, SQLite and Postgres each wrap the system's error in their own way.
    texts = (*map(os.strerror, DISK_FULL), "database or disk is full")
    return getattr(error, "errno", None) in DISK_FULL or any(text in str(error) for text in texts)
