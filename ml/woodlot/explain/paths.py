"""The way that each row takes through one tree."""

import numpy as np
from pydantic import BaseModel, Field

from woodlot.compute.jit import Array, kernel
from woodlot.errors import InputError
from woodlot.explain.outline import Outline
from woodlot.explain.wording import condition, missing_words
from woodlot.predict.predictor import Predictor
from woodlot.predict.walk import Walk, feature_of, goes_left
from woodlot.trees.packed import child_of

MAX_ROWS = 1_000


class RowPath(BaseModel):
    nodes: list[int] = Field(description="The ids of the nodes, from the root to the leaf.")
    conditions: list[str] = Field(description="What the row met at each split.")
    value: float | list[float] = Field(description="The leaf's, as in the tree's JSON.")


def check_n_paths(n_rows: int) -> int:
    """Gives the most rows that pass."""
    if n_rows > MAX_ROWS:
        raise InputError(
            "too_many_rows", f"Paths are traced for {MAX_ROWS:,} rows a request, not {n_rows:,}."
        )
    return MAX_ROWS


def row_paths(outline: Outline, predictor: Predictor, matrix: Array) -> list[RowPath]:
    check_n_paths(len(matrix))
    schema, sides, paths = outline.model.schema, np.empty(outline.n_splits, np.int8), []
    for row in np.ascontiguousarray(predictor.columns(matrix).T):
        nodes, conditions = [outline.find(0)], []
        for side in sides[: _trace(predictor.walk, outline.index, row, sides)].tolist():
            feature = outline.tree.feature[nodes[-1]]
            nodes.append(int(outline.tree.children[nodes[-1], side]))
            met = condition(outline, nodes[-1])
            column = schema.columns[outline.model.features[feature].column]
            if np.isnan(row[feature]):
                met = met._replace(
                    test=f"is {missing_words(column)}"
                    + " or unseen" * bool(column.levels and column.unseen_is_missing)
                )
            elif (
                feature < len(schema.features)
                and column.unseen_is_rare
                and row[feature] == column.unseen_code
            ):
                met = met._replace(test="is rare or unseen" if column.pools_rare else "is unseen")
            conditions.append(str(met))
        ids = list(map(outline.id_of, nodes))
        paths.append(RowPath(nodes=ids, conditions=conditions, value=outline.value(nodes[-1])))
    return paths


@kernel
def _trace(walk: Walk, tree: int, row: Array, sides: Array) -> int:
    """Write 0 for each step to the left and 1 for each to the right, and return how many there are."""
    split, depth = walk.roots[tree], 0
    while split >= 0:
        is_left = goes_left(walk, split, row[feature_of(walk, split)])
        sides[depth] = 0 if is_left else 1
        split, depth = child_of(walk.nodes, split, is_left), depth + 1
    return depth
