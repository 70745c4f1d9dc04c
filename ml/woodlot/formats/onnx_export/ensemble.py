"""The trees as a `TreeEnsemble`, the only tree operator that has doubles and sets of categories."""

from functools import reduce

import numpy as np
from onnx import TensorProto

from woodlot.compute.jit import Array
from woodlot.compute.numeric import LARGEST
from woodlot.formats.onnx_export.graph import ML, Graph, Value
from woodlot.formats.onnx_export.wire import Ints
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import Trees

BRANCH_LT, BRANCH_MEMBER = 1, 6


def sum_trees(graph: Graph, model: TreeModel, features: Value) -> Value:
    """[N, n_outputs]: the leaves added up."""
    trees, is_categorical = _with_splits(model.trees.unpacked()), model.is_categorical
    n_outputs, width = len(model.base), trees.value.shape[1]
    tree_of_leaf = np.repeat(np.arange(trees.n_trees, dtype=np.int32), np.diff(trees.split_start) + 1)
    if width == 1:
        weights, targets = trees.leaf_values()[:, 0], trees.output[tree_of_leaf]
        return _ensemble(graph, features, trees, is_categorical, weights, targets, n_outputs)
    # An ONNX leaf holds one number. So each tree gives the index of its leaf's vector, which is looked up.
    vectors, indices = _vectors(trees, tree_of_leaf, n_outputs)
    leaves = _ensemble(graph, features, trees, is_categorical, indices, tree_of_leaf, trees.n_trees)
    table, leaves = graph("Identity", vectors), graph("Cast", leaves, to=TensorProto.INT64)
    parts = (graph("Gather", table, graph("Gather", leaves, tree, axis=1)) for tree in range(trees.n_trees))
    return reduce(lambda total, part: graph("Add", total, part), parts)


def _vectors(trees: Trees, tree_of_leaf: Array, n_outputs: int) -> tuple[Array, Array]:
    """[n_vectors, n_outputs], and each leaf's index among them as a double. Leaves share them as ours do."""
    n_rows, width = trees.value.shape
    outputs, place = np.unique(trees.output, return_inverse=True)
    vectors = np.zeros((len(outputs), n_rows, n_outputs))
    for rows, output in zip(vectors, outputs, strict=True):
        rows[:, output : output + width] = trees.value
    return vectors.reshape(-1, n_outputs), (place * float(n_rows))[tree_of_leaf] + trees.value_rows()


def _with_splits(trees: Trees) -> Trees:
    """A tree that is one leaf becomes a split with that leaf on both sides. Only predictions are kept."""
    n_splits = np.diff(trees.split_start)
    if not len(lone := np.flatnonzero(n_splits == 0)):
        return trees
    at, rows = trees.split_start[lone], trees.value_rows()
    return trees._replace(
        split_start=np.append(0, np.maximum(n_splits, 1).cumsum()),
        children=np.insert(trees.children, at, [~0, ~1], axis=0),
        level_start=np.insert(trees.level_start, at, trees.level_start[at]),
        value_row=np.insert(rows, at + lone, rows[at + lone]),
        **{name: np.insert(getattr(trees, name), at, 0) for name in ("feature", "threshold", "missing_left")},
    )


def _ensemble(
    graph: Graph,
    features: Value,
    trees: Trees,
    is_categorical: Array,
    weights: Array,
    targets: Array,
    n_targets: int,
) -> Value:
    roots = trees.split_start[:-1].astype(np.int32)
    tree_of_split = np.repeat(np.arange(trees.n_trees, dtype=np.int32), np.diff(trees.split_start))[:, None]
    is_leaf = trees.children < 0
    children = roots[tree_of_split] + np.where(is_leaf, ~trees.children + tree_of_split, trees.children)
    # onnxruntime takes a root for a leaf if its children have the same index, though one is a leaf and one
    # a split. Such a leaf is copied to the end.
    clashes = roots[children[roots, 0] == children[roots, 1]]
    copied = children[clashes, 0]
    children[clashes, is_leaf[clashes].argmax(axis=1)] = len(weights) + np.arange(len(copied))

    is_set = np.diff(trees.level_start) > 0
    # Nothing is below either of these: an empty set, and the number that stands for minus infinity.
    is_never = is_categorical[trees.feature] | (trees.threshold == -LARGEST)
    members = np.insert(trees.levels.astype(np.float64), trees.level_start[1:][is_set], np.nan)
    return graph(
        "TreeEnsemble",
        features,
        domain=ML,
        n_targets=n_targets,
        tree_roots=Ints(roots),
        nodes_featureids=Ints(trees.feature),
        nodes_modes=np.where(is_set, np.uint8(BRANCH_MEMBER), np.uint8(BRANCH_LT)),
        nodes_splits=np.where(is_never & ~is_set, -np.inf, trees.threshold),
        nodes_missing_value_tracks_true=Ints(trees.missing_left),
        nodes_truenodeids=Ints(children[:, 0]),
        nodes_trueleafs=Ints(is_leaf[:, 0]),
        nodes_falsenodeids=Ints(children[:, 1]),
        nodes_falseleafs=Ints(is_leaf[:, 1]),
        leaf_targetids=Ints(np.append(targets, targets[copied])),
        leaf_weights=np.append(weights, weights[copied]),
        membership_values=members if len(members) else None,
    )
