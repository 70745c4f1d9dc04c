"""From a request's bytes to the model's numbers."""

from functools import lru_cache, partial
from typing import Any, Literal

from woodlot.arguments import suggest
from woodlot.features.encode import Encoder
from woodlot.features.json_pieces import row_pieces
from woodlot.features.reading import encode_request
from woodlot.features.table_pieces import TableRequest
from woodlot.io.body import Body
from woodlot.io.json_outline import LongList, Path
from woodlot.io.json_rows import find_template
from woodlot.io.source import GZIP
from woodlot_server.core.bodies import media_type, parse_json
from woodlot_server.core.errors import ApiError
from woodlot_server.core.openapi import BINARY, described, request_body, text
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
from woodlot_server.serving.reading import TEMPLATE_BYTES, Allowance, Rows, read_json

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

SMALL_CSV_BYTES = 2**19  # encoded at once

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


def read_rows(loaded: Loaded, body: Body, format: Format, options: CsvOptions, allowance: Allowance) -> Rows:
    if format != "csv" and options is not GUESS_ALL and options != GUESS_ALL:
        raise ApiError(422, "invalid_request", f"Options for reading a file apply only to {CSV} bodies.")
    encoder = loaded.model.encoder
    if format == "csv" and len(body) <= SMALL_CSV_BYTES and body[:2] != GZIP:
        return encode_request(body[:], format, encoder, options, allowance.limits)
    if format != "json":
        limits, n_cells, scratch, _ = allowance
        return TableRequest(body, format, encoder, options, limits, scratch, n_cells).pieces()
    if len(body) <= TEMPLATE_BYTES:
        return _from_json(encoder, allowance, parse_json(body[:]))
    if allowance.fits_template(body) and (template := find_template(body[:])):
        _columns_and_rows(template.sample)
        if encoded := encoder.json(body[:], template, allowance.limits.max_rows):
            allowance.check_rows(len(encoded.rows))
            return encoded
    return read_json(
        body, len(body), parse_json, _is_long, partial(_from_json, encoder, allowance), allowance
    )


def encode_json_rows(encoder: Encoder, columns: list[str] | None, rows: list[Any] | LongList) -> Rows:
    """Records, or with `columns` lists."""
    if isinstance(rows, LongList):
        encode = encoder.records if columns is None else partial(encoder.rows, columns)
        return row_pieces(rows, encoder, columns, encode)
    return encoder.records(rows) if columns is None else encoder.rows(columns, rows)


def _is_long(path: Path) -> bool:
    return path != ("columns",)


def _from_json(encoder: Encoder, allowance: Allowance, body: Any) -> Rows:
    columns, rows = _columns_and_rows(body)
    allowance.check_rows(len(rows))
    return encode_json_rows(encoder, columns, rows)


def _columns_and_rows(body: Any) -> tuple[list[str] | None, list[Any] | LongList]:
    """Check the shape and leave the rows to the encoder: pydantic would take longer than the prediction."""
    if isinstance(body, dict):
        columns, rows = body.get("columns"), body.get("rows")
        if unknown := body.keys() - FIELDS:
            name = min(unknown)
            detail = f"{name} is not a known field.{suggest(name, FIELDS)} {SHAPES}"
            raise ApiError(422, "invalid_request", detail)
        are_names = isinstance(columns, list) and set(map(type, columns)) <= {str}
        if isinstance(rows, (list, LongList)) and (columns is None or are_names):
            return columns, rows
    raise ApiError(422, "invalid_request", f"The body has the wrong shape. {SHAPES}")
