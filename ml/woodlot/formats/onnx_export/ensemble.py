"""The trees as a `TreeEnsemble`, the only tree operator that has doubles and sets of categories."""

from functools import reduce

import numpy as np
from onnx import TensorProto

from woodlot.compute.jit import Array
from woodlot.compute.numeric import LARGEST
from woodlot.formats.onnx_export.graph import ML, Graph, Value
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import Trees, join

BRANCH_LT, BRANCH_MEMBER = 1, 6


def sum_trees(graph: Graph, model: TreeModel, features: Value) -> Value:
    """[N, n_outputs]: the leaves added up."""
    trees, n_outputs, width = _with_splits(model.trees), len(model.base), model.trees.value.shape[1]
    is_categorical = np.array([feature.levels is not None for feature in model.features])
    tree_of_leaf = np.repeat(np.arange(trees.n_trees), np.diff(trees.split_start) + 1)
    if width == 1:
        targets = trees.output[tree_of_leaf]
        return _ensemble(graph, features, trees, is_categorical, trees.value[:, 0], targets, n_outputs)
    # An ONNX leaf holds one number. So each tree gives its leaf's index, and the vectors are looked up.
    indices = np.arange(len(tree_of_leaf), dtype=np.float64)
    leaves = _ensemble(graph, features, trees, is_categorical, indices, tree_of_leaf, trees.n_trees)
    vectors = np.zeros((len(indices), n_outputs))
    np.put_along_axis(
        vectors, trees.output[tree_of_leaf, None] + np.arange(width), trees.leaf_values(), axis=1
    )
    table, leaves = graph("Identity", vectors), graph("Cast", leaves, to=TensorProto.INT64)
    parts = (graph("Gather", table, graph("Gather", leaves, tree, axis=1)) for tree in range(trees.n_trees))
    return reduce(lambda total, part: graph("Add", total, part), parts)


def _with_splits(trees: Trees) -> Trees:
    """A tree that is one leaf becomes a split with that leaf on both sides."""
    parts = [trees.tree(index) for index in range(trees.n_trees)]
    for index, tree in enumerate(parts):
        if not len(tree.feature):
            parts[index] = tree._replace(
                split_start=np.array([0, 1]),
                feature=np.zeros(1, np.int32),
                threshold=np.zeros(1),
                missing_left=np.zeros(1, bool),
                children=np.array([[~0, ~1]], np.int32),
                level_start=np.zeros(2, np.int64),
                **{name: getattr(tree, name)[[0, 0]] for name in ("value", "cover", "n_samples")},
            )
    return join(parts)


def _ensemble(
    graph: Graph,
    features: Value,
    trees: Trees,
    is_categorical: Array,
    weights: Array,
    targets: Array,
    n_targets: int,
) -> Value:
    roots = trees.split_start[:-1]
    tree_of_split = np.repeat(np.arange(trees.n_trees), np.diff(trees.split_start))[:, None]
    is_leaf = trees.children < 0
    children = roots[tree_of_split] + np.where(is_leaf, ~trees.children + tree_of_split, trees.children)
    # onnxruntime takes a root for a leaf if its children have the same index, though one is a leaf and one
    # a split. Such a leaf is copied to the end.
    clashes = roots[children[roots, 0] == children[roots, 1]]
    order = np.concatenate([np.arange(len(weights)), children[clashes, 0]])
    children[clashes, is_leaf[clashes].argmax(axis=1)] = np.arange(len(weights), len(order))

    is_set = np.diff(trees.level_start) > 0
    # Nothing is below either of these: an empty set, and the number that stands for minus infinity.
    is_never = is_categorical[trees.feature] | (trees.threshold == -LARGEST)
    members = np.insert(trees.levels.astype(np.float64), trees.level_start[1:][is_set], np.nan)
    return graph(
        "TreeEnsemble",
        features,
        domain=ML,
        n_targets=n_targets,
        tree_roots=roots.tolist(),
        nodes_featureids=trees.feature.tolist(),
        nodes_modes=np.where(is_set, BRANCH_MEMBER, BRANCH_LT).astype(np.uint8),
        nodes_splits=np.where(is_never & ~is_set, -np.inf, trees.threshold),
        nodes_missing_value_tracks_true=trees.missing_left.astype(int).tolist(),
        nodes_truenodeids=children[:, 0].tolist(),
        nodes_trueleafs=is_leaf[:, 0].astype(int).tolist(),
        nodes_falsenodeids=children[:, 1].tolist(),
        nodes_falseleafs=is_leaf[:, 1].astype(int).tolist(),
        leaf_targetids=targets[order].tolist(),
        leaf_weights=weights[order],
        membership_values=members if len(members) else None,
    )
