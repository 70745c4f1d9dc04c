"""The peers that predict, each from an array and by its fastest call, with a booster of a given size."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import hessboost
import lightgbm
import onnxruntime
import xgboost
from onnx import TensorProto, helper

import woodlot
from benchmarks import tables
from benchmarks.tables import TARGET, Problem
from woodlot.compute.jit import Array

Predict = Callable[[Array], Any]


def problems(folder: Path | None, names: tuple[str, ...]) -> list[Problem]:
    """Real tables, or where there are none a generated one."""
    return [tables.published(folder, name) for name in names] if folder else [tables.mixed(5000)]


def default_booster(problem: Problem, n_threads: int) -> woodlot.Model:
    task = "regression" if problem.is_regression else "classification"
    return woodlot.train(problem.train.frame, target=TARGET, task=task, n_threads=n_threads, progress=False)


def size_of(model: woodlot.Model) -> tuple[int, int]:
    """Its trees, and their mean number of leaves."""
    return model.n_trees, round(len(model.tree_model.trees.cover) / model.n_trees)


def lightgbm_like(model: woodlot.Model, problem: Problem, n_threads: int) -> lightgbm.Booster:
    """For a number or two classes. Categories are codes, which every peer tests sooner than sets."""
    n_trees, n_leaves = size_of(model)
    params = {
        "objective": "regression" if problem.is_regression else "binary",
        "num_leaves": n_leaves,
        "learning_rate": _learning_rate(n_trees),
        "num_threads": n_threads,
        "verbose": -1,
    }
    return lightgbm.train(params, lightgbm.Dataset(problem.train.x, problem.train.y), n_trees)


def peers_like(model: woodlot.Model, problem: Problem, n_threads: int) -> dict[str, Predict]:
    """Each takes float32 rows."""
    (n_trees, n_leaves), (_, x, y) = size_of(model), problem.train
    params = {
        "objective": "reg:squarederror" if problem.is_regression else "binary:logistic",
        "max_leaves": n_leaves,
        "max_depth": 0,
        "grow_policy": "lossguide",
        "learning_rate": _learning_rate(n_trees),
        "nthread": n_threads,
    }
    booster = lightgbm_like(model, problem, n_threads)
    peers = {
        "LightGBM": lambda rows: booster.predict(rows, num_threads=n_threads),
        "XGBoost": xgboost.train(params, xgboost.DMatrix(x, y), n_trees).inplace_predict,
        "hessboost": hessboost.train(params, hessboost.DMatrix(x, y), n_trees).predict,
        "onnxruntime": _onnxruntime(booster, problem.is_regression, n_threads),
    }
    if find_spec("daal4py"):  # oneDAL runs only on x86 Linux
        from daal4py.mb import convert_model

        converted = convert_model(booster)
        peers["oneDAL"] = converted.predict if problem.is_regression else converted.predict_proba
    return peers


def _learning_rate(n_trees: int) -> float:
    """Low enough that the last trees still find splits."""
    return min(0.1, 10 / n_trees)


def _onnxruntime(booster: lightgbm.Booster, is_regression: bool, n_threads: int) -> Predict:
    """LightGBM's trees as one operator on one tensor, which is quicker than an input for each column."""
    nodes, leaves = [], []
    for tree, info in enumerate(booster.dump_model()["tree_info"]):
        queue = [info["tree_structure"]]
        for number, node in enumerate(queue):
            if "leaf_value" in node:
                nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
                leaves.append((tree, number, 0, float(node["leaf_value"])))
            else:
                test = node["split_feature"], float(node["threshold"]), int(node["default_left"])
                nodes.append((tree, number, "BRANCH_LEQ", *test, len(queue), len(queue) + 1))
                queue += node["left_child"], node["right_child"]
    of_nodes = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in of_nodes.split()]
    names += [f"target_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    fields = dict(zip(names, (*zip(*nodes, strict=True), *zip(*leaves, strict=True)), strict=True))
    link = "NONE" if is_regression else "LOGISTIC"
    trees = helper.make_node(
        "TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=1, post_transform=link, **fields
    )
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None]) for name in "xy")
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("ai.onnx.ml", 3)]
    proto = helper.make_model(
        helper.make_graph([trees], "peer", [x], [y]), opset_imports=opsets, ir_version=10
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = n_threads
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return lambda rows: session.run(["y"], {"x": rows})
