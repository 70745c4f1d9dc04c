"""Rows of a table, before they are encoded. Each fold learns a schema and bins from its own rows."""

from dataclasses import dataclass, field, replace

import numpy as np

from woodlot.compute.jit import Array
from woodlot.compute.peers import Peers
from woodlot.features.encode import Encoder
from woodlot.features.schema import Schema
from woodlot.io.table import Table
from woodlot.learn.columns import bin_own_rows, learn_schema
from woodlot.learn.context import Context
from woodlot.learn.dataset import Dataset, Targets
from woodlot.learn.params import Params

ALL = slice(None)


@dataclass(frozen=True, kw_only=True)
class Examples(Targets):
    table: Table
    columns: list[str]
    categorical: list[str]
    rows: Array  # their places in the table
    fixed_schema: Schema | None = None  # an init model's, so that its trees keep their meaning
    # Apart for each set of machines, since either all of them must learn a schema or none.
    _schemas: dict[Peers, Schema] = field(init=False, default_factory=dict)

    def take(self, which: Array | slice) -> "Examples":
        return replace(self, rows=self.rows[which], **vars(super().take(which)))

    def schema(self, peers: Peers) -> Schema:
        if peers not in self._schemas:
            self._schemas[peers] = self.fixed_schema or learn_schema(
                self.table, self.columns, self.categorical, self.rows, self.observations, peers
            )
        return self._schemas[peers]

    def bin(self, params: Params, context: Context) -> Dataset:
        schema = self.schema(context.peers)
        binned = bin_own_rows(self.table, schema, self.rows, params, context.peers, context.n_threads)
        return Dataset(**vars(super().take(ALL)), schema=schema, binned=binned)

    def encode(self, schema: Schema) -> Array:
        """[n_rows, n_features], for a model with this schema to predict."""
        columns = np.empty((len(schema.features), len(self)))
        for feature, values in Encoder(schema).features(self.table, self.rows):
            columns[feature] = values
        return columns.T
