"""How the engine tells a caller that something is wrong, or merely surprising."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


class ExplainedError(Exception):
    """The message names the cause and the remedy."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class InputError(ExplainedError, ValueError):
    """The caller's data or parameters cannot be used."""


class ClusterError(ExplainedError):
    """The Dask cluster cannot do the job."""


@dataclass(frozen=True)
class WarningMessage:
    """Something surprising but harmless."""

    code: str
    message: str
    column: str | None = None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about `name`, or nothing when no known name is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
