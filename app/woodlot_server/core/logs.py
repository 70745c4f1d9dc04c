"""One JSON object a line, on standard error."""

import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson
from sqlalchemy.exc import OperationalError

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter(shows_error_text=level == "debug"))
    logging.basicConfig(level=max(logging.INFO, logging.getLevelName(level.upper())), handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("woodlot_server").setLevel(level.upper())
    logging.getLogger("alembic").setLevel(logging.WARNING)


def fields(**values: object) -> dict[str, object]:
    """The `extra` of a log call. Never pass a value from a caller's table."""
    return {"fields": values}


class JsonFormatter(logging.Formatter):
    def __init__(self, shows_error_text: bool) -> None:
        super().__init__()
        self._shows_error_text = shows_error_text

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "pid": record.process,
            "request_id": request_id.get(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["error"] = self._describe(error)
        return orjson.dumps({key: value for key, value in line.items() if value is not None}).decode()

    def _describe(self, error: BaseException) -> str:
        if self._shows_error_text:
            return "".join(traceback.format_exception(error)).encode(errors="replace").decode()
        # Libraries quote the value that they tripped on, so only the system's own errors keep their text.
        text = f": {error}" if isinstance(error, (OSError, MemoryError, OperationalError)) else ""
        frames = "".join(traceback.format_tb(error.__traceback__))
        return f"Traceback (most recent call last):\n{frames}{type(error).__name__}{text}"
