"""Levels and bins depend on whole columns. So machines divide the columns first, and only then the rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from woodlot.compute.jit import Array
from woodlot.compute.peers import Peers
from woodlot.compute.threads import in_order
from woodlot.features.encode import Encoder
from woodlot.features.rare import Observations
from woodlot.features.schema import Column, Schema
from woodlot.grow.binning import BinnedData, bin_features
from woodlot.grow.edges import find_edges
from woodlot.io.table import Table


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
    table: Table, schema: Schema, rows: Array, max_bins: int | None, peers: Peers, n_threads: int
) -> BinnedData:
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
    columns = Encoder(schema).features(table, own_rows)
    binned = bin_features(columns, n_levels, len(own_rows), max_bins, n_threads, found)
    binned.features["has_missing"] = np.any(peers.gather(binned.features["has_missing"]), axis=0)
    return binned
