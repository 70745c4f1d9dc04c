"""From a request's bytes to the model's numbers."""

from functools import lru_cache
from typing import Any, Literal

from woodlot.arguments import suggest
from woodlot.features.encode import Encoded
from woodlot.features.reading import encode_request
from woodlot.io.json_rows import find_template
from woodlot.io.read import Limits
from woodlot_server.core.bodies import media_type, parse_json
from woodlot_server.core.errors import ApiError
from woodlot_server.core.openapi import BINARY, described, request_body, text
from woodlot_server.core.settings import Settings
from woodlot_server.models.registry import Loaded
from woodlot_server.serving.predict.schemas import (
    ARROW,
    ARROW_FILE,
    CSV,
    GUESS_ALL,
    JSON,
    PARQUET,
    ColumnsAndRows,
    CsvOptions,
    Records,
)

Format = Literal["json", "csv", "parquet", "arrow"]
FORMATS: dict[str, Format] = {
    JSON: "json",
    CSV: "csv",
    PARQUET: "parquet",
    ARROW: "arrow",
    ARROW_FILE: "arrow",
    "text/tab-separated-values": "csv",
    "application/x-parquet": "parquet",
    # What clients send when their user named no type.
    "": "json",
    "text/plain": "json",
    "application/x-www-form-urlencoded": "json",
}

# A smaller body is decoded in full before its template would be found.
TEMPLATE_BYTES = 20_000

FIELDS = frozenset(ColumnsAndRows.model_fields)
SHAPES = 'Send {"rows": [{"column": value}]} or {"columns": ["column"], "rows": [[value]]}.'

PENGUIN = {
    "island": "Biscoe",
    "bill_length_mm": 47.5,
    "bill_depth_mm": 15.0,
    "flipper_length_mm": 218,
    "body_mass_g": 4950,
    "sex": "female",
    "year": 2009,
}
JSON_EXAMPLES = {
    "records": {"value": {"rows": [PENGUIN]}},
    "columns": {"value": {"columns": list(PENGUIN), "rows": [list(PENGUIN.values())]}},
}
ROWS_BODY = request_body(
    {
        JSON: described(Records, ColumnsAndRows) | {"examples": JSON_EXAMPLES},
        CSV: text(f"{','.join(PENGUIN)}\n{','.join(map(str, PENGUIN.values()))}\n"),
        **dict.fromkeys((PARQUET, ARROW, ARROW_FILE), BINARY),
    }
)


@lru_cache
def request_format(content_type: str) -> Format:
    if known := FORMATS.get(media_type(content_type)):
        return known
    detail = f"Rows cannot be read from {content_type!r}. Send {JSON}, {CSV}, {PARQUET} or {ARROW}."
    raise ApiError(415, "unsupported_media_type", detail)


def encode_rows(
    loaded: Loaded, body: bytes, format: Format, options: CsvOptions, settings: Settings
) -> Encoded:
    if format != "csv" and options is not GUESS_ALL and options != GUESS_ALL:
        raise ApiError(422, "invalid_request", f"Options for reading a file apply only to {CSV} bodies.")
    max_rows = settings.max_prediction_rows
    if format != "json":
        limits = Limits(max_bytes=settings.max_prediction_bytes, max_rows=max_rows)
        return encode_request(body, format, loaded.model.encoder, options, limits)
    if len(body) > TEMPLATE_BYTES and (template := find_template(body)):
        _columns_and_rows(template.sample)
        if encoded := loaded.model.encoder.json(body, template, max_rows):
            _check_rows(len(encoded.matrix), max_rows)
            return encoded
    columns, rows = _columns_and_rows(parse_json(body))
    _check_rows(len(rows), max_rows)
    return loaded.model.encoder.records(rows) if columns is None else loaded.model.encoder.rows(columns, rows)


def _check_rows(n_rows: int, max_rows: int) -> None:
    if n_rows > max_rows:
        raise ApiError(422, "too_many_rows", f"A request may hold at most {max_rows:,} rows. Send fewer.")


def _columns_and_rows(body: Any) -> tuple[list[str] | None, list[Any]]:
    """Check the shape and leave the rows to the encoder: pydantic would take longer than the prediction."""
    if isinstance(body, dict):
        columns, rows = body.get("columns"), body.get("rows")
        if unknown := body.keys() - FIELDS:
            name = min(unknown)
            detail = f"{name} is not a known field.{suggest(name, FIELDS)} {SHAPES}"
            raise ApiError(422, "invalid_request", detail)
        are_names = isinstance(columns, list) and set(map(type, columns)) <= {str}
        if isinstance(rows, list) and (columns is None or are_names):
            return columns, rows
    raise ApiError(422, "invalid_request", f"The body has the wrong shape. {SHAPES}")
