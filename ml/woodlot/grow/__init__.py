"""The grower, which builds every tree of every algorithm: from binning to a finished tree.

`binning.py` turns each value into a bin index. `steps.py` is the main loop, which splits one leaf at a time.
`state.py` lists every array with its shape, and `grower.py` allocates them, since kernels cannot.

Rows
----
Rows are divided among *shards*, about one to a thread. Each shard keeps a list of row numbers in which every
leaf is one span (`partition.py`), or for a booster's small tree a label for each row (`labels.py`). A step of
the loop is divided into *parts*, one to a thread, and a part takes either some shards or some features
(`compute/workers.py`).

Three ways to find a leaf's best split
--------------------------------------
dense   Boosting. One histogram of all the one-byte features; the larger child's is the parent's minus the
        smaller child's (`accumulate.py`, `scan.py`).
sparse  Forests, exact splits and features with over 256 bins. A histogram for each drawn feature, of which
        only the occupied bins are visited (`sparse.py`, `cuts.py`, `levels.py`).
small   CART, for leaves of up to 32 rows and for features of up to 16 bins. Every cut is compared with every
        row or bin (`small.py`). Such a leaf's whole subtree is grown at once (`subtree.py`).

The dense histogram
-------------------
A *lane* is one of the 8 places in a SIMD vector, and holds one feature. A *block* is 8 features with about
equally many bins, so one vector load reads one bin of all 8. A *cell* is one bin of one feature:

                       lane 0  lane 1  …  lane 7
    block 0 ┌ bin 0    cell 0  cell 1  …  cell 7       first_cell[0] = 0
            │ bin 1    cell 8  cell 9  …  cell 15
            └ bin 2    cell 16 cell 17 …  cell 23
    block 1 ┌ bin 0    cell 24 cell 25 …  cell 31      first_cell[1] = 24
            └ bin 1    cell 32 cell 33 …  cell 39      cell = first_cell[block] + 8 × bin + lane

A histogram is int64[3, n_cells]. Its three *planes* hold the cells' counts, weights and sums, or for a leaf
of few rows the first plane holds all three as bit fields (`dense.py`).

Rows are not added to blocks directly. A *stack* is a run of blocks whose bins, in each lane, fit one byte
together (`stacks.py`). A *pass* over the rows handles 4 stacks, and so reads 32 adjacent bytes of each row:

    Blocks.bins[pass, row]   │ stack 0: 8 bytes │ stack 1 │ stack 2 │ stack 3 │      uint8[32]
                                    │  one addition for each byte
                                    ▼
    Dense.buffer[part]       int64[4 stacks, 256 byte values, 8 lanes]                64 KB
                                    │  after the rows: separate each stack into its blocks
                                    ▼
    Dense.pool[leaf]         int64[3 planes, n_cells]

Features that are nearly always 0 have no bytes. A row lists the cells in which it is not 0 (`rare.py`).
"""
