"""Which levels are too rare for a model to keep: those whose mean target would be one observation's.

An observation is a row with its copies, or a group of rows. A level is *shared* if its weight is spread over
more than one, as Kish's effective sample size (Σw)² / Σw² tells. Both sums add up over disjoint observations.
"""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array

MIN_EFFECTIVE_SIZE = 1.2  # which two observations have, until one weighs ten times as much as the other
# A category within both limits keeps all its levels, so that a table of a few rows can be fitted exactly.
MAX_LEVELS, MAX_RARE_LEVELS = 64, 20


class Observations(NamedTuple):
    """Of some rows. By default each is an observation of its own, and weighs 1."""

    weight: Array | None = None
    ids: Array | None = None  # whole numbers, which the rows of one observation share

    def take(self, which: Array) -> "Observations":
        return Observations(*(None if array is None else array[which] for array in self))

    def terms(self, codes: Array) -> tuple[Array, Array]:
        """For each row, its weight, and that of all its observation's rows with the same code."""
        weight = np.ones(len(codes)) if self.weight is None else self.weight / self.weight.max()
        if self.ids is None:
            return weight, weight
        _, cell = np.unique(self.ids.astype(np.int64) << 32 | codes, return_inverse=True)
        return weight, np.bincount(cell, weight)[cell]

    def share(self, codes: Array, n_codes: int) -> Array:
        """bool[n_codes]: whether more than one observation has the code."""
        if self.weight is None and self.ids is None:
            return np.bincount(codes, minlength=n_codes) > 1
        weight, whole = self.terms(codes)
        return is_shared(np.bincount(codes, weight, n_codes), np.bincount(codes, weight * whole, n_codes))


SINGLE_ROWS = Observations()


def is_shared(weight: Array, squares: Array) -> Array:
    return np.asarray(weight * weight > MIN_EFFECTIVE_SIZE * squares)


def is_large(n_levels: int, n_rare: int) -> bool:
    return n_levels > MAX_LEVELS or n_rare > MAX_RARE_LEVELS


def is_known(codes: Array, observations: Observations, learn: Array | None, pools_rare: bool) -> Array:
    """For each row, whether a schema that was learnt from the rows `learn` would list its level.

    None stands for all the rows but those of its own observation, as for an out-of-bag estimate.
    """
    if learn is None:
        weight, whole = observations.terms(codes)
        rest = np.bincount(codes, weight)[codes] - whole
        is_seen = rest > 1e-9 * whole  # and not merely left by rounding
        squares = np.bincount(codes, weight * whole)[codes] - whole * whole
        return np.asarray(is_seen & is_shared(rest, squares) if pools_rare else is_seen)
    n_codes = int(codes.max()) + 1
    if pools_rare:
        return np.asarray(observations.take(learn).share(codes.take(learn), n_codes).take(codes))
    return np.asarray((np.bincount(codes.take(learn), minlength=n_codes) > 0).take(codes))
