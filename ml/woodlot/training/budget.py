"""Share a job's `time_limit` among its folds, its trials and its final fit."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

from woodlot.compute.peers import Peers
from woodlot.learn.params import BoostingParams, Params

MOMENT = 1e-9  # A fit with no time left still makes its first round.


class Budget(NamedTuple):
    deadline: float
    now: Callable[[], float]

    @classmethod
    def of(cls, params: Params, peers: Peers) -> "Budget":
        limit = params.time_limit if isinstance(params, BoostingParams) else None
        return cls(peers.now() + limit, peers.now) if limit else cls(math.inf, time.monotonic)

    @property
    def seconds(self) -> float:
        return max(self.deadline - self.now(), MOMENT)

    @property
    def is_spent(self) -> bool:
        return self.now() >= self.deadline

    def at_most(self, seconds: float) -> "Budget":
        """For a part of the work that starts now."""
        return Budget(min(self.deadline, self.now() + seconds), self.now)

    def at_least(self, seconds: float) -> "Budget":
        return Budget(max(self.deadline, self.now() + seconds), self.now)

    def bind(self, params: BoostingParams) -> BoostingParams:
        return params if self.deadline == math.inf else params.model_copy(update={"time_limit": self.seconds})
