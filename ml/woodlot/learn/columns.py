"""Levels and bins depend on whole columns. So machines divide the columns first, and only then the rows."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from woodlot.compute.jit import Array
from woodlot.compute.peers import Peers
from woodlot.compute.threads import in_order
from woodlot.features.encode import Encoder
from woodlot.features.rare import Observations
from woodlot.features.schema import Column, Schema
from woodlot.grow.binning import BYTE_BINS, BinnedData, Nonzeros, bin_features
from woodlot.grow.edges import find_edges
from woodlot.grow.rare import MAX_NONZERO_SHARE
from woodlot.io.sparse import SparseTable
from woodlot.io.table import Table
from woodlot.learn.params import BoostingParams, Params


def learn_schema(
    table: Table,
    names: list[str],
    categorical: list[str],
    rows: Array,
    observations: Observations,
    peers: Peers,
) -> Schema:
    columns = peers.divide(
        lambda own: Schema.learn(table, own, categorical, rows, observations).columns, names
    )
    return Schema.of(table, columns)


def bin_own_rows(
    table: Table, schema: Schema, rows: Array, params: Params, peers: Peers, n_threads: int
) -> BinnedData:
    max_bins = None if params.max_bins == "exact" else params.max_bins

    def edges_of(own: Sequence[Column]) -> Iterator[tuple[Array, bool]]:
        columns = Encoder(schema.with_columns(own)).features(table, rows)
        return in_order(lambda column: find_edges(column[1], max_bins), columns, n_threads)

    n_levels = [
        None if feature.levels is None else len(feature.levels) + schema.columns[feature.column].pools_rare
        for feature in schema.features
    ]
    own_rows, found = rows[peers.share(len(rows))], None
    if peers.size > 1:  # One machine finds a column's edges while it has the column at hand.
        numbers = [index for index, n in enumerate(n_levels) if n is None]
        edges = peers.divide(edges_of, [column for column in schema.columns if column.levels is None])
        found = dict(zip(numbers, edges, strict=True))
    compressed: list[int] = []
    columns: Iterator[tuple[int, Array | Nonzeros]] = Encoder(schema).features(table, own_rows)
    if (
        isinstance(table, SparseTable)
        and isinstance(params, BoostingParams)
        and (max_bins or BYTE_BINS) < BYTE_BINS
    ):
        compressed, columns = _sparse_features(table, schema, own_rows)
    binned = bin_features(columns, n_levels, len(own_rows), max_bins, n_threads, found, compressed)
    binned.features["has_missing"] = np.any(peers.gather(binned.features["has_missing"]), axis=0)
    return binned


def _sparse_features(
    table: SparseTable, schema: Schema, rows: Array
) -> tuple[list[int], Iterator[tuple[int, Array | Nonzeros]]]:
    """Which features are nearly always 0, and the values of all. Each column here is one feature."""
    shares = table.nonzero_shares([column.name for column in schema.columns], rows)
    is_rare = (shares <= MAX_NONZERO_SHARE) & [column.levels is None for column in schema.columns]
    listed = table.nonzeros([column.name for column in compress(schema.columns, is_rare)], rows)
    others = list(compress(schema.columns, ~is_rare))
    dense = Encoder(schema.with_columns(others)).features(table, rows) if others else iter(())
    columns = (Nonzeros(*next(listed)) if own else next(dense)[1] for own in is_rare.tolist())
    return np.flatnonzero(is_rare).tolist(), enumerate(columns)
