"""Rough guesses at what a request's work will take, made before any of it is done."""

from dataclasses import dataclass

from woodlot.errors import InputError
from woodlot_server.core.errors import ApiError

# Work that is expected to take no longer than this, and no more memory, is small.
SMALL_SECONDS = 0.05
SMALL_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Effort:
    seconds: float = 0
    n_bytes: int = 0  # of memory, at the peak
    model_bytes: int = 0  # of a model that the server has loaded, and that a helper must load again

    @property
    def is_small(self) -> bool:
        return self.seconds <= SMALL_SECONDS and self.n_bytes <= SMALL_BYTES

    def __add__(self, other: "Effort") -> "Effort":
        return Effort(
            self.seconds + other.seconds, self.n_bytes + other.n_bytes, self.model_bytes + other.model_bytes
        )


def unbounded(n_bytes: int) -> Effort:
    """For work whose time nothing tells beforehand, such as reading a compressed file."""
    return Effort(float("inf"), n_bytes)


def exceeds_limits(error: InputError | ApiError) -> bool:
    """Whether work that was tried within small limits is to be done again as large work."""
    return error.code in ("too_large", "too_many_columns", "too_many_rows")
