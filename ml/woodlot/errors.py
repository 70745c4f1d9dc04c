"""How the engine tells a caller that something is wrong, or merely surprising."""

import warnings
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


class WoodlotWarning(UserWarning):
    """How the library shows a `WarningMessage`."""


def warn(messages: Iterable[WarningMessage], n_callers: int = 1) -> None:
    """Blames the line that is `n_callers` above the function that calls this."""
    for each in messages:
        warnings.warn(each.message, WoodlotWarning, stacklevel=2 + n_callers)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about `name`, or nothing when no known name is near."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
