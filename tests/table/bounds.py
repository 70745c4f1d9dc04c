"""Runs the kernels that read a caller's JSON on generated input, with every index checked.

Run it as `python -m tests.table.bounds`, with NUMBA_BOUNDSCHECK=1 and a NUMBA_CACHE_DIR of its own, since the
cache does not tell checked kernels from the usual ones. With an argument it reads out of bounds on purpose.
"""

import json
import random
import sys
from contextlib import suppress

import numba
import numpy as np
import orjson

from woodlot.compute.jit import inline
from woodlot.compute.machine import unsigned
from woodlot.errors import InputError
from woodlot.io import decimals, json_outline, json_rows, json_scan

N_BODIES = 20_000
SCRAPS = b'{}[]",:\\ 0159.eE+-nul\n\xff'
unchecked_eight_bytes = decimals.eight_bytes


@inline
def checked_eight_bytes(data, index):
    """Numba does not see a raw load, so its first and last bytes are also read in the way that it checks."""
    ends = data[unsigned(index)] & data[unsigned(index + 7)]
    return unchecked_eight_bytes(data, index) | (ends & 0)


decimals.eight_bytes = json_rows.eight_bytes = checked_eight_bytes


def number(draw):
    def digits():
        return "".join(draw.choices("0123456789", k=draw.choice([1, 1, 2, 7, 8, 9, 16, 17, 19, 30])))

    exponent = f"e{draw.choice(['', '+', '-'])}{draw.choice([0, 5, 308, 329, 330, 331, 9999, 10**20])}"
    return (
        draw.choice(["", "-"])
        + str(int(digits()))
        + draw.choice(["", f".{digits()}"])
        + draw.choice(["", exponent])
    )


def value(draw):
    text = json.dumps("".join(draw.choices('a"\\]},é', k=draw.randrange(12))))
    return draw.choice([number(draw), number(draw), "1", "null", "true", '""', text])


def body(draw):
    """Rows that are written alike. Most are then damaged, above all near the end, where reads overrun."""
    keys = [f'"{"k" * draw.randrange(12)}{index}":' for index in range(draw.randrange(1, 4))]
    keys, brackets = draw.choice([(keys, "{%s}"), ([""] * len(keys), "[%s]")])
    comma = draw.choice([",", ", ", ",\n        "])
    rows = [brackets % comma.join(key + value(draw) for key in keys) for _ in range(draw.randrange(2, 6))]
    text = bytearray(f'{{"rows":[{comma.join(rows * draw.choice([1] * 50 + [300]))}]}}'.encode())
    for _ in range(draw.randrange(3)):
        at = max(0, len(text) - 1 - draw.randrange(draw.choice([4, 24, len(text)])))
        text[at : at + draw.choice([0, 1, 9])] = draw.choices(SCRAPS, k=draw.randrange(3))
    return bytes(text) + draw.choice([b"", b"", b"}"])


def read_rows(text, draw):
    if not (template := json_rows.find_template(text)):
        return False
    width = len(template.glue) - 2
    is_numeric = [draw.random() < 0.8 for _ in range(draw.randint(1, width))]
    columns = draw.sample([*range(len(is_numeric)), *[-1] * (width - len(is_numeric))], width)
    if cells := json_rows.read_cells(text, template, columns, is_numeric, draw.choice([1, 3, 10_000])):
        cells.matrix(np.zeros(len(cells.tokens)))
    return bool(cells)


def check_outline(text):
    """It accepts just what orjson accepts, and with the same values."""
    try:
        expected = orjson.loads(text)
    except orjson.JSONDecodeError:
        expected = InputError
    found = InputError
    with suppress(InputError, orjson.JSONDecodeError):
        found = json.loads(
            json.dumps(
                json_outline.outline(text, range(len(text)), lambda _: True, orjson.loads),
                default=lambda items: items[:],
            )
        )
    assert found == expected, text


def main():
    draw, n_read = random.Random(0), 0
    for _ in range(N_BODIES):
        text = body(draw)
        try:
            n_read += read_rows(text, draw)
            check_outline(text)
        except IndexError as error:
            error.add_note(f"The body was {text[-500:]!r}.")
            raise
    print(f"{n_read} of {N_BODIES} were read")


def overrun(kind):
    """Breaks what a kernel takes for granted."""
    if kind == "index":  # The digits are followed by no bracket.
        numba.njit(lambda data: decimals.read_number(data, 0))(np.frombuffer(b"12", np.uint8))
    elif kind == "raw load":  # The template lies partly outside the body.
        numba.njit(lambda data: json_rows._skip(data, 0, 12, 20))(np.zeros(16, np.uint8))
    else:  # There is no room for the cut.
        json_scan._scan(np.frombuffer(b"[]", np.uint8), np.zeros(4, np.int64), np.empty((0, 2), np.int64))


if __name__ == "__main__":
    overrun(sys.argv[1]) if sys.argv[1:] else main()
