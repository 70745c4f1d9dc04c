import numpy as np

from woodlot.features.schema import Column, Schema
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import Trees
from woodlot.trees.validate import validate


def chain(depth, n_columns=1, decay=1.0):
    """Split i tests `x < i` and has leaf i on its left. Each leaf weighs `decay` times the one before."""
    splits = np.arange(depth, dtype=np.int32)
    trees = Trees(
        split_start=np.array([0, depth]),
        output=np.zeros(1, np.int32),
        feature=splits % n_columns,
        threshold=splits.astype(float),
        missing_left=np.zeros(depth, bool),
        children=np.column_stack([~splits, np.append(splits[1:], ~depth)]).astype(np.int32),
        gain=np.ones(depth),
        level_start=np.zeros(depth + 1, np.int64),
        levels=np.zeros(0, np.int32),
        value=np.random.default_rng(0).normal(0, 10, (depth + 1, 1)),
        cover=decay ** np.arange(depth + 1.0),
        n_samples=np.ones(depth + 1, np.int32),
    )
    schema = Schema(columns=tuple(Column(name=f"x{i}", type="numeric") for i in range(n_columns)))
    model = TreeModel(schema, trees, np.zeros(1), "identity", False, None)
    validate(model)
    return model
