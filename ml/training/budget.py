"""Share a job's `time_limit` among its folds, its trials and its final fit."""

import math
import time
from typing import NamedTuple

from ml.learn.params import BoostingParams, Params

MOMENT = 1e-9  # A fit with no time left still makes its first round.


class Budget(NamedTuple):
    deadline: float

    @classmethod
    def of(cls, params: Params) -> "Budget":
        limit = params.time_limit if isinstance(params, BoostingParams) else None
        return cls(time.monotonic() + (limit or math.inf))

    @property
    def seconds(self) -> float:
        return max(self.deadline - time.monotonic(), MOMENT)

    @property
    def is_spent(self) -> bool:
        return time.monotonic() >= self.deadline

    def at_most(self, seconds: float) -> "Budget":
        """For a part of the work that starts now."""
        return Budget(min(self.deadline, time.monotonic() + seconds))

    def at_least(self, seconds: float) -> "Budget":
        return Budget(max(self.deadline, time.monotonic() + seconds))

    def bind(self, params: BoostingParams) -> BoostingParams:
        return params if self.deadline == math.inf else params.model_copy(update={"time_limit": self.seconds})
