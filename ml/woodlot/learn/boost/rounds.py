"""The loop that adds trees to a booster. The threads that help to grow a tree also share the passes."""

import math

from woodlot.compute import workers
from woodlot.compute.jit import inline, inner, kernel
from woodlot.compute.machine import bits_to_float, float_to_bits
from woodlot.compute.peers import ADD, MAXIMUM, reduce
from woodlot.compute.reference import by_reference
from woodlot.grow import steps
from woodlot.grow.grown import keep_splits
from woodlot.grow.state import COUNT, SUM, WEIGHT
from woodlot.learn.boost import passes
from woodlot.learn.boost.quantiles import select_residuals
from woodlot.learn.boost.state import COVER, HESSIANS, MAX_GRADIENT, MAX_HESSIAN, SQUARES, Boosting
from woodlot.learn.monotone import enforce_monotone


@kernel
def work(arrays: Boosting, part: int, generation: int) -> None:
    """Part 0 grows the trees of `jobs`. The other parts help it until this generation ends."""
    work = by_reference(arrays)
    flags, plan = work.tree.flags, work.plan[0]
    if part == 0:
        for index in range(len(work.jobs)):
            plan.round, plan.output = work.jobs[index, 0], work.jobs[index, 1]
            if plan.takes_softmax and plan.output == 0:
                _run(work, passes.SOFTMAX)
            if index == 0 or plan.subsample < 1:
                _run(work, passes.SAMPLE)
            _add_tree(work)
            _keep_tree(work, index)
        workers.dismiss(flags)
        return
    while workers.wait_for_work(flags, part, generation):
        _do_part(work, part)
        workers.finish(flags, part)


@inline
def _add_tree(work: Boosting) -> None:
    plan, settings, leaves = work.plan[0], work.tree.settings[0], work.leaves
    settings.key = plan.seed ^ (plan.round * plan.n_outputs + plan.output)
    if plan.clips_residuals:
        select_residuals(work, plan.shape, False)
        plan.residual_limit = work.selection.found[0] if work.selection.found[0] > 0 else math.inf
    _derive(work)
    _run(work, passes.PACK)
    _scale_settings(work)
    steps.grow_tree(work.tree)

    n_leaves = work.tree.control[0].n_leaves
    if plan.leaf_quantile > 0:
        select_residuals(work, plan.leaf_quantile, True)
    if plan.clips_residuals:
        _pull_from_medians(work)
    _run(work, passes.TALLY)
    _total_leaves(work, n_leaves)
    for leaf in range(n_leaves):
        _value_leaf(work, leaf)
    if settings.is_constrained:
        splits = work.tree.splits
        enforce_monotone(
            work.tree.monotone,
            splits.feature[: n_leaves - 1],
            splits.threshold,
            splits.children,
            leaves.value,
            leaves.hessian,
            leaves.order,
        )
    _run(work, passes.ADD)


@inner
def _derive(work: Boosting) -> None:
    plan, tallies = work.plan[0], work.tallies
    _run(work, passes.DERIVE)
    _total_tallies(work, MAX_GRADIENT, MAX_HESSIAN, MAXIMUM)
    # Below these floors nothing is left to learn, and the scales would overflow.
    plan.max_gradient = max(1e-140, bits_to_float(tallies[0, MAX_GRADIENT]))
    plan.max_hessian = max(1e-12 * plan.min_hessian + 1e-140, bits_to_float(tallies[0, MAX_HESSIAN]))


@inner
def _total_tallies(work: Boosting, first: int, last: int, operation: int) -> None:
    """Gather these tallies of all shards, on all machines, in shard 0's."""
    totals = work.tallies[0]
    for shard in range(1, len(work.tallies)):
        for tally in range(first, last + 1):
            own = work.tallies[shard, tally]
            totals[tally] = totals[tally] + own if operation == ADD else max(totals[tally], own)
    reduce(work.tree.settings[0].hook, totals[first : last + 1], operation)


@inline
def _total_leaves(work: Boosting, n_leaves: int) -> None:
    sums = work.leaves.sums
    for shard in range(1, len(sums)):
        for leaf in range(n_leaves):
            for word in range(sums.shape[2]):
                sums[0, leaf, word] += sums[shard, leaf, word]
    reduce(work.tree.settings[0].hook, sums[0, :n_leaves], ADD)
    for leaf in range(n_leaves):
        sums[0, leaf, COUNT] = work.tree.frontier.leaves[leaf].n_rows
        if work.plan[0].hessian_room == 1:
            sums[0, leaf, WEIGHT] = sums[0, leaf, COUNT] * int(work.plan[0].sum_room)


@inline
def _scale_settings(work: Boosting) -> None:
    """Express the penalties and the noise in the integers of this tree."""
    plan, settings = work.plan[0], work.tree.settings[0]
    _total_tallies(work, SQUARES, HESSIANS, ADD)
    squares, hessians = work.tallies[0, SQUARES], work.tallies[0, HESSIANS]
    hessian_scale = plan.hessian_room / plan.max_hessian
    settings.l1 = min(plan.l1 * plan.gradient_room / plan.max_gradient, 2.0**63)
    settings.l2 = min(plan.l2 * hessian_scale, 1e100)
    settings.min_weight_leaf = max(1.0, plan.min_hessian * hessian_scale)
    settings.noise = squares / max(hessians, 1) * plan.gradient_room**2 / plan.hessian_room


@inline
def _pull_from_medians(work: Boosting) -> None:
    """Huber's leaf is its median, and then one step on the clipped residuals around it (Friedman, 2001)."""
    rows, plan, leaf_of_row = work.rows, work.plan[0], work.tree.rows.leaf_of_row
    for row in range(len(leaf_of_row)):
        residual = rows.target[row] - rows.raw_scores[0, row] - work.selection.found[leaf_of_row[row]]
        pull = min(max(residual, -plan.residual_limit), plan.residual_limit)
        rows.gradient[row] = pull * rows.weight[row] if len(rows.weight) else pull
        plan.max_gradient = max(plan.max_gradient, abs(rows.gradient[row]))
    work.tallies[0, MAX_GRADIENT] = float_to_bits(plan.max_gradient)
    _total_tallies(work, MAX_GRADIENT, MAX_GRADIENT, MAXIMUM)
    plan.max_gradient = bits_to_float(work.tallies[0, MAX_GRADIENT])


@inline
def _value_leaf(work: Boosting, leaf: int) -> None:
    """The sums here have full precision, so the grower's rounding affects splits but never values."""
    plan, sums = work.plan[0], work.leaves.sums
    gradient = sums[0, leaf, SUM] / (plan.sum_room / plan.max_gradient)
    hessian = max(sums[0, leaf, WEIGHT], 1) / (plan.sum_room / plan.max_hessian) + plan.l2
    step = (gradient - min(max(gradient, -plan.l1), plan.l1)) / hessian
    if plan.leaf_quantile > 0:
        step = work.selection.found[leaf] + (step if plan.clips_residuals else 0.0)
    work.leaves.value[leaf] = min(max(step * plan.learning_rate, -plan.max_step), plan.max_step)
    work.leaves.hessian[leaf] = hessian


@inline
def _keep_tree(work: Boosting, index: int) -> None:
    grown, plan, sums = work.grown, work.plan[0], work.leaves.sums[0]
    n_splits, first = work.tree.control[0].n_leaves - 1, grown.split_start[index]
    gradient_scale, grown.output[index] = plan.gradient_room / plan.max_gradient, plan.output
    gain_unit = plan.hessian_room / plan.max_hessian / gradient_scale / gradient_scale
    keep_splits(work.tree, grown, index, gain_unit)
    for leaf in range(n_splits + 1):
        at = first + index + leaf
        grown.value[at, 0], grown.n_samples[at] = work.leaves.value[leaf], sums[leaf, COUNT]
        is_weighted = len(work.rows.weight) > 0
        grown.cover[at] = (
            max(sums[leaf, COVER], 1) / plan.weight_scale if is_weighted else max(sums[leaf, COUNT], 1)
        )


@inner
def _run(work: Boosting, step: int) -> None:
    control, flags, n_parts = work.tree.control[0], work.tree.flags, len(work.tallies)
    control.step, control.n_parts = step, n_parts
    part = workers.post(flags, n_parts)
    while part != workers.ALL_DONE:
        passes.pass_over(work, part)
        part = workers.next_part(flags, part, n_parts)


@inline
def _do_part(work: Boosting, part: int) -> None:
    if work.tree.control[0].step < steps.N_STEPS:
        steps.do_part(work.tree, part)
    else:
        passes.pass_over(work, part)
