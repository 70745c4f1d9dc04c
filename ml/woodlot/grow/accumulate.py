"""Sum a leaf's rows into its dense histogram: the loops that boosting spends most of its time in.

`_add_rows` adds each row's packed statistics to a buffer that is indexed by the bytes of a few stacks, and
stays in the CPU's cache. `_drain` then takes each block's histogram from it as a marginal sum. For one lane
of a stack of two blocks, where byte = bin₀ + 3 × bin₁:

    buffer      bin₀ = 0   1   2      block 1
    bin₁ = 0           5   0   2   →     7
    bin₁ = 1           1   4   0   →     5
                       ↓   ↓   ↓
    block 0            6   4   2
"""

from woodlot.compute import peers
from woodlot.compute.jit import Array, inline, inner
from woodlot.compute.lanes import Vector, load, splat, store, where
from woodlot.compute.machine import prefetch, unsigned
from woodlot.grow.dense import PACKED_ROWS, Histogram, combine, histogram, histogram_of, read, unpack, write
from woodlot.grow.partition import PREFETCH_ROWS, rows_of
from woodlot.grow.state import LANES, STACK_CELLS, STACKS_PER_PASS, SUM, State

REPLACE, ADD, ADD_TO_SUMS = range(3)  # what draining does to the histogram


@inner
def sum_shard(state: State, part: int, shard: int) -> None:
    """Fill `dense.partial[shard]` from the shard's rows of the leaf `control.summed`."""
    first = 0
    while first < len(state.dense.blocks.first_block) - 1:
        last = end_of_pass(state, first)
        _sum_rows(state, part, (shard, shard + 1), (first, last), _partial_of(state, shard))
        first = last


@inline
def end_of_pass(state: State, stack: int) -> int:
    """The first stack of the next pass. A stack of rare features is a pass by itself."""
    if stack >= _first_rare_stack(state):
        return stack + 1
    return min((stack // STACKS_PER_PASS + 1) * STACKS_PER_PASS, _first_rare_stack(state))


@inline
def _first_rare_stack(state: State) -> int:
    return len(state.dense.blocks.n_lanes)


@inner
def absorb(state: State, part: int, first_stack: int, last_stack: int) -> None:
    """For these stacks of one pass, fill the summed leaf's histogram: from the shards', or from its rows."""
    control, (start, stop) = state.control[0], _cells_of(state, first_stack, last_stack)
    summed, n_shards = histogram_of(state, control.summed), len(state.rows.spare)
    if control.by_shard:
        combine(summed, _partial_of(state, 0), _partial_of(state, 1), False, start, stop)
        for shard in range(2, n_shards):
            combine(summed, summed, _partial_of(state, shard), False, start, stop)
    else:
        _sum_rows(state, part, (0, n_shards), (first_stack, last_stack), summed)


@inline
def add_other_machines(state: State) -> None:
    """All machines pack a histogram or none does, since that depends on the leaf's total number of rows."""
    summed = histogram_of(state, state.control[0].summed)
    peers.reduce(state.settings[0].hook, summed.planes[: 1 if summed.is_packed else 3], peers.ADD)


@inner
def subtract(state: State, first_stack: int, last_stack: int) -> None:
    """Take the summed leaf's histogram from its parent's, which leaves the larger child's."""
    control, leaves, (start, stop) = (
        state.control[0],
        state.frontier.leaves,
        _cells_of(state, first_stack, last_stack),
    )
    larger = histogram_of(state, control.parent)
    parent = histogram(state, larger.planes, leaves[control.parent].n_rows + leaves[control.summed].n_rows)
    combine(larger, parent, histogram_of(state, control.summed), True, start, stop)


@inline
def _cells_of(state: State, first_stack: int, last_stack: int) -> tuple[int, int]:
    blocks = state.dense.blocks
    return blocks.first_cell[blocks.first_block[first_stack]], blocks.first_cell[
        blocks.first_block[last_stack]
    ]


@inline
def _partial_of(state: State, shard: int) -> Histogram:
    return histogram(state, state.dense.partial[shard], len(rows_of(state, state.control[0].summed, shard)))


@inner
def _sum_rows(
    state: State, part: int, shards: tuple[int, int], stacks: tuple[int, int], target: Histogram
) -> None:
    """Make `target`, for these stacks, the histogram of the summed leaf's rows in these shards."""
    words, buffer, action = state.dense.words, state.dense.buffer[part], REPLACE
    is_rare, total = stacks[0] >= _first_rare_stack(state), 0
    for shard in range(shards[0], shards[1]):
        rows = rows_of(state, state.control[0].summed, shard)
        for first in range(0, len(rows), PACKED_ROWS):
            for word in range(len(words)):
                if is_rare:
                    total += _add_entries(
                        state, rows[first : first + PACKED_ROWS], words[word], stacks[0], buffer
                    )
                else:
                    _add_rows(state, rows[first : first + PACKED_ROWS], words[word], stacks, buffer)
                if not target.is_packed:
                    _drain(state, stacks, buffer, total, target, ADD_TO_SUMS if word else action)
                    action, total = ADD, 0
    if action == REPLACE:
        _drain(state, stacks, buffer, total, target, action)


@inner
def _add_rows(state: State, rows: Array, words: Array, stacks: tuple[int, int], buffer: Array) -> None:
    """buffer[stack, byte, lane] += words[row]"""
    blocks, first_lane = state.dense.blocks, stacks[0] % STACKS_PER_PASS * LANES
    bins = blocks.bins[stacks[0] // STACKS_PER_PASS]
    n_lanes = blocks.n_lanes[stacks[0] : stacks[1]]
    first, second = n_lanes[0], n_lanes[1] if len(n_lanes) > 1 else 0
    third, fourth = n_lanes[2] if len(n_lanes) > 2 else 0, n_lanes[3] if len(n_lanes) > 3 else 0
    for i in range(len(rows)):
        row, ahead = rows[i], rows[unsigned(i + PREFETCH_ROWS)]
        prefetch(bins, ahead * bins.shape[1] + first_lane)
        prefetch(words, ahead)
        own, word = bins[row], words[row]
        # Written out, so that every offset is a constant.
        _add_to_stack(buffer, own, first_lane, 0, word, first)
        if second:
            _add_to_stack(buffer, own, first_lane, 1, word, second)
            if third:
                _add_to_stack(buffer, own, first_lane, 2, word, third)
                _add_to_stack(buffer, own, first_lane, 3, word, fourth)


@inline
def _add_to_stack(buffer: Array, bins: Array, first_lane: int, stack: int, word: int, n_lanes: int) -> None:
    for lane in range(LANES):
        if lane < n_lanes:
            byte = bins[unsigned(first_lane + stack * LANES + lane)]
            buffer[unsigned(stack * STACK_CELLS + byte * LANES + lane)] += word


@inner
def _add_entries(state: State, rows: Array, words: Array, stack: int, buffer: Array) -> int:
    """buffer[cell] += words[row], for the cells that a row lists. Returns the sum of the words."""
    first_entry = state.dense.blocks.first_entry[stack - _first_rare_stack(state)]
    entries, total = state.dense.blocks.entries, 0
    for i in range(len(rows)):
        row, ahead = rows[i], rows[unsigned(i + PREFETCH_ROWS // 4)]
        prefetch(first_entry, ahead)
        prefetch(words, ahead)
        prefetch(entries, first_entry[rows[unsigned(min(i + PREFETCH_ROWS // 8, len(rows) - 1))]])
        word = words[row]
        for entry in range(first_entry[row], first_entry[row + 1]):
            buffer[entries[unsigned(entry)]] += word
        total += word
    return total


@inline
def _drain(
    state: State, stacks: tuple[int, int], buffer: Array, total: int, target: Histogram, action: int
) -> None:
    """Move the buffer into `target` and leave it zero."""
    if stacks[0] >= _first_rare_stack(state):
        _drain_entries(state, stacks[0], buffer, total, target, action)
    else:
        _drain_bytes(state, stacks, buffer, target, action)


@inner
def _drain_entries(
    state: State, stack: int, buffer: Array, total: int, target: Histogram, action: int
) -> None:
    """Each feature's zero bin gets what its other bins leave of the `total`."""
    blocks = state.dense.blocks
    first = blocks.first_cell[blocks.first_block[stack]]
    for block in range(blocks.first_block[stack], blocks.first_block[stack + 1]):
        start, stop = blocks.first_cell[block] + blocks.lowest[block] * LANES, blocks.first_cell[block + 1]
        rest, zero_cell = splat(total, LANES), load(blocks.zero_cell, block * LANES, LANES)
        for cell in range(start, stop, LANES):
            rest = rest - load(buffer, cell - first, LANES)
        for cell in range(start, stop, LANES):
            _deliver(where(zero_cell == cell, rest, load(buffer, cell - first, LANES)), target, cell, action)
            store(buffer, cell - first, splat(0, LANES))


@inner
def _drain_bytes(
    state: State, stacks: tuple[int, int], buffer: Array, target: Histogram, action: int
) -> None:
    """Each stack's blocks are taken from last to first."""
    blocks, zeros = state.dense.blocks, splat(0, LANES)
    for stack in range(stacks[0], stacks[1]):
        joint = buffer[(stack - stacks[0]) * STACK_CELLS :]
        for block in range(blocks.first_block[stack + 1] - 1, blocks.first_block[stack] - 1, -1):
            start, stop = (
                blocks.first_cell[block] + blocks.lowest[block] * LANES,
                blocks.first_cell[block + 1],
            )
            if block == blocks.first_block[stack]:
                for cell in range(start, stop, LANES):
                    _deliver(load(joint, cell - start, LANES), target, cell, action)
                    store(joint, cell - start, zeros)
                continue
            scale = blocks.scale[block]
            for cell in range(start, stop, LANES):
                total, offset = zeros, (cell - start) * scale
                for at in range(0, scale * LANES, LANES):
                    words = load(joint, offset + at, LANES)
                    store(joint, offset + at, zeros)
                    store(joint, at, load(joint, at, LANES) + words)
                    total += words
                _deliver(total, target, cell, action)


@inline
def _deliver(words: Vector, target: Histogram, cell: int, action: int) -> None:
    if target.is_packed:
        store(target.planes, cell, words)
    elif action == ADD_TO_SUMS:
        at = SUM * target.planes.shape[1] + cell
        store(target.planes, at, load(target.planes, at, LANES) + words)
    else:
        counts, weights, sums = unpack(words, target)
        if action == ADD:
            old_counts, old_weights, old_sums = read(target, cell)
            counts, weights, sums = counts + old_counts, weights + old_weights, sums + old_sums
        write(target, cell, counts, weights, sums)
