"""Turn values into bytes, so that a test is applied to many rows with one vector instruction.

A value is ranked (see `ranks.py`), and lookup tables turn the rank into one byte in each of its feature's
*planes*, uint8[n_planes, row]. A row goes right if byte & mask > cut.

    numeric plane    up to 254 thresholds. The byte counts those reached; a missing value is 0 or 255.
    category plane   up to 8 tests. The byte has a bit for each, which is set if the level goes right.
"""

from typing import NamedTuple

import numpy as np

from woodlot.compute.jit import Array, inline
from woodlot.predict.ranks import Edges, Used, find_used, lay_out_edges, rank_values, ranks_going_right
from woodlot.trees.packed import Conditions

PLANE_THRESHOLDS = 254
MAX_PLANES = 1 << 16
MAX_TABLE_BYTES = 1 << 26


class Planes(NamedTuple):
    edges: Edges
    start: Array  # per used feature: its first plane
    table_start: Array  # per plane, into `tables`
    tables: Array  # uint8: the byte for a missing value, then for each rank


class FeaturePlanes(NamedTuple):
    """One feature's tables, and how each of its tests reads them."""

    tables: Array  # uint8[n_planes, len(edges) + 2]
    plane: Array
    mask: Array | int
    cut: Array | int


def lay_out_planes(conditions: Conditions, is_categorical: Array, tests: Array) -> Planes | None:
    """Also sets each test's `plane`, `mask` and `cut`. None if the tables would be too large."""
    features = find_used(conditions, is_categorical)
    tables: list[Array] = []
    start, room = [0], MAX_TABLE_BYTES
    for used in features:
        own = (_level_planes if is_categorical[used.feature] else _number_planes)(conditions, used, room)
        if own is None or len(tables) + len(own.tables) > MAX_PLANES:
            return None
        tests["plane"][used.tests] = own.plane + start[-1]
        tests["mask"][used.tests], tests["cut"][used.tests] = own.mask, own.cut
        tables.extend(own.tables)
        start.append(len(tables))
        room -= own.tables.size
    table_start = np.cumsum([0, *map(len, tables)])
    return Planes(lay_out_edges(features), np.array(start), table_start, np.concatenate(tables))


def _number_planes(conditions: Conditions, used: Used, room: int) -> FeaturePlanes | None:
    rank = np.searchsorted(used.edges, conditions.threshold[used.tests])
    missing_left = conditions.missing_left[used.tests]
    kinds, plane = np.unique(rank // PLANE_THRESHOLDS * 2 + missing_left, return_inverse=True)
    if len(kinds) * len(used.edges) > room:
        return None
    ranks = np.arange(-1, len(used.edges) + 1)
    tables = np.clip(ranks - (kinds // 2 * PLANE_THRESHOLDS)[:, None], 0, PLANE_THRESHOLDS).astype(np.uint8)
    tables[:, 0] = np.where(kinds % 2, 0, 255)
    return FeaturePlanes(tables, plane, 255, rank % PLANE_THRESHOLDS)


def _level_planes(conditions: Conditions, used: Used, room: int) -> FeaturePlanes | None:
    if len(used.tests) * len(used.edges) > room:
        return None
    tables = np.packbits(ranks_going_right(conditions, used), axis=0, bitorder="little")
    index = np.arange(len(used.tests))
    return FeaturePlanes(tables, index // 8, 1 << index % 8, 0)


@inline
def fill_planes(
    planes: Planes, columns: Array, first: int, ranks: Array, block: Array, has_missing: Array
) -> bool:
    """Fill block[plane, row] and has_missing[plane] from row `first` on. Returns whether any is missing."""
    any_missing = False
    for used in range(len(planes.edges.features)):
        values = columns[planes.edges.features[used]][first : first + block.shape[1]]
        is_incomplete = rank_values(planes.edges, used, values, ranks)
        any_missing |= is_incomplete
        for plane in range(planes.start[used], planes.start[used + 1]):
            table, own = planes.tables[planes.table_start[plane] :], block[plane]
            has_missing[plane] = is_incomplete
            for row in range(len(values)):
                own[row] = table[ranks[row]]
    return any_missing
