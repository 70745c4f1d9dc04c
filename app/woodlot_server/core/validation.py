"""Pydantic's errors as a reply."""

from collections.abc import Mapping, Sequence
from typing import Any

from woodlot.arguments import describe_errors
from woodlot_server.core.errors import ApiError


def invalid_request(errors: Sequence[Mapping[str, Any]], body: object, body_type: object) -> ApiError:
    return ApiError(422, "invalid_request", describe_errors(errors, body, body_type))
