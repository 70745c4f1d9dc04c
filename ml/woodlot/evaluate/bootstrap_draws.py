"""The statistic of each bootstrap resample. No resample is ever held in memory."""

import math
from typing import Literal

import numpy as np

from woodlot.compute.draws import random_below, stream_key
from woodlot.compute.jit import Array, kernel
from woodlot.compute.machine import unsigned
from woodlot.compute.threads import in_order, over_ranges

Moment = Literal["mean", "std"]

N_CUTS = 48  # of each kind, between bands
MAX_EXACT_BANDS = 256
RESAMPLES_AT_ONCE = 1_000
MIN_DRAWS_PER_THREAD = 1_000_000


def resample_quantile(ordered: Array, level: float, size: int, n_resamples: int, seed: int) -> Array:
    """Exact, in a time that does not depend on `size`.

    A resample is `ordered` read at `size` uniform positions. The k-th lowest of those follows a beta
    distribution, and the next is the lowest of the rest. The quantile needs no others.
    """
    random, (rank, fraction) = np.random.default_rng(seed), divmod(level * (size - 1), 1)
    below = random.beta(rank + 1, size - rank, n_resamples)
    above = below + (1 - below) * random.beta(1, size - rank - 1, n_resamples) if fraction else below
    low, high = (ordered.take((at * len(ordered)).astype(np.intp), mode="clip") for at in (below, above))
    return np.asarray(low + fraction * (high - low))


def resample_rows(
    values: Array, moment: Moment, size: int, n_resamples: int, seed: int, n_threads: int
) -> Array:
    """Exact: every row of every resample is drawn."""
    results, key = np.empty(n_resamples), stream_key(seed)
    over_ranges(
        lambda start, stop: _draw_rows(values, moment == "std", size, key, start, results[start:stop]),
        n_resamples,
        max(1, min(n_threads, size * n_resamples // MIN_DRAWS_PER_THREAD)),
    )
    return results


@kernel
def _draw_rows(values: Array, is_std: bool, size: int, key: int, first: int, results: Array) -> None:
    for resample in range(len(results)):
        start = (first + resample) * size
        # Measured from one of the draws, or a large offset would cost digits.
        origin, total, squares = values[random_below(key, start, len(values))], 0.0, 0.0
        for draw in range(start + 1, start + size):
            step = values[unsigned(random_below(key, draw, len(values)))] - origin
            total, squares = total + step, squares + step * step
        if is_std:
            results[resample] = math.sqrt(max(squares - total * total / size, 0.0) / (size - 1))
        else:
            results[resample] = origin + total / size


class Bands:
    """Sorted values cut into narrow bands, for resamples too large to draw row by row.

    How many draws fall in each band is multinomial, and is drawn exactly. What is left to chance within the
    bands is a sum of many small terms, and is drawn as a normal with their true variance. The extreme values
    have a band each, so skew and outliers keep their full effect.
    """

    def __init__(self, ordered: Array) -> None:
        n_rows, starts = len(ordered), np.append(0, np.flatnonzero(np.diff(ordered)) + 1)
        self.is_exact = len(starts) <= MAX_EXACT_BANDS  # a band for each distinct value
        if not self.is_exact:
            tail = np.geomspace(1, n_rows / 2, N_CUTS).astype(np.intp)
            by_width = np.searchsorted(ordered, np.linspace(ordered[0], ordered[-1], N_CUTS))
            by_count = np.arange(N_CUTS) * n_rows // N_CUTS
            starts = np.unique(np.concatenate([tail, n_rows - tail, by_width, by_count]))
        sizes = np.diff(starts, append=n_rows)
        self._shares, self._origin = sizes / n_rows, ordered[n_rows // 2]

        def mean(terms: Array) -> Array:
            return np.asarray(np.add.reduceat(terms, starts) / sizes)

        steps = ordered - self._origin
        squares = steps * steps
        means = [mean(steps), mean(squares)]
        steps -= np.repeat(means[0], sizes)
        squares -= np.repeat(means[1], sizes)
        self._moments = np.array(
            [*means, mean(steps * steps), mean(steps * squares), mean(squares * squares)]
        )

    def resample(self, moment: Moment, size: int, n_resamples: int, seed: int, n_threads: int) -> Array:
        def draw(first: int) -> Array:
            random, count = np.random.default_rng([seed, first]), min(RESAMPLES_AT_ONCE, n_resamples - first)
            counts = random.multinomial(size, self._shares, count).astype(np.float64)
            total, squares, variance, covariance, square_variance = np.einsum(
                "rb,mb->mr", counts, self._moments
            )
            noise, more_noise = random.standard_normal((2, count))
            spread = np.sqrt(variance)
            total += spread * noise
            if moment == "mean":
                return np.asarray(self._origin + total / size)
            shared = np.divide(covariance, spread, out=np.zeros(count), where=spread > 0)
            squares += shared * noise + np.sqrt(np.maximum(square_variance - shared**2, 0)) * more_noise
            return np.asarray(np.sqrt(np.maximum(squares - total**2 / size, 0) / (size - 1)))

        return np.concatenate(list(in_order(draw, range(0, n_resamples, RESAMPLES_AT_ONCE), n_threads)))
