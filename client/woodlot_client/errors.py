"""What a call can raise."""

from typing import Self

import httpx

from woodlot_client.replies import Job

PROBLEM_JSON = "application/problem+json"


class WoodlotWarning(UserWarning):
    """The server found something surprising but harmless."""


class WoodlotError(Exception):
    """`detail` says what is wrong and what to do. `code` is stable, and `status` is the reply's, if any."""

    def __init__(self, code: str, detail: str, status: int | None = None) -> None:
        super().__init__(code, detail, status)
        self.code = code
        self.detail = detail
        self.status = status

    def __str__(self) -> str:
        return self.detail


class UnreachableError(WoodlotError):
    """No server answered, or what answered is not Woodlot."""


class ApiError(WoodlotError):
    """The request was refused."""


class InvalidInputError(ApiError, ValueError):
    """The data or an option cannot be used."""


class AccessDeniedError(ApiError):
    """The API key is missing or wrong, or its scope is too low."""


class NotFoundError(ApiError):
    """There is no such dataset, model, version, alias or job."""


class ConflictError(ApiError):
    """It is in use, or in a state that does not allow this."""


class UnavailableError(ApiError):
    """The server is busy or cannot reach its stores, and retrying did not help."""


class ServerError(ApiError):
    """The server failed. Its log has the cause."""


class JobError(WoodlotError):
    """The job gave no result."""

    job: Job

    @classmethod
    def of(cls, job: Job, code: str, detail: str) -> Self:
        error = cls(code, detail)
        error.job = job
        return error


class JobCancelledError(JobError):
    """Someone cancelled the job."""


class WaitTimeoutError(JobError):
    """The job had not ended in the time given. It goes on."""


BY_STATUS: dict[int, type[ApiError]] = {
    401: AccessDeniedError,
    403: AccessDeniedError,
    404: NotFoundError,
    409: ConflictError,
    **dict.fromkeys((429, 502, 503, 504), UnavailableError),
}


def is_problem(reply: httpx.Response) -> bool:
    """Whether Woodlot wrote this error, and not a proxy or some other server."""
    return bool(reply.headers.get("content-type", "").startswith(PROBLEM_JSON))


def refusal(reply: httpx.Response) -> WoodlotError:
    status = reply.status_code
    kind = BY_STATUS.get(status, ServerError if status >= 500 else InvalidInputError)
    if is_problem(reply) and {"code", "detail"} <= (problem := reply.json()).keys():
        return kind(problem["code"], problem["detail"], status)
    if status < 400 or status in (404, 405, 501):
        return not_woodlot(reply)
    return kind("http_error", f"The server, or a proxy, answered {status} {reply.reason_phrase}.", status)


def not_woodlot(reply: httpx.Response) -> UnreachableError:
    url = reply.request.url.copy_with(userinfo=b"", query=None)
    moved = f", pointing to {reply.headers['location']}" if reply.has_redirect_location else ""
    detail = f"The reply from {url} is not Woodlot's ({reply.status_code}{moved}). Check the server's URL."
    return UnreachableError("not_woodlot", detail, reply.status_code)
