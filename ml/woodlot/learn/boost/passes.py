"""The passes over a shard's rows before and after each tree. Each is a plain loop, so that it vectorises.

SOFTMAX  with many classes, turn the raw scores into the round's probabilities
SAMPLE   choose the round's rows
DERIVE   compute each row's gradient and hessian
PACK     round them to the integers that the grower sums
         (the tree is grown)
TALLY    sum them by leaf at full precision, for the leaves' values
ADD      add each leaf's value to its rows' raw scores
"""

import numpy as np

from woodlot.compute.draws import random_fraction
from woodlot.compute.jit import Array, inline, inner
from woodlot.compute.machine import float_to_bits, signed, unsigned
from woodlot.grow.dense import COUNT_BITS
from woodlot.grow.partition import CHUNK
from woodlot.grow.state import CELL, COUNT, SUM, WEIGHT
from woodlot.grow.steps import N_STEPS
from woodlot.learn.boost.losses import differentiate
from woodlot.learn.boost.state import COPIES, COVER, HESSIANS, MAX_GRADIENT, MAX_HESSIAN, SQUARES, Boosting
from woodlot.predict.links import softmax_rows

SOFTMAX, SAMPLE, DERIVE, PACK, TALLY, ADD = range(N_STEPS, N_STEPS + 6)


@inner
def pass_over(work: Boosting, shard: int) -> None:
    step, n_rows, n_shards = work.tree.control[0].step, len(work.rows.target), len(work.tallies)
    for tally in range(HESSIANS + 1):
        work.tallies[shard, tally] = 0
    sums = work.leaves.sums[shard * COPIES : (shard + 1) * COPIES]
    for copy in range(COPIES if step == TALLY else 0):
        for leaf in range(work.tree.control[0].n_leaves):
            for word in range(CELL):
                sums[copy, leaf, word] = 0
    for start in range(shard * CHUNK, n_rows, n_shards * CHUNK):
        stop = min(start + CHUNK, n_rows)
        if step == SOFTMAX:  # The gradients are spent, and serve as working space.
            softmax_rows(work.rows.raw_scores, start, stop, work.rows.scores, work.rows.gradient[start:stop])
        elif step == SAMPLE:
            _sample(work, start, stop)
        elif step == DERIVE:
            _derive(work, start, stop, work.tallies[shard])
        elif step == PACK:
            _pack(work, start, stop, work.tallies[shard])
        elif step == TALLY:
            _tally(work, start, stop, sums)
        else:
            _add(work, start, stop)


@inner
def _sample(work: Boosting, start: int, stop: int) -> None:
    """The trees of one round share their rows."""
    is_training, in_sample = work.rows.is_training[start:stop], work.tree.rows.in_sample[start:stop]
    key, share = ~work.plan[0].seed ^ (work.plan[0].round << 32), work.plan[0].subsample
    row = work.plan[0].first_row + start
    for i in range(len(in_sample)):
        in_sample[i] = is_training[i] & (random_fraction(key, row + i) < share)


@inner
def _derive(work: Boosting, start: int, stop: int, tallies: Array) -> None:
    rows, plan = work.rows, work.plan[0]
    gradient, hessian, weight = rows.gradient[start:stop], rows.hessian[start:stop], rows.weight[start:stop]
    differentiate(plan, rows.scores[plan.output, start:stop], rows.target[start:stop], gradient, hessian)
    for i in range(len(weight)):
        gradient[i] *= weight[i]
        hessian[i] *= weight[i]
    tallies[MAX_GRADIENT] = max(tallies[MAX_GRADIENT], _largest(gradient))
    tallies[MAX_HESSIAN] = max(tallies[MAX_HESSIAN], _largest(hessian))


@inline
def _largest(values: Array) -> int:
    """The largest magnitude, as its bits: they order as the floats do, and the loop vectorises."""
    bits = 0
    for i in range(len(values)):
        bits = max(bits, float_to_bits(abs(values[i])))
    return bits


@inner
def _pack(work: Boosting, start: int, stop: int, tallies: Array) -> None:
    """Fill `dense.words` and `sparse.statistics`, and sum gradient² and hessian for `settings.noise`."""
    plan, settings, words = work.plan[0], work.tree.settings[0], work.tree.dense.words
    gradient, hessian = work.rows.gradient[start:stop], work.rows.hessian[start:stop]
    in_sample = work.tree.rows.in_sample[start:stop]
    square_scale, total_scale, squares, hessians = 2**15 / plan.max_gradient, 2**30 / plan.max_hessian, 0, 0
    for i in range(len(gradient)):
        squares += int(np.int32((gradient[i] * square_scale) ** 2)) * in_sample[i]
        hessians += int(np.int32(hessian[i] * total_scale)) * in_sample[i]
    tallies[SQUARES] += squares
    tallies[HESSIANS] += hessians

    scales = plan.gradient_room / plan.max_gradient, plan.hessian_room / plan.max_hessian
    key, dither, sum_shift, row = ~settings.key, plan.dither, settings.sum_shift, plan.first_row + start
    first, last = words[0, start:stop], words[-1, start:stop]
    if len(words) == 1:
        for i in range(len(first)):
            total, weight = _rounded(gradient[i], hessian[i], scales, dither, key, row + i)
            first[i] = (total << sum_shift) + (weight << COUNT_BITS) + 1
    else:
        for i in range(len(first)):
            total, weight = _rounded(gradient[i], hessian[i], scales, dither, key, row + i)
            first[i], last[i] = (weight << COUNT_BITS) + 1, total
    statistics = work.tree.sparse.statistics[start:stop]
    for i in range(len(statistics)):
        total, weight = _rounded(gradient[i], hessian[i], scales, dither, key, row + i)
        statistics[i, COUNT], statistics[i, WEIGHT], statistics[i, SUM] = 1, weight, total


@inline
def _rounded(
    gradient: float, hessian: float, scales: tuple[float, float], dither: float, key: int, row: int
) -> tuple[int, int]:
    """With few bits the rounding is stochastic, so that its errors cancel in a sum."""
    offset = 0.5 + dither * (random_fraction(key, row) - 0.5)
    return signed(np.floor(gradient * scales[0] + offset)), signed(hessian * scales[1] + offset)


@inner
def _tally(work: Boosting, start: int, stop: int, sums: Array) -> None:
    """The grower has counted the rows, and where every hessian is 1 that gives their sum too."""
    rows, plan = work.rows, work.plan[0]
    _sum_by_leaf(work, rows.gradient[start:stop], start, plan.sum_room / plan.max_gradient, sums, SUM)
    if plan.hessian_room > 1:
        _sum_by_leaf(work, rows.hessian[start:stop], start, plan.sum_room / plan.max_hessian, sums, WEIGHT)
    _sum_by_leaf(work, rows.weight[start:stop], start, plan.weight_scale, sums, COVER)


@inline
def _sum_by_leaf(work: Boosting, values: Array, start: int, scale: float, sums: Array, word: int) -> None:
    leaf_of_row, in_sample = work.tree.rows.leaf_of_row[start:], work.tree.rows.in_sample[start:]
    for i in range(len(values)):
        sums[unsigned(i & (COPIES - 1)), leaf_of_row[i], word] += signed(in_sample[i]) * signed(
            values[i] * scale
        )


@inner
def _add(work: Boosting, start: int, stop: int) -> None:
    raw_score, value = work.rows.raw_scores[work.plan[0].output, start:stop], work.leaves.value
    leaf_of_row = work.tree.rows.leaf_of_row[start:stop]
    for i in range(len(raw_score)):
        raw_score[i] += value[leaf_of_row[i]]
