"""Share a job's `time_limit` among its folds, its trials and its final fit."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from woodlot.compute.peers import Peers

MIN_SECONDS = 1e-9  # A fit with no time left still makes its first round.


class Budget(NamedTuple):
    deadline: float
    now: Callable[[], float]

    def limited(self, seconds: float | None, peers: Peers) -> "Budget":
        """With a limit that starts now, by a clock that these machines read alike."""
        return Budget(min(self.deadline, peers.now() + seconds), peers.now) if seconds else self

    @property
    def seconds(self) -> float:
        return max(self.deadline - self.now(), MIN_SECONDS)

    @property
    def is_spent(self) -> bool:
        return self.now() >= self.deadline

    def at_most(self, seconds: float) -> "Budget":
        """For a part of the work that starts now."""
        return Budget(min(self.deadline, self.now() + seconds), self.now)

    def at_least(self, seconds: float) -> "Budget":
        return Budget(max(self.deadline, self.now() + seconds), self.now)


UNLIMITED = Budget(math.inf, time.monotonic)
