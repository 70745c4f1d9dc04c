"""Everything that the grower reads and writes, as arrays. `__init__.py` has a picture of the layout.

Each row contributes integer statistics: a count of 1, a weight and a sum. For CART the sum is the weighted,
centred target; for boosting the weight is the hessian and the sum the gradient. Integers add up the same in
any order, so the tree does not depend on how the rows are divided among threads or machines.
"""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array
from woodlot.grow.binning import BYTE_BINS, BinnedData

# The int64 words of a row's statistics, and of a cell (one bin) of a sparse histogram:
#
#     row    │ COUNT = 1 │ WEIGHT │ SUM │ SQUARE, or LABEL │
#     cell   │ COUNT     │ WEIGHT │ SUM │ SQUARE           │ with labels: the weight of each class present │
COUNT, WEIGHT, SUM, SQUARE, FIRST_CLASS = 0, 1, 2, 3, 4
LABEL = SQUARE  # a row with a label has no square
TOTAL, LEFT = 0, 1  # the rows of `Scratch.sums`
CELL = 4  # the words of a row's statistics, which one vector addition adds
LANES = 8  # features in a block of the dense histogram
STACK_CELLS = BYTE_BINS * LANES
STACKS_PER_PASS = 4  # 64 KB of cells; more would fall out of the first-level cache
NO_LEAF = 255  # the label of the places beyond the last row
SMALL_ROWS = 32  # the most items of `small.py`
GROUP = 64  # bytes compared at once
RUN = 256  # cuts scored in one batch
NONE = -1

SETTINGS = np.dtype(
    [
        ("key", np.int64),  # the tree's stream of random draws
        ("hook", np.int64),  # `Peers.hook`, the all-reduce function; 0 on a single machine
        ("max_depth", np.int64),
        ("max_leaves", np.int64),
        ("min_rows_split", np.int64),
        ("min_rows_leaf", np.int64),
        ("min_rows_level", np.int64),  # a level with fewer rows in a node is not ranked by its own mean
        ("n_usable", np.int64),  # features drawn for the tree
        ("n_drawn", np.int64),  # those of them tried at a node
        ("n_merged", np.int64),  # sampled rows that are not listed, since an equal row counts for them
        ("n_classes", np.int64),  # 0 unless the rows have labels
        ("weight_shift", np.int64),  # see `dense.py`
        ("sum_shift", np.int64),
        ("min_weight_leaf", np.float64),
        ("min_gain", np.float64),  # boosting: a gain this small may be rounding error
        ("l1", np.float64),
        ("l2", np.float64),
        ("jitter", np.float64),  # see `symmetric.py`
        ("noise", np.float64),  # boosting: the gain that one split of pure noise can expect
        ("square_scale", np.float64),  # CART: turns a SQUARE word into the units of sum² / weight
        ("is_cart", np.bool_),  # splits until the leaves are pure, even through splits that gain nothing
        ("is_entropy", np.bool_),
        ("is_best_first", np.bool_),
        ("is_symmetric", np.bool_),
        ("is_constrained", np.bool_),  # by an L1 penalty or a monotone constraint
        ("shuffles", np.bool_),  # tries the features in random order, which also breaks ties
        ("has_out_of_bag", np.bool_),  # out-of-bag rows are routed to their leaves too
    ],
    align=True,
)

CANDIDATE = np.dtype(
    [
        ("merit", np.float64),  # the gain, less the cardinality penalty
        ("gain", np.float64),
        ("feature", np.int32),  # NONE when no split was found
        ("rank", np.int32),  # the feature's place in the draw; the earliest wins a tie
        ("last_left", np.uint32),  # the occupied bins on each side of a numeric cut
        ("first_right", np.uint32),
        ("n_left", np.int32),
        ("n_levels", np.int32),
        ("missing_left", np.bool_),
    ],
    align=True,
)

DEPTH_CUT = np.dtype(
    [
        ("merit", np.float64),
        ("gain", np.float64),
        ("feature", np.int64),  # NONE when no cut was found
        ("block", np.int64),
        ("lane", np.int64),
        ("last_left", np.int64),  # the last bin on the left; of a category, the only one
        ("missing_left", np.bool_),
    ],
    align=True,
)

LEAF = np.dtype(
    [
        ("priority", np.float64),
        ("depth", np.int32),
        ("n_rows", np.int32),  # on all machines
        ("first_row", np.int32),  # how many of the sample's rows lie in leaves to the left
        ("parent", np.int32),
        ("side", np.int32),
    ],
    align=True,
)

# The items of `small.py`. One record, so that one register addresses all of it.
_ROOM = SMALL_ROWS + LANES
SMALL = np.dtype(
    [
        ("items", np.int64, (_ROOM, CELL)),
        ("bins", np.int64, _ROOM),
        ("keys", np.int64, _ROOM),
        ("level_groups", np.int64, _ROOM),  # the group of each item's level
        ("between", np.float64, _ROOM),  # that level's share of the variance between levels
        ("through_class", np.int64, _ROOM * LANES),  # a cut's left weight in a class and all before it
        ("classes", np.int64, _ROOM),  # the weight of each class in the node
        ("rows", np.uint32, _ROOM),  # of the whole subtree
        ("row_of_item", np.uint32, _ROOM),
        ("stack", np.int64, (_ROOM, 3)),
        ("totals", np.int64, CELL),
        ("everything", np.int64),  # the group of all the items
        ("n_items", np.int64),
        ("n_classes", np.int64),
        ("padding", np.int64),  # to a whole cache line
    ]
)

# The current step: what the leader tells its workers, and its own counters.
CONTROL = np.dtype(
    [
        ("step", np.int64),
        ("n_parts", np.int64),
        ("parent", np.int64),  # the leaf being split; the larger child keeps its number
        ("smaller", np.int64),  # the new leaf
        ("cut", np.int64),  # the first bin that goes right
        ("first_drawn", np.int64),  # the range of `Frontier.draw` to search
        ("last_drawn", np.int64),
        ("summed", np.int64),  # the leaf whose histogram is summed from its rows, or NONE
        ("n_leaves", np.int64),
        ("n_open", np.int64),
        ("n_draws", np.int64),
        ("subtracts", np.bool_),  # the parent's histogram becomes the larger child's
        ("by_shard", np.bool_),  # the summing is divided by rows, rather than by features
        ("smaller_is_left", np.bool_),
    ],
    align=True,
)


class RowPartition(NamedTuple):
    """Shard s has list s of sampled rows and n_shards + s of out-of-bag ones. A leaf is a span of each."""

    in_sample: Array  # uint8[n_rows]
    lists: Array  # uint32[2 * n_shards, capacity]
    spans: Array  # uint32[max_leaves, 2 * n_shards, 2]
    spare: Array  # uint32[n_shards, capacity]
    goes_left: Array  # uint8[most_bins], for the categorical split at hand
    leaf_of_row: Array  # uint32[n_rows]
    labels: Array  # uint8[n_rows, rounded up to GROUP]; empty unless rows are divided as in `labels.py`
    moved: Array  # int64[n_shards, GROUP]: a bit for each row of a chunk that was just labelled anew
    column: Array  # uint8[n_rows]: the bins of the split at hand, if its feature is compressed


class Blocks(NamedTuple):
    """The features of the dense histogram, and their bins row by row. See `blocks.py`."""

    features: Array  # int32[n_blocks * LANES]; NONE in a lane that is unused
    is_sparse: Array  # bool[n_features]: searched the sparse way instead
    first_cell: Array  # int64[n_blocks + 1]
    lowest: Array  # int64[n_blocks]: the bin that is digit 0; it is 1 where no value is missing
    scale: Array  # int64[n_blocks]: what the block's digit is multiplied by in its stack's byte
    first_block: Array  # int64[n_stacks + 1]
    level_bins: Array  # int64[n_blocks]: the most bins that one of the block's categories has, or 0
    bins: Array  # uint8[n_passes, n_rows, up to STACKS_PER_PASS * LANES]
    n_lanes: Array  # int64[n_byte_stacks]: how many a stack uses. Any later stacks are of rare features:
    zero_cell: Array  # int64[n_blocks * LANES]: the cell that no entry is kept for
    first_entry: Array  # int64[n_rare_stacks, n_rows + 1]
    entries: Array  # uint16: a row's cells, counted from its stack's first


class Dense(NamedTuple):
    blocks: Blocks
    words: Array  # int64[1 or 2, n_rows]: each row's statistics, packed
    pool: Array  # int64[n_slots, 3, n_cells]: a histogram per leaf, and a last slot for any others
    partial: Array  # int64[n_shards, 3, n_cells]: each shard's histogram, before they are added
    buffer: Array  # int64[n_parts, the cells of a pass], all zero between sums
    monotone: Array  # float64[n_blocks * LANES]: as `State.monotone`
    is_numeric: Array  # int64[n_blocks * LANES]: all ones, or 0
    depth_gain: Array  # float64[2, n_cells]: with the missing values left, and right
    depth_cut: Array  # DEPTH_CUT[1]
    normals: Array  # float64: standard normal noise


class Sparse(NamedTuple):
    by_row: Array  # uint8[n_rows, n_features]: `binned.narrow` transposed, or empty
    statistics: Array  # int64[n_rows, CELL]
    target: Array  # float64[n_rows]; CART leaves a node alone when these are all equal


class Scratch(NamedTuple):
    """Working space for searching one feature: the first axis is the part."""

    cells: Array  # int64[most_bins * width], all zero between searches
    seen: Array  # uint8[most_bins]: 1 for an occupied bin; all zero between searches
    seen_groups: Array  # uint8[most_bins / GROUP]: the same for each GROUP of bins
    order: Array  # int64[most_bins + 1]: the occupied bins
    sums: Array  # int64[2, width]: the node's, and those left of a cut (at first, weights by label)
    n_classes: Array  # int64[1]: how many the node has; 0 without labels
    slots: Array  # int32[n_classes]: each class's index among those that the node has
    keys: Array  # int64[max_levels]
    spare_keys: Array  # int64[max_levels + 256]
    running: Array  # int64[2 * RUN * CELL]: left sums after each cut of a run, then those of some classes
    imbalances: Array  # float64[RUN]
    batch: Array  # int32[LANES]: features searched together
    small: Array  # SMALL, one for each part
    best: Array  # CANDIDATE[2], per child
    levels: Array  # int32[2, max_levels]: the bins that `best` sends left


class Frontier(NamedTuple):
    """The leaves so far, and the best split found for each."""

    leaves: Array  # LEAF[max_leaves]
    candidates: Array  # CANDIDATE[max_leaves]
    levels: Array  # int32[n_rows]: a leaf's candidate keeps its bins from `first_row` on
    heap: Array  # int32[max_leaves]: the leaves that have a candidate
    searched: Array  # int64[2]: the leaves being searched, or NONE
    draw: Array  # int32[2, n_features]: for each of them, the features in the order drawn
    rank: Array  # int32[2, n_features]: each feature's place in `draw`
    n_live: Array  # int64[2]: the draw ends here; a forest leaves constant features out of it
    constant: Array  # int64[max_leaves, n_features / GROUP]: a bit for each feature; empty without `by_row`
    is_narrow: Array  # int64[n_features / GROUP]: a bit for each feature that `by_row` holds
    gain_by_feature: Array  # float64[n_features], so far


class Splits(NamedTuple):
    """The tree so far, laid out as in `Trees`."""

    feature: Array
    threshold: Array
    missing_left: Array
    children: Array
    gain: Array
    level_start: Array
    levels: Array


class State(NamedTuple):
    binned: BinnedData
    monotone: Array  # float64[n_features]: 1 where predictions may only rise with it, −1 fall, else 0
    settings: Array  # SETTINGS[1]
    control: Array  # CONTROL[1]
    flags: Array  # see `compute/workers.py`
    rows: RowPartition
    dense: Dense
    sparse: Sparse
    scratch: Scratch
    frontier: Frontier
    splits: Splits
