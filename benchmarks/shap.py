"""TreeSHAP against LightGBM's `pred_contrib` and XGBoost's `pred_contribs`, each on the peer's own model."""

import json
import timeit
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import lightgbm
import numpy as np
import xgboost

from woodlot.compute.jit import Array
from woodlot.explain.shap import Explainer
from woodlot.features.schema import Column, Schema
from woodlot.predict.predictor import Predictor
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import Trees, join

N_ROWS, N_FEATURES, N_TREES = 20_000, 30, 100
BATCHES = (1, 128)

Node = dict[str, Any]


class Rival(NamedTuple):
    name: str
    trees: list[Trees]
    explain: Callable[[Array], Array]


def main() -> None:
    random = np.random.default_rng(0)
    matrix = random.normal(size=(N_ROWS, N_FEATURES)).astype(np.float32).astype(np.float64)
    target = (
        np.sin(matrix @ random.normal(size=(N_FEATURES, 8)) / 4).sum(axis=1) + matrix[:, 0] * matrix[:, 1]
    )
    schema = Schema(columns=tuple(Column(name=f"x{i}", type="numeric") for i in range(N_FEATURES)))
    print(f"TreeSHAP: {N_TREES} trees, {N_FEATURES} features, one thread, best of several runs")
    print("\n| Model | Rows | Peer, ms | Woodlot, ms | Speed-up | Largest difference |\n" + "|---" * 6 + "|")
    for rival in (*_lightgbm_rivals(matrix, target), *_xgboost_rivals(matrix, target)):
        explainer = Explainer(
            Predictor(TreeModel(schema, join(rival.trees), np.zeros(1), "identity", False, None))
        )
        for n_rows in BATCHES:
            rows = matrix[:n_rows]
            difference = np.abs(explainer.explain(rows)[:, 0] - rival.explain(rows)[:, :-1]).max()
            theirs, ours = _milliseconds(rival.explain, rows), _milliseconds(explainer.explain, rows)
            print(
                f"| {rival.name} | {n_rows} | {theirs:.2f} | {ours:.2f} | {theirs / ours:.1f}× "
                f"| {difference:.0e} |"
            )


def _milliseconds(explain: Callable[[Array], Array], rows: Array) -> float:
    return 1000 * min(timeit.repeat(lambda: explain(rows), number=1, repeat=20 if len(rows) == 1 else 2))


def _lightgbm_rivals(matrix: Array, target: Array) -> Iterator[Rival]:
    def read(node: Node) -> Node:
        if "leaf_value" in node:
            return {"value": node["leaf_value"], "cover": node["leaf_count"]}
        children = [read(node["left_child"]), read(node["right_child"])]
        threshold = np.nextafter(node["threshold"], np.inf)  # LightGBM goes left on <=
        return {"feature": node["split_feature"], "threshold": threshold, "children": children}

    for n_leaves in (31, 255):
        params = {"num_leaves": n_leaves, "num_threads": 1, "verbose": -1}
        booster = lightgbm.train(params, lightgbm.Dataset(matrix, target), N_TREES)
        yield Rival(
            f"LightGBM, {n_leaves} leaves",
            [_flatten(read(tree["tree_structure"])) for tree in booster.dump_model()["tree_info"]],
            lambda rows, booster=booster: booster.predict(rows, pred_contrib=True, num_threads=1),
        )


def _xgboost_rivals(matrix: Array, target: Array) -> Iterator[Rival]:
    def read(node: Node) -> Node:
        if "leaf" in node:
            return {"value": node["leaf"], "cover": node["cover"]}
        children = [read(child) for child in node["children"]]
        threshold = np.float32(node["split_condition"])
        return {"feature": int(node["split"][1:]), "threshold": threshold, "children": children}

    for depth in (3, 6, 10):
        booster = xgboost.train({"max_depth": depth, "nthread": 1}, xgboost.DMatrix(matrix, target), N_TREES)
        yield Rival(
            f"XGBoost, depth {depth}",
            [
                _flatten(read(json.loads(tree)))
                for tree in booster.get_dump(with_stats=True, dump_format="json")
            ],
            lambda rows, booster=booster: booster.predict(
                xgboost.DMatrix(rows, nthread=1), pred_contribs=True
            ),
        )


def _flatten(root: Node) -> Trees:
    splits: list[Node] = []
    leaves: list[Node] = []

    def number(node: Node) -> int:
        if "value" in node:
            leaves.append(node)
            return -len(leaves)
        index = len(splits)
        splits.append(node)
        node["children"] = [number(child) for child in node["children"]]
        return index

    number(root)
    return Trees(
        split_start=np.array([0, len(splits)]),
        output=np.zeros(1, np.int32),
        feature=np.array([split["feature"] for split in splits], np.int32),
        threshold=np.array([split["threshold"] for split in splits], np.float64),
        missing_left=np.zeros(len(splits), bool),
        children=np.array([split["children"] for split in splits], np.int32).reshape(-1, 2),
        gain=np.zeros(len(splits)),
        level_start=np.zeros(len(splits) + 1, np.int64),
        levels=np.zeros(0, np.int32),
        value=np.array([[leaf["value"]] for leaf in leaves], np.float64),
        cover=np.array([leaf["cover"] for leaf in leaves], np.float64),
        n_samples=np.ones(len(leaves), np.int32),
    )
