"""The leader's bookkeeping: which leaves can be split, which is next, and the tree so far."""

from woodlot.compute.jit import Array, Record, inline, inner
from woodlot.compute.machine import signed, unsigned
from woodlot.compute.numeric import LARGEST, midpoint, sort_by_high_half
from woodlot.compute.peers import ADD, reduce
from woodlot.grow import draw
from woodlot.grow.criterion import is_better
from woodlot.grow.partition import children, has_out_of_bag, n_listed, rows_of
from woodlot.grow.state import NONE, SMALL_ROWS, State


@inner
def start_root(state: State) -> None:
    """Start a tree whose root is leaf 0."""
    control, root = state.control[0], state.frontier.leaves[0]
    control.n_leaves, control.n_open = 1, 0
    n_rows = state.scratch.keys[0, :1]
    n_rows[0] = state.settings[0].n_merged
    for shard in range(len(state.rows.spare)):
        n_rows[0] += state.rows.spans[0, shard, 1]
    reduce(state.settings[0].hook, n_rows, ADD)
    root.depth, root.n_rows, root.first_row, root.parent = 0, n_rows[0], 0, NONE
    draw.start_tree(state)


@inline
def is_large_enough(state: State, leaf: int) -> bool:
    settings, node = state.settings[0], state.frontier.leaves[unsigned(leaf)]
    has_room = (state.control[0].n_leaves < settings.max_leaves) & (node.depth < settings.max_depth)
    return bool(has_room & (node.n_rows >= max(settings.min_rows_split, 2 * settings.min_rows_leaf)))


@inline
def has_open_leaf(state: State) -> bool:
    return bool(state.control[0].n_open and state.control[0].n_leaves < state.settings[0].max_leaves)


@inline
def is_small(state: State, leaf: int) -> bool:
    """Whether `subtree.py` takes the leaf. Entropy has no vector form, and best first needs the queue."""
    settings = state.settings[0]
    if not settings.is_cart or settings.is_entropy or settings.is_best_first:
        return False
    return n_listed(state, leaf) <= SMALL_ROWS


@inline
def open_small_leaf(state: State, leaf: int) -> None:
    """Queue it unsearched, to be taken next."""
    if is_large_enough(state, leaf):
        state.frontier.leaves[leaf].priority = LARGEST
        _push(state, leaf)


@inner
def may_split(state: State, leaf: int) -> bool:
    if not is_large_enough(state, leaf):
        return False
    if not state.settings[0].is_cart:
        return True
    target, first, has_first = state.sparse.target, 0.0, False
    for shard in range(len(state.rows.spare)):
        rows = rows_of(state, leaf, shard)
        for i in range(len(rows)):
            if has_first and target[rows[i]] != first:
                return True
            first, has_first = target[rows[i]], True
    return False


@inner
def open_leaf(state: State, side: int) -> bool:
    """Queue the searched leaf with the best split that any part found, if there is one worth making."""
    frontier, found, settings = state.frontier, state.scratch.best, state.settings[0]
    winner = 0
    for part in range(1, state.control[0].n_parts):
        offer = found[part, side]
        if offer.feature != NONE and is_better(offer.merit, offer.rank, found[winner, side]):
            winner = part
    best, leaf = found[winner, side], frontier.searched[side]
    if best.feature == NONE or (best.gain <= settings.min_gain and not settings.is_cart):
        return False
    frontier.candidates[leaf], node = best, frontier.leaves[leaf]
    for i in range(best.n_levels):
        frontier.levels[node.first_row + i] = state.scratch.levels[winner, side, i]
    # Depth first keeps a subtree's rows in the cache.
    node.priority = best.merit if settings.is_best_first else node.depth
    _push(state, leaf)
    return True


@inner
def split_leaf(state: State, parent: int) -> None:
    """Add the leaf's candidate to the tree, and describe it in `control`. It does not move the rows."""
    control, frontier, splits = state.control[0], state.frontier, state.splits
    smaller, split = control.n_leaves, unsigned(control.n_leaves - 1)
    best, node = frontier.candidates[unsigned(parent)], frontier.leaves[unsigned(parent)]
    feature = state.binned.features[unsigned(best.feature)]
    splits.feature[split], splits.gain[split] = best.feature, best.gain
    splits.missing_left[split] = best.missing_left
    if not state.settings[0].shuffles:
        draw.promote(state, best.feature, best.gain)
    end_of_levels = splits.level_start[split]
    if feature.is_categorical:
        splits.threshold[split] = 0.0
        end_of_levels += _record_levels(state, splits.levels[end_of_levels:], best, node.first_row)
    else:
        splits.threshold[split], control.cut = _choose_threshold(state, parent, feature, best)
    splits.level_start[unsigned(smaller)] = end_of_levels

    n_left, n_right, first_row, depth = best.n_left, node.n_rows - best.n_left, node.first_row, node.depth + 1
    control.parent, control.smaller, control.smaller_is_left = parent, smaller, n_left <= n_right
    control.n_leaves += 1
    for group in range(frontier.constant.shape[1]):
        frontier.constant[unsigned(smaller), group] = frontier.constant[unsigned(parent), group]
    if node.parent != NONE:
        splits.children[unsigned(node.parent), unsigned(node.side)] = split
    leaves = children(control)
    for side in range(2):
        child = frontier.leaves[unsigned(leaves[side])]
        child.depth, child.parent, child.side = depth, split, side
        child.n_rows, child.first_row = n_right if side else n_left, first_row + side * n_left
        splits.children[split, side] = ~leaves[side]


@inline
def _choose_threshold(state: State, leaf: int, feature: Record, best: Record) -> tuple[float, int]:
    """A threshold midway through the gap between the two sides, and the first bin that it sends right."""
    if best.last_left == 0:  # only the missing values go left
        return -LARGEST, 1
    edges = state.binned.edges[unsigned(feature.first_edge) :]
    low, high = signed(best.last_left), signed(best.first_right) - 1  # the edges between the sides
    middle = midpoint(edges[unsigned(low - feature.is_exact)], edges[unsigned(high)])
    if feature.is_exact and not (state.settings[0].has_out_of_bag and has_out_of_bag(state, leaf)):
        return middle, high + 1  # no row lies in the gap
    remaining = high - low + 1  # find the first edge from the middle up, in steps that the gap alone counts
    while remaining > 1:
        low += (remaining >> 1) * (edges[unsigned(low + (remaining >> 1) - 1)] < middle)
        remaining -= remaining >> 1
    return middle if feature.is_exact else edges[unsigned(low)], low + 1


@inline
def _record_levels(state: State, levels: Array, best: Record, first_row: int) -> int:
    """Write the candidate's levels in order, and count them. It may name one several times."""
    goes_left, keys, n_levels = state.rows.goes_left, state.scratch.keys[0], 0
    for bin_index in range(state.binned.features[best.feature].n_bins):
        goes_left[bin_index] = 0
    goes_left[0] = best.missing_left
    for i in range(best.n_levels):
        bin_index = state.frontier.levels[unsigned(first_row + i)]
        keys[unsigned(n_levels)] = (bin_index - 1) << 32
        n_levels += goes_left[unsigned(bin_index)] == 0
        goes_left[unsigned(bin_index)] = 1
    sort_by_high_half(keys, n_levels, state.scratch.spare_keys[0])
    for i in range(n_levels):
        levels[i] = keys[i] >> 32
    return n_levels


@inline
def _push(state: State, leaf: int) -> None:
    heap, leaves, control = state.frontier.heap, state.frontier.leaves, state.control[0]
    at = control.n_open
    control.n_open += 1
    while at > 0 and leaves[heap[(at - 1) >> 1]].priority < leaves[leaf].priority:
        heap[at], at = heap[(at - 1) >> 1], (at - 1) >> 1
    heap[at] = leaf


@inline
def pop_best_leaf(state: State) -> int:
    heap, leaves, control = state.frontier.heap, state.frontier.leaves, state.control[0]
    control.n_open -= 1
    top, moved, at = heap[0], heap[control.n_open], 0
    while 2 * at + 1 < control.n_open:
        child = 2 * at + 1
        if child + 1 < control.n_open and leaves[heap[child + 1]].priority > leaves[heap[child]].priority:
            child += 1
        if leaves[heap[child]].priority <= leaves[moved].priority:
            break
        heap[at], at = heap[child], child
    heap[at] = moved
    return signed(top)
