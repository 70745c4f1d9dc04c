"""The loop that grows a tree, and the steps that its leader shares with the workers.

    DEAL           put each shard's rows in the root
    repeat, for the best leaf:
      PARTITION    by shard: divide the leaf's rows, and sum the smaller child's histogram
      SEARCH       by feature: add up the shards' histograms, subtract for the larger child, search both
    LABEL          note each row's leaf

CART queues a small leaf unsearched, and its own loop in `learn/batch.py` hands that to `subtree.py`.

SUM is PARTITION's summing alone, for the root. On a cluster every machine runs this loop on its own rows, and
ABSORB adds up the shards first. The machines then add their histograms, and so all make the same choices.
"""

from woodlot.compute import workers
from woodlot.compute.jit import inline, inner
from woodlot.grow import accumulate, draw, frontier, labels, partition, symmetric
from woodlot.grow.scan import scan_blocks
from woodlot.grow.sparse import search_drawn
from woodlot.grow.state import NONE, State

DEAL, PARTITION, SUM, ABSORB, SEARCH, LABEL, N_STEPS = range(7)

# Below these sizes, handing work to another core costs more than doing it.
MIN_ROWS_SHARED = 2000
MIN_ROWS_BY_SHARD = 1500
MIN_UPDATES_SHARED = 3000


@inner
def grow_tree(state: State) -> None:
    start_tree(state)
    if state.settings[0].is_symmetric:
        _grow_symmetric(state)
    while frontier.has_open_leaf(state):
        split(state, frontier.pop_best_leaf(state))
    finish_tree(state)


@inline
def start_tree(state: State) -> None:
    state.control[0].summed, state.control[0].by_shard = NONE, False
    _run(state, DEAL, len(state.rows.spare) > 1)
    frontier.start_root(state)
    _examine_alone(state, 0)


@inline
def finish_tree(state: State) -> None:
    _run(state, LABEL, len(state.rows.spare) > 1)


@inline
def _grow_symmetric(state: State) -> None:
    control, settings, cut, explained = state.control[0], state.settings[0], state.dense.depth_cut[0], 0.0
    for depth in range(settings.max_depth):
        if settings.shuffles:
            draw.start_node(state, 0, 0)
            draw.draw_features(state, 0, 0, settings.n_drawn)
        symmetric.choose_depth_cut(state, explained, cut)
        if cut.feature == NONE:
            return
        explained += cut.gain
        for leaf in range(control.n_leaves):
            state.frontier.leaves[leaf].depth = depth  # even if it could not take the earlier cuts
            if not frontier.is_large_enough(state, leaf):
                continue
            if symmetric.adopt_depth_cut(state, leaf, cut):
                split(state, leaf)
            elif depth + 1 < settings.max_depth:
                _plan_sums(state, NONE, False)
                _search(state, leaf, NONE)


@inner
def split(state: State, leaf: int) -> None:
    control, leaves = state.control[0], state.frontier.leaves
    n_visited = len(state.rows.labels) if len(state.rows.labels) else leaves[leaf].n_rows
    is_shared = len(state.rows.spare) > 1 and n_visited >= MIN_ROWS_SHARED
    frontier.split_leaf(state, leaf)
    feature = state.binned.features[state.frontier.candidates[leaf].feature]
    if feature.is_compressed:
        partition.expand_column(state, feature)
    smaller, larger = control.smaller, control.parent
    # The pool's last slot is shared, so a parent there has no histogram to subtract from.
    is_together = larger < len(state.dense.pool) - 1 or not _has_blocks(state)
    is_wanted = is_together and frontier.is_large_enough(state, larger)
    _plan_sums(state, smaller if is_wanted else NONE, True)
    _run(state, PARTITION, is_shared)
    if is_wanted:
        _search(state, smaller, larger)
    elif not is_together:
        _examine_alone(state, smaller)
        _examine_alone(state, larger)


@inline
def _has_blocks(state: State) -> bool:
    return len(state.dense.blocks.features) > 0


@inline
def _plan_sums(state: State, leaf: int, subtracts: bool) -> None:
    control = state.control[0]
    control.summed, control.subtracts = leaf if _has_blocks(state) else NONE, subtracts
    has_shards = control.summed != NONE and len(state.rows.spare) > 1
    control.by_shard = has_shards and state.frontier.leaves[leaf].n_rows >= MIN_ROWS_BY_SHARD


@inner
def _examine_alone(state: State, leaf: int) -> None:
    """Search a leaf whose histogram cannot be had by subtraction."""
    if frontier.is_large_enough(state, leaf):
        _plan_sums(state, leaf, False)
        if state.control[0].by_shard:
            _run(state, SUM, True)
        _search(state, leaf, NONE)


@inner
def _search(state: State, first: int, second: int) -> None:
    """Find the best splits of up to two leaves, and queue those that have one."""
    control, settings, searched = state.control[0], state.settings[0], state.frontier.searched
    searched[0], searched[1] = first, second
    n_features, n_rows = len(state.binned.features), 0
    for side in range(2):
        if searched[side] != NONE and frontier.is_small(state, searched[side]):
            frontier.open_small_leaf(state, searched[side])
            searched[side] = NONE
        if searched[side] != NONE and frontier.may_split(state, searched[side]):
            n_rows += state.frontier.leaves[searched[side]].n_rows
            draw.start_node(state, side, searched[side])
        else:
            searched[side] = NONE
    control.first_drawn, control.last_drawn = 0, settings.n_drawn
    if settings.hook and control.summed != NONE:
        _run(state, ABSORB, True)
        accumulate.add_other_machines(state)
    if settings.is_symmetric:
        _run(state, SEARCH, n_rows * n_features + state.dense.blocks.first_cell[-1] >= MIN_UPDATES_SHARED)
        return
    while searched[0] != NONE or searched[1] != NONE:
        for side in range(2):
            if searched[side] != NONE and settings.shuffles:
                draw.draw_features(state, side, control.first_drawn, control.last_drawn)
        n_updates = n_rows * (control.last_drawn - control.first_drawn) + state.dense.blocks.first_cell[-1]
        _run(state, SEARCH, n_updates >= MIN_UPDATES_SHARED)
        # When none of the drawn features can split a node, CART draws more until one can.
        for side in range(2):
            draws_on = settings.is_cart and control.last_drawn < state.frontier.n_live[side]
            if searched[side] != NONE and (frontier.open_leaf(state, side) or not draws_on):
                searched[side] = NONE
        control.first_drawn, control.last_drawn = control.last_drawn, control.last_drawn + 1


@inner
def _run(state: State, step: int, is_shared: bool) -> None:
    control, flags = state.control[0], state.flags
    n_parts = len(flags) if is_shared else 1
    control.step, control.n_parts = step, n_parts
    part = workers.post(flags, n_parts)
    while part != workers.ALL_DONE:
        do_part(state, part)
        part = workers.next_part(flags, part, n_parts)


@inner
def do_part(state: State, part: int) -> None:
    control = state.control[0]
    if control.step in (ABSORB, SEARCH):
        _search_part(state, part)
        return
    for shard in range(part, len(state.rows.spare), control.n_parts):
        if control.step != SUM:
            _divide_rows(state, control.step, shard)
        if control.by_shard and control.step in (PARTITION, SUM):
            accumulate.sum_shard(state, part, shard)


@inline
def _divide_rows(state: State, step: int, shard: int) -> None:
    if len(state.rows.labels):
        if step == DEAL:
            labels.deal_rows(state, shard)
        elif step == PARTITION:
            labels.split_rows(state, shard)
        else:
            labels.label_rows(state, shard)
    elif step == DEAL:
        partition.deal_rows(state, shard)
    elif step == PARTITION:
        partition.split_rows(state, shard)
    else:
        partition.label_rows(state, shard)


@inline
def _search_part(state: State, part: int) -> None:
    """One machine absorbs and searches in one step. With more, they exchange their sums in between."""
    control, searched, first_block = state.control[0], state.frontier.searched, state.dense.blocks.first_block
    searches, has_sums = control.step == SEARCH, control.summed != NONE
    for side in range(2):
        state.scratch.best[part, side].feature = NONE
    n_stacks, is_symmetric = len(first_block) - 1, state.settings[0].is_symmetric
    start, end = n_stacks * part // control.n_parts, n_stacks * (part + 1) // control.n_parts
    # A pass at a time, so that its cells are searched while still in the cache.
    while start < end:
        stop = min(accumulate.end_of_pass(state, start), end)
        if has_sums and not (searches and state.settings[0].hook):
            accumulate.absorb(state, part, start, stop)
        if has_sums and searches and control.subtracts:
            accumulate.subtract(state, start, stop)
        for side in range(2 if searches else 0):
            if searched[side] != NONE and is_symmetric:
                symmetric.add_depth_gains(state, searched[side], first_block[start], first_block[stop])
            elif searched[side] != NONE:
                scan_blocks(state, part, side, first_block[start], first_block[stop])
        start = stop
    for side in range(2 if searches else 0):
        if searched[side] != NONE and not is_symmetric and len(state.sparse.statistics):
            search_drawn(state, part, side)
