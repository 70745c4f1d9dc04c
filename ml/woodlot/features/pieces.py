"""Rows that are encoded a piece at a time, with errors and warnings that speak of all of them."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from woodlot.errors import InputError, WarningMessage
from woodlot.features.encode import Encoded
from woodlot.io.cells import row_number

_N_UNSEEN = re.compile(r"(?<=, in )[\d,]+(?= of the rows\. [^.]+\.\Z)")


@dataclass(frozen=True)
class Pieces:
    """What it will take to encode some rows, known before any of them is expanded."""

    read: Callable[[], Iterable[Encoded]]  # gives at least one piece
    n_rows: int  # or, unless `is_counted`, the most that there can be
    n_bytes: int  # of memory, at the peak
    seconds: float = 0  # roughly, of work in Python, which holds the GIL
    is_counted: bool = True

    def __iter__(self) -> Iterator[Encoded]:
        n_done = 0
        try:
            for piece in self.read():
                yield piece
                n_done += len(piece.rows)
        except InputError as error:
            raise renumbered(error, n_done) from None


def renumbered(error: InputError, n_before: int) -> InputError:
    """The encoder counts rows from the start of its piece."""
    message = re.sub(r"^Row (\d+)", lambda row: row_number(n_before + int(row[1]) - 1), error.message)
    return InputError(error.code, message)


class Warnings:
    """One of each kind for each column, however many pieces had it."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str | None], WarningMessage] = {}

    def __iter__(self) -> Iterator[WarningMessage]:
        return iter(self._known.values())

    def add(self, warnings: Iterable[WarningMessage]) -> None:
        for new in warnings:
            if (known := self._known.get(key := (new.code, new.column))) is None:
                self._known[key] = new
            elif new.code == "unseen_level":
                n_rows = _n_unseen(known) + _n_unseen(new)
                self._known[key] = replace(known, message=_N_UNSEEN.sub(f"{n_rows:,}", known.message))


def _n_unseen(warning: WarningMessage) -> int:
    return int(_N_UNSEEN.findall(warning.message)[0].replace(",", ""))
