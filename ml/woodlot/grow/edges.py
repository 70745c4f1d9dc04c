"""Choose a numeric feature's bin edges: at quantiles, and in wide gaps."""

import numpy as np

from woodlot.compute.jit import Array, kernel
from woodlot.compute.numeric import LARGEST, midpoint

GAP_CUT_SHARE = 16  # up to one cut in this many goes to a wide gap rather than a quantile
PROBES_PER_BIN = 16
MAX_RUNS_PER_PROBE = 8  # with more distinct values, only some of them are tried as edges


def find_edges(values: Array, max_bins: int | None, n_zeros: int = 0) -> tuple[Array, bool]:
    """The lower end of each bin, and whether every distinct value got a bin of its own.

    The whole column is sorted, which costs little: a sample would lose rare values and thin tails.
    A sparse column has `n_zeros` more rows than `values`.
    """
    n_probes = PROBES_PER_BIN * (max_bins or 0)
    # One zero stands for all, unless rows will be probed.
    n_added = n_zeros if len(values) >= MAX_RUNS_PER_PROBE * n_probes else min(n_zeros, 1)
    ordered = np.sort(np.concatenate([values, np.zeros(n_added, values.dtype)]) if n_added else values)
    ordered = ordered[: ordered.searchsorted(ordered.dtype.type(np.nan))]
    if not len(ordered):
        return np.zeros(1), True
    is_new = np.empty(len(ordered) + 1, bool)
    is_new[0] = is_new[-1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:-1])
    n_distinct = np.count_nonzero(is_new) - 1
    if max_bins is None or n_distinct <= max_bins:
        return ordered[is_new[:-1]].astype(np.float64), True
    is_probed = n_distinct > MAX_RUNS_PER_PROBE * n_probes
    starts = _some_starts(ordered, n_probes) if is_probed else np.flatnonzero(is_new)
    below, above = ordered[starts[1:-1] - 1].astype(np.float64), ordered[starts[1:-1]].astype(np.float64)
    starts[1 + below.searchsorted(0.0) :] += n_zeros - n_added
    edges = np.empty(max_bins)
    return edges[: _place_edges(below, above, starts, _wide_gaps(below, above, max_bins), edges)], False


def _some_starts(ordered: Array, n_probes: int) -> Array:
    """Where runs of equal values begin and end: around evenly spaced rows, and at the widest gaps between."""
    step = len(ordered) // n_probes
    probes = np.append(ordered[::step], ordered[-1])
    widest = np.argsort(np.diff(probes / 2), kind="stable")[
        -n_probes // PROBES_PER_BIN // GAP_CUT_SHARE - 2 :
    ]
    stretches = ordered[np.minimum(widest[:, None] * step + np.arange(step + 1), len(ordered) - 1)]
    probes = np.concatenate(
        [probes, np.take_along_axis(stretches, np.diff(stretches / 2).argmax(1)[:, None], 1)[:, 0]]
    )
    starts = np.sort(np.append(np.searchsorted(ordered, probes), np.searchsorted(ordered, probes, "right")))
    return np.compress(np.append(True, starts[1:] != starts[:-1]), starts)  # `np.unique` hashes, slowly


def _wide_gaps(below: Array, above: Array, max_bins: int) -> Array:
    """Which boundaries lie in a wide gap. Quantiles alone would merge a tail into the bulk."""
    gaps = above / 2 - below / 2  # halved, so that they cannot overflow
    bulk = above[len(above) * 9 // 10] / 2 - below[len(below) // 10] / 2
    wide = np.flatnonzero(gaps > bulk / 4)
    return np.sort(wide[np.argsort(-gaps[wide], kind="stable")[: max_bins // GAP_CUT_SHARE]]) + 1


@kernel
def _place_edges(below: Array, above: Array, starts: Array, forced: Array, edges: Array) -> int:
    """Fill `edges` so that the bins hold about equally many rows, and return how many edges were used.

    Run i of equal values is the sorted rows starts[i] to starts[i + 1]. `below` and `above` are the values
    on each side of a boundary. Each `forced` run begins a bin.
    """
    n_runs, n_bins = len(starts) - 1, len(edges) - len(forced)
    # A frequent value fills one bin however frequent it is. Find the size at which the bins then add up.
    size = total = starts[n_runs] / n_bins
    for _ in range(20):
        n_frequent = n_other_rows = 0
        for i in range(n_runs):
            count = starts[i + 1] - starts[i]
            n_frequent += count > size
            n_other_rows += 0 if count > size else count
        previous, size = size, n_other_rows / max(n_bins - n_frequent, 1)
        total = n_other_rows + n_frequent * size
        if size >= previous:
            break

    edges[0] = -LARGEST
    n_edges, n_forced, n_passed, filled, step = 1, 0, 0, 0.0, total / n_bins
    for i in range(n_runs):
        weight = min(float(starts[i + 1] - starts[i]), size)
        is_forced = n_forced < len(forced) and forced[n_forced] == i
        is_due = i > 0 and n_passed < n_bins - 1 and filled + weight / 2 >= (n_passed + 1) * step
        if is_forced or is_due:
            edges[n_edges] = midpoint(below[i - 1], above[i - 1])
            n_edges, n_forced, n_passed = n_edges + 1, n_forced + is_forced, n_passed + is_due
        filled += weight
    return n_edges
