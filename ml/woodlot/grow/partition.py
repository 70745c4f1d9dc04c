"""Keep each leaf's rows together in a list, uint32[n_rows], and in their original order.

before    … │ 3 5 6 8 9 │ …      the parent's span
left?         y n y n n
after     … │ 3 6 │ 5 8 9 │ …    the left child's span, then the right child's
"""

from woodlot.compute.jit import Array, Record, inline, inner, view
from woodlot.compute.machine import prefetch, signed, unsigned
from woodlot.grow.state import GROUP, State

SCATTERED = 16  # a leaf with under 1/16 of the rows is scattered
PREFETCH_ROWS = 64  # the lists have this much room to spare
CHUNK = (
    GROUP * GROUP
)  # rows are dealt to shards this many at a time, so that a sorted table loads them evenly


@inner
def deal_rows(state: State, shard: int) -> None:
    """Put the shard's rows in the root."""
    rows, n_shards = state.rows, len(state.rows.spare)
    in_sample, sample, out_of_bag = rows.in_sample, rows.lists[shard], rows.lists[n_shards + shard]
    n_rows, n_sampled, n_out_of_bag = len(in_sample), 0, 0
    for start in range(shard * CHUNK, n_rows, n_shards * CHUNK):
        for row in range(start, min(start + CHUNK, n_rows)):
            is_in = in_sample[unsigned(row)] != 0
            sample[unsigned(n_sampled)] = out_of_bag[unsigned(n_out_of_bag)] = row
            n_sampled, n_out_of_bag = n_sampled + is_in, n_out_of_bag + 1 - is_in
    set_span(rows.spans, 0, shard, 0, n_sampled)
    set_span(rows.spans, 0, n_shards + shard, 0, n_out_of_bag * state.settings[0].has_out_of_bag)


@inline
def split_rows(state: State, shard: int) -> None:
    """Share the shard's rows of the parent between its children."""
    _split_lists(state, shard, shard)


@inline
def split_out_of_bag(state: State) -> None:
    """`split_rows` for all the shards, when the parent's sampled rows have left their lists."""
    control, n_shards = state.control[0], len(state.rows.spare)
    for index in range(2 * n_shards):
        empty_span(state, control.smaller, index)
    if state.settings[0].has_out_of_bag and has_out_of_bag(state, control.parent):
        for shard in range(n_shards):
            _split_lists(state, shard, n_shards + shard)


@inline
def children(control: Record) -> tuple[int, int]:
    """The left and the right child of the split at hand."""
    left = control.smaller if control.smaller_is_left else control.parent
    return left, control.smaller + control.parent - left


@inner
def _split_lists(state: State, shard: int, first_list: int) -> None:
    rows, control, spans = state.rows, state.control[0], state.rows.spans
    split = state.frontier.candidates[control.parent]
    feature, (left, right) = state.binned.features[split.feature], children(control)
    # Missing is bin 0. To send it right, subtract 1 from every bin and let it wrap round.
    lowest = 0 if split.missing_left else 1
    table = rows.goes_left[: feature.n_bins if feature.is_categorical else 0]
    for index in range(first_list, len(rows.lists), len(rows.spare)):
        start, stop = spans[control.parent, index, 0], spans[control.parent, index, 1]
        own, spare = rows.lists[index, start:stop], rows.spare[shard]
        if feature.is_wide:
            n_left = _partition(own, spare, state.binned.wide[feature.column], lowest, control.cut, table)
        elif is_scattered(state, own):
            n_left = _partition(
                own, spare, state.sparse.by_row[:, feature.column], lowest, control.cut, table
            )
        else:
            n_left = _partition(own, spare, byte_bins(state, feature), lowest, control.cut, table)
        set_span(spans, left, index, start, start + n_left)
        set_span(spans, right, index, start + n_left, stop)


@inline
def _partition(rows: Array, spare: Array, bins: Array, lowest: int, cut: int, table: Array) -> int:
    """Each row is written to both sides and only one cursor moves, so there is no branch to mispredict."""
    n_left, step = 0, bins.strides[0] // bins.itemsize
    for i in range(len(rows)):
        row = rows[i]
        prefetch(bins, rows[unsigned(i + PREFETCH_ROWS)] * step)
        rows[unsigned(n_left)] = spare[unsigned(i - n_left)] = row
        if len(table):
            n_left += signed(table[bins[row]])
        else:
            n_left += unsigned(signed(bins[row]) - lowest) < unsigned(cut - lowest)
    right = rows[n_left:]
    for i in range(len(right)):
        right[i] = spare[i]
    return n_left


@inner
def label_rows(state: State, shard: int) -> None:
    """Note the leaf that each of the shard's rows ended in."""
    rows, leaf_of_row = state.rows, state.rows.leaf_of_row
    for index in range(shard, len(rows.lists), len(rows.spare)):
        for leaf in range(state.control[0].n_leaves):
            own = rows_of(state, leaf, index)
            for i in range(len(own)):
                leaf_of_row[own[i]] = leaf


@inline
def is_scattered(state: State, rows: Array) -> bool:
    """Whether to read the row-major bins. A small leaf's rows then stay in the cache for its subtree."""
    return len(rows) * SCATTERED < len(state.sparse.by_row)


@inline
def has_out_of_bag(state: State, leaf: int) -> bool:
    if len(state.rows.labels):  # They are not listed, so it may.
        return True
    n_rows = 0
    for index in range(len(state.rows.spare), len(state.rows.lists)):
        n_rows += len(rows_of(state, leaf, index))
    return n_rows > 0


@inner
def expand_column(state: State, feature: Record) -> None:
    """Write a compressed feature out in `rows.column`."""
    column, compressed, zero_bin = state.rows.column, state.binned.compressed, feature.zero_bin
    for row in range(len(column)):
        column[row] = zero_bin
    for i in range(compressed.start[feature.column], compressed.start[feature.column + 1]):
        column[compressed.rows[unsigned(i)]] = compressed.bins[unsigned(i)]


@view
def byte_bins(state: State, feature: Record) -> Array:
    """Those of the split at hand."""
    return state.rows.column if feature.is_compressed else state.binned.narrow[feature.column]


@view
def rows_of(state: State, leaf: int, index: int) -> Array:
    span = state.rows.spans[unsigned(leaf), unsigned(index)]
    return state.rows.lists[unsigned(index), span[0] : span[1]]


@inline
def n_listed(state: State, leaf: int) -> int:
    """The leaf's sampled rows on this machine. Merged rows count as one."""
    n_rows = 0
    for shard in range(len(state.rows.spare)):
        n_rows += len(rows_of(state, leaf, shard))
    return n_rows


@inline
def empty_span(state: State, leaf: int, index: int) -> None:
    set_span(state.rows.spans, leaf, index, 0, 0)


@inline
def set_span(spans: Array, leaf: int, index: int, start: int, stop: int) -> None:
    span = spans[unsigned(leaf), unsigned(index)]
    span[0], span[1] = start, stop
