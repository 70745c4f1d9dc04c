"""The shape of a bootstrap's resampled statistic."""

import numpy as np
from pydantic import BaseModel, Field

from woodlot.compute.jit import Array

N_CELLS = 200
REACH = 4  # bandwidths, beyond which the smoothing adds nothing visible


class Distribution(BaseModel):
    x: list[float] = Field(description="The middles of equal cells.")
    counts: list[int] = Field(description="The resamples in each cell.")
    density: list[float] | None = Field(description="Smoothed, with area 1. Null if all resamples are equal.")


def summarise(resamples: Array, standard_error: float) -> Distribution:
    """A Gaussian kernel density with Scott's bandwidth, worked out on the cells."""
    lowest, span = resamples.min(), np.ptp(resamples)
    if span < 1e-300:
        return Distribution(x=[lowest], counts=[len(resamples)], density=None)
    bandwidth = max(standard_error * len(resamples) ** -0.2, span / N_CELLS)
    width = (span + 2 * REACH * bandwidth) / N_CELLS
    cells = ((resamples - lowest + REACH * bandwidth) / width).astype(np.intp)
    counts, middles = np.bincount(cells, minlength=N_CELLS), np.arange(N_CELLS) + 0.5
    smoothed = (np.exp(-0.5 * ((middles[:, None] - middles) * width / bandwidth) ** 2) * counts).sum(axis=1)
    return Distribution(
        x=(lowest + (middles * width - REACH * bandwidth)).tolist(),
        counts=counts.tolist(),
        density=(smoothed / smoothed.sum() / width).tolist(),
    )
