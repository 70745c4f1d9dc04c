"""Weighted quantiles of the residuals, for the losses whose best leaf is not a Newton step.

This is a radix select: it finds the answer's bits from the top, 8 at a time, by summing the weight at each
digit. Nothing is sorted, and the order of the rows cannot matter. In decimal, for the 4th of 5 values:

    12 31 35 38 70     first digit   1: one row, 3: three, 7: one    → 3, and the 3rd of those
       31 35 38        second digit  1: one, 5: one, 8: one          → 38
"""

import math

from woodlot.compute.jit import inline, inner
from woodlot.compute.machine import bits_to_float, signed
from woodlot.compute.numeric import sortable_bits
from woodlot.compute.peers import ADD, reduce
from woodlot.learn.boost.state import DIGIT_BITS, Boosting

DIGITS = 1 << DIGIT_BITS
SIGN = -1 << 63


@inner
def select_residuals(work: Boosting, share: float, by_leaf: bool) -> None:
    """Fill `selection.found` with a quantile for each leaf, or with one of all the absolute residuals."""
    selection, in_sample, leaf_of_row = work.selection, work.tree.rows.in_sample, work.tree.rows.leaf_of_row
    running, weights, prefix, weight = selection.rows, selection.weights, selection.prefix, work.rows.weight
    target, raw_score, weight_scale = work.rows.target, work.rows.raw_scores[0], work.plan[0].weight_scale
    n_groups, n_running = work.tree.control[0].n_leaves if by_leaf else 1, 0
    for row in range(len(in_sample)):
        running[n_running] = row
        n_running += in_sample[row]
    for shift in range(64 - DIGIT_BITS, -1, -DIGIT_BITS):
        is_first, n_kept = shift + DIGIT_BITS == 64, 0
        for i in range(n_running):
            row = running[i]
            residual, group = target[row] - raw_score[row], leaf_of_row[row] * by_leaf
            digits = sortable_bits(residual if by_leaf else abs(residual)) >> shift
            if is_first or digits >> DIGIT_BITS == prefix[group]:
                weights[group, digits & (DIGITS - 1)] += (
                    signed(weight[row] * weight_scale) if len(weight) else 1
                )
                running[n_kept] = row
                n_kept += 1
        n_running = n_kept
        reduce(work.tree.settings[0].hook, weights[:n_groups], ADD)
        for group in range(n_groups):
            _settle_digit(work, group, share, is_first)
    for group in range(n_groups):
        bits = prefix[group]
        selection.found[group] = bits_to_float(bits ^ SIGN if bits < 0 else ~bits)


@inline
def _settle_digit(work: Boosting, group: int, share: float, is_first: bool) -> None:
    weights, wanted, prefix = work.selection.weights[group], work.selection.wanted, work.selection.prefix
    if is_first:
        total = 0
        for digit in range(DIGITS):
            total += weights[digit]
        wanted[group] = min(max(math.ceil(share * total), 1), total)
    # A group with no weight gets the quantile 0.0.
    digit = DIGITS // 2 if is_first and not wanted[group] else 0
    while weights[digit] < wanted[group]:
        wanted[group] -= weights[digit]
        digit += 1
    # The first digit carries the sign, as the shifts of `sortable_bits` do.
    prefix[group] = (
        digit - DIGITS * (digit >= DIGITS // 2) if is_first else prefix[group] << DIGIT_BITS | digit
    )
    for digit in range(DIGITS):
        weights[digit] = 0
