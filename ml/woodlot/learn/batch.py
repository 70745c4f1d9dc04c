"""Grow several CART trees in one call. On a small table, Python's work around a tree would outlast it."""

from typing import NamedTuple

import numpy as np

from woodlot.compute import workers
from woodlot.compute.jit import Array, inline, kernel
from woodlot.compute.lanes import lane, load, store, with_lane
from woodlot.compute.machine import unsigned
from woodlot.compute.reference import by_reference
from woodlot.grow import frontier, steps
from woodlot.grow.grown import keep_splits
from woodlot.grow.state import CELL, COUNT, LABEL, State
from woodlot.grow.subtree import grow_subtree
from woodlot.learn.leaves import Sample
from woodlot.trees.trees import Trees


class Rows(NamedTuple):
    """The table's rows. The grower knows equal ones as one: see `merging.py`."""

    statistics: Array  # int64[n_rows, CELL]
    target: Array
    weight: Array
    merged_into: Array  # uint32: the grower's row


class Batch(NamedTuple):
    tree: State
    rows: Rows
    keys: Array  # int64[n_trees]: each tree's stream of random draws
    counts: Array  # uint8[n_trees, n_rows]: how often the tree drew the row
    gain_unit: float
    drawn: Array  # uint32[n_rows + 1]: room to list one tree's rows
    # The results. Here leaves count through all the trees.
    grown: Trees
    sample: Sample
    leaf_of_row: Array  # uint32[n_trees, n_rows]; empty unless the rows that were not drawn are routed


@kernel
def grow_batch(arrays: Batch, part: int, generation: int) -> None:
    """Part 0 grows the trees. The other parts help it until this generation ends."""
    batch = by_reference(arrays)
    state, n_sampled = batch.tree, 0
    if part == 0:
        for index in range(len(batch.keys)):
            drawn = batch.drawn[: _list_drawn(batch.counts[index], batch.drawn)]
            state.settings[0].key = batch.keys[index]
            _enter_rows(batch, drawn, batch.counts[index])
            _grow_tree(state)
            keep_splits(state, batch.grown, index, batch.gain_unit)
            _keep_rows(batch, index, drawn, n_sampled)
            n_sampled += len(drawn)
        workers.dismiss(state.flags)
        return
    while workers.wait_for_work(state.flags, part, generation):
        steps.do_part(state, part)
        workers.finish(state.flags, part)


@inline
def _list_drawn(counts: Array, drawn: Array) -> int:
    n_drawn = 0
    for row in range(len(counts)):
        drawn[unsigned(n_drawn)] = row
        n_drawn += counts[row] > 0
    return n_drawn


@inline
def _enter_rows(batch: Batch, drawn: Array, counts: Array) -> None:
    """A row drawn several times weighs that much more, but is one row to the limits on a node's size.

    Merged rows whose targets differ get the target NaN, which equals no other.
    """
    state, settings = batch.tree, batch.tree.settings[0]
    in_sample, statistics, target = state.rows.in_sample, state.sparse.statistics, state.sparse.target
    given, given_target, merged_into = batch.rows.statistics, batch.rows.target, batch.rows.merged_into
    for merged in range(len(in_sample)):
        in_sample[merged] = 0
    n_merged, has_labels = 0, settings.n_classes > 0
    for i in range(len(drawn)):
        row, merged = drawn[i], merged_into[drawn[i]]
        own, has_others = load(given, row * CELL, CELL), in_sample[merged]
        sums = with_lane(own * counts[row], COUNT, 1) + load(statistics, merged * CELL, CELL) * has_others
        store(statistics, merged * CELL, with_lane(sums, LABEL, lane(own, LABEL)) if has_labels else sums)
        target[merged] = np.nan if has_others & (target[merged] != given_target[row]) else given_target[row]
        in_sample[merged], n_merged = 1, n_merged + has_others
    settings.n_merged = n_merged


@inline
def _grow_tree(state: State) -> None:
    steps.start_tree(state)
    while frontier.has_open_leaf(state):
        leaf = frontier.pop_best_leaf(state)
        if frontier.is_small(state, leaf):
            grow_subtree(state, leaf)
        else:
            steps.split(state, leaf)
    steps.finish_tree(state)


@inline
def _keep_rows(batch: Batch, index: int, drawn: Array, n_before: int) -> None:
    rows, counts, first_leaf = batch.rows, batch.counts[index], batch.grown.split_start[index] + index
    leaf_of_merged, merged_into = batch.tree.rows.leaf_of_row, rows.merged_into
    leaf, target, weight = (
        batch.sample.leaf[n_before:],
        batch.sample.target[n_before:],
        batch.sample.weight[n_before:],
    )
    for i in range(len(drawn)):
        row = drawn[i]
        leaf[i] = first_leaf + leaf_of_merged[merged_into[row]]
        target[i], weight[i] = rows.target[row], counts[row] * rows.weight[row]
    for row in range(batch.leaf_of_row.shape[1]):
        batch.leaf_of_row[index, row] = first_leaf + leaf_of_merged[merged_into[row]]
