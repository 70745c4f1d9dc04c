"""Reads the rows of a JSON request straight into a matrix, with no Python object for each cell.

Programs write every row alike, so the bytes between the first row's values are a template for the others:

    {"rows": [{"a": 1.5, "b": "red"}, {"a": 2.5, "b": "blue"}]}
              ^^^^^^   ^^^^^^^     ^^^

Anything but a plain number is a token. Each different token is decoded once, by orjson. A body that leaves
the template, or is faulty, is declined: the caller then decodes it in full, and says what is wrong with it.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from woodlot.compute.jit import Array, inline, kernel
from woodlot.compute.machine import float_to_bits, unsigned
from woodlot.io.decimals import UNREAD, eight_bytes, read_number

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_ROWS = re.compile(rb'"rows"\s*:\s*\[\s*')
_FIRST_ROW = re.compile(rb'([\[{](?:[^"\[\]{}]++|%b)*+[\]}])([ \t\r\n]*,[ \t\r\n]*)' % _STRING)
_VALUE = re.compile(rb"%b\s*:|(%b|[\w.+-]+)" % (_STRING, _STRING))
_END = re.compile(rb"[ \t\r\n]*\][ \t\r\n]*\}[ \t\r\n]*")
_QUOTE, _BACKSLASH, _COMMA = b'"\\,'
_IS_BARE = np.array([bool(re.match(rb"[\w.+-]", bytes([code]))) for code in range(256)])
_NULL = int.from_bytes(b"null", "little")
_NAN_BITS = 0x7FF8 << 48
# A cell that holds a token is a negative NaN, with the token's number in its low bits.
_TOKEN_BITS = -1 << 51
_HEAD_BYTES = 2**22  # the first row must end within these
_MAX_SLOTS = 2**18
_MAX_PROBES = 8


class Template(NamedTuple):
    sample: Any  # the decoded body, with its first row only
    glue: Array  # [n_values + 2, 2]: the spans before each value, after the last one, and between rows


class Cells(NamedTuple):
    bits: Array  # [n_rows, n_columns]
    tokens: list[Any]
    owners: Array  # for each token its column, or -1

    def token(self, row: int, column: int) -> Any:
        return self.tokens[self.bits[row, column] - _TOKEN_BITS]

    def matrix(self, numbers: Array) -> Array:
        """The cells as floats, given a number for each token."""
        if not (self.owners >= 0).any():
            return self.bits.view(np.float64)
        resolved = np.empty_like(self.bits)
        _resolve(self.bits.reshape(-1), numbers.view(np.int64), resolved.reshape(-1))
        return resolved.view(np.float64)


class _Tokens(NamedTuple):
    text: Array  # each different token, followed by a comma
    starts: Array
    owners: Array
    slots: Array  # a hash table of token numbers, from 1


def find_template(body: bytes) -> Template | None:
    """None unless the body ends in two or more flat rows."""
    rows = _ROWS.search(body, 0, _HEAD_BYTES)
    if not (match := rows and _FIRST_ROW.match(body, rows.end(), _HEAD_BYTES)):
        return None
    start, end = match.span(1)
    try:
        sample = orjson.loads(body[:end] + b"]}")
    except orjson.JSONDecodeError:
        return None
    edges = [edge for value in _VALUE.finditer(body, start, end) if value[1] for edge in value.span()]
    # With a repeated key, the row has fewer values than it seems to.
    if list(sample)[-1] != "rows" or not edges or len(edges) != 2 * len(sample["rows"][0]):
        return None
    return Template(sample, np.array([start, *edges, end, *match.span(2)]).reshape(-1, 2))


def read_cells(
    body: bytes, template: Template, columns: Sequence[int], is_numeric: Sequence[bool], max_rows: int
) -> Cells | None:
    """`columns` gives each value of a row its column, or -1. Reading stops one row past `max_rows`."""
    if not body[-64:].rstrip().endswith(b"}"):
        return None
    shortest = int(np.diff(template.glue).sum()) + len(columns)
    bits = np.empty((min(len(body) // shortest, max_rows) + 1, len(is_numeric)), np.int64)
    # Only the pages that get written take memory.
    n_cells = len(bits) * len(columns)
    tokens = _Tokens(
        np.empty(len(body), np.uint8),
        np.empty(n_cells + 1, np.int64),
        np.empty(n_cells, np.int32),
        np.zeros(min(_MAX_SLOTS, 2 ** (n_cells // 2).bit_length()), np.int32),
    )
    data = np.frombuffer(body, np.uint8, body.rindex(b"}") + 1)
    places, wants_number = np.array(columns), np.array([*is_numeric, True])[list(columns)]
    n_rows, n_tokens, end = _read_rows(data, template.glue, places, wants_number, bits, tokens)
    if end == UNREAD or not (n_rows > max_rows or _END.fullmatch(body, end)):
        return None
    try:
        values = orjson.loads(b"[%b]" % tokens.text[: tokens.starts[n_tokens]][:-1].tobytes())
    except orjson.JSONDecodeError:
        return None
    return Cells(bits[:n_rows], values, tokens.owners[:n_tokens])


def warm_up() -> None:
    body = b'{"rows": [["a"], ["b"]]}'
    if (template := find_template(body)) and (cells := read_cells(body, template, [0], [False], 2)):
        cells.matrix(np.zeros(2))


@kernel
def _read_rows(
    data: Array, glue: Array, columns: Array, wants_number: Array, bits: Array, tokens: _Tokens
) -> tuple[int, int, int]:
    """The numbers of rows and of tokens, and where the last row ends."""
    at, n_values, n_tokens = glue[0, 0], len(columns), 0
    tokens.starts[0] = 0
    for row in range(len(bits)):
        for place in range(n_values):
            start = _skip(data, at, glue[place, 0], glue[place, 1])
            if start == UNREAD:
                return 0, 0, UNREAD
            column, at, cell = columns[place], UNREAD, _NAN_BITS
            if wants_number[place]:
                number, at = read_number(data, start)
                if at != UNREAD:
                    cell = float_to_bits(number)
                elif start + 8 <= len(data) and eight_bytes(data, start) & 0xFFFFFFFF == _NULL:
                    at = start + 4
            if at == UNREAD:
                at = _token_end(data, start)
                if at == UNREAD:
                    return 0, 0, UNREAD
                token = _intern(data, start, at, column, tokens, n_tokens)
                cell, n_tokens = _TOKEN_BITS + token, max(n_tokens, token + 1)
            if column >= 0:
                bits[unsigned(row), unsigned(column)] = cell
        end = _skip(data, at, glue[n_values, 0], glue[n_values, 1])
        if end == UNREAD:
            return 0, 0, UNREAD
        at = _skip(data, end, glue[n_values + 1, 0], glue[n_values + 1, 1])
        if at == UNREAD or row + 1 == len(bits):
            return row + 1, n_tokens, end
    return 0, 0, UNREAD


@inline
def _skip(data: Array, at: int, start: int, end: int) -> int:
    """The place after the bytes at `at`, if they equal the earlier `data[start:end]` and more follow."""
    after = at + end - start
    if after >= len(data):
        return UNREAD
    while start < end and at + 8 <= len(data):
        # The shift drops the bytes past the end.
        if (eight_bytes(data, at) ^ eight_bytes(data, start)) << 8 * max(0, 8 - (end - start)):
            return UNREAD
        at, start = at + 8, start + 8
    for offset in range(end - start):
        if data[unsigned(at + offset)] != data[unsigned(start + offset)]:
            return UNREAD
    return after


@inline
def _token_end(data: Array, start: int) -> int:
    at = start
    if data[unsigned(start)] != _QUOTE:
        while _IS_BARE[data[unsigned(at)]]:
            at += 1
        return at if at > start else UNREAD
    at += 1
    while at < len(data) and data[unsigned(at)] != _QUOTE:
        at += 1 + (data[unsigned(at)] == _BACKSLASH)
    return at + 1 if at < len(data) else UNREAD


@inline
def _intern(data: Array, start: int, end: int, column: int, tokens: _Tokens, n_tokens: int) -> int:
    """The token's number: `n_tokens` if it is new to its column, or if the hash table is too full to tell."""
    size, key = end - start, column & 0xFFFFFFFF
    for at in range(start, end):
        key = ((key ^ data[unsigned(at)]) * 0x01000193) & 0xFFFFFFFF  # FNV-1a
    for probe in range(_MAX_PROBES):
        slot = unsigned((key + (key >> 16) + probe) & (len(tokens.slots) - 1))
        token = tokens.slots[slot] - 1
        if token < 0:
            tokens.slots[slot] = n_tokens + 1
            break
        known = tokens.starts[token]
        if tokens.owners[token] == column and tokens.starts[token + 1] - known == size + 1:
            n_same = 0
            while n_same < size and tokens.text[unsigned(known + n_same)] == data[unsigned(start + n_same)]:
                n_same += 1
            if n_same == size:
                return int(token)
    free = tokens.starts[n_tokens]
    for offset in range(size):
        tokens.text[unsigned(free + offset)] = data[unsigned(start + offset)]
    tokens.text[free + size] = _COMMA
    tokens.starts[n_tokens + 1], tokens.owners[n_tokens] = free + size + 1, column
    return n_tokens


@kernel
def _resolve(bits: Array, numbers: Array, resolved: Array) -> None:
    for index in range(len(bits)):
        cell = bits[index]
        resolved[index] = numbers[unsigned(cell - _TOKEN_BITS)] if _TOKEN_BITS <= cell < 0 else cell
