"""Woodlot and its peers, each as a function that trains and returns one that predicts the test rows."""

import io
import math
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import orjson
import polars as pl

from benchmarks.tables import TARGET, Problem
from harness.server import Api, Server, eventually
from woodlot import fitting
from woodlot.compute.jit import Array
from woodlot.compute.resources import available_threads

Predict = Callable[[], Array]
Train = Callable[[], Predict]

ARROW = "application/vnd.apache.arrow.stream"
N_THREADS = available_threads()


@contextmanager
def serving(**settings: Any) -> Iterator[Server]:
    with TemporaryDirectory() as folder, Server(Path(folder), **settings) as server:
        eventually(lambda: server.readiness()["training"] == "ready")
        yield server


def upload(api: Api, problem: Problem) -> str:
    return str(api.upload(arrow(problem.train.frame)))


def submit(
    api: Api,
    dataset_id: str,
    problem: Problem,
    algorithm: str,
    params: dict[str, Any],
    validation: str = "none",
) -> str:
    """Wait for the job, and return the model's reference."""
    return str(api.train(dataset_id, **_request(problem, algorithm, params, validation)))


def _request(problem: Problem, algorithm: str, params: dict[str, Any], validation: str) -> dict[str, Any]:
    return {
        "target": TARGET,
        "algorithm": algorithm,
        "task": "regression" if problem.is_regression else "classification",
        "params": params,
        "validation": {"method": validation},
    }


def served_predictions(api: Api, reference: str, problem: Problem) -> Array:
    reply = api.send_rows(reference, arrow(problem.test.frame), ARROW, ARROW).raise_for_status()
    frame = pl.read_ipc_stream(reply.content)
    return frame["prediction"].to_numpy() if problem.is_regression else frame.drop("prediction").to_numpy()


def request_seconds(api: Api, reference: str, rows: list[dict[str, Any]]) -> float:
    """The median time to predict one row, over a bare socket: a client library would take longer than it."""
    seconds, url = [], api.base_url
    with socket.create_connection((url.host, url.port)) as connection:
        for body in (orjson.dumps({"rows": [row]}) for row in rows):
            head = f"POST {url.path}models/{reference}/predict HTTP/1.1\r\nHost: {url.host}"
            started, reply = time.perf_counter(), b""
            connection.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
            while not reply.endswith(b"}"):
                reply += connection.recv(1 << 16)
            seconds.append(time.perf_counter() - started)
            assert reply.startswith(b"HTTP/1.1 200"), reply
    return statistics.median(seconds)


def arrow(frame: pl.DataFrame) -> bytes:
    frame.write_ipc_stream(buffer := io.BytesIO())
    return buffer.getvalue()


def woodlot(api: Api, problem: Problem, algorithm: str, params: dict[str, Any]) -> Train:
    dataset_id = upload(api, problem)

    def train() -> Predict:
        reference = submit(api, dataset_id, problem, algorithm, params)
        return lambda: served_predictions(api, reference, problem)

    return train


def library(problem: Problem, algorithm: str, params: dict[str, Any]) -> Train:
    request = _request(problem, algorithm, params, "none")

    def train() -> Predict:
        model = fitting.train(problem.train.frame, n_threads=N_THREADS, progress=False, **request)
        return lambda: model.predict(problem.test.frame).scores

    return train


def peer(estimator: Any, problem: Problem, **fit_options: Any) -> Train:
    def train() -> Predict:
        estimator.fit(problem.train.x, problem.train.y, **fit_options)
        predict = estimator.predict if problem.is_regression else estimator.predict_proba
        return lambda: predict(problem.test.x)

    return train


def lightgbm_estimator(problem: Problem, n_estimators: int, max_leaf_nodes: int, **options: Any) -> Any:
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMRegressor if problem.is_regression else LGBMClassifier
    return kind(n_estimators=n_estimators, num_leaves=max_leaf_nodes, n_jobs=N_THREADS, verbose=-1, **options)


def lightgbm(problem: Problem, **params: Any) -> Train:
    return peer(lightgbm_estimator(problem, **params), problem, categorical_feature=problem.categorical)


def xgboost(problem: Problem, n_estimators: int, max_leaf_nodes: int) -> Train:
    from xgboost import XGBClassifier, XGBRegressor

    estimator = (XGBRegressor if problem.is_regression else XGBClassifier)(
        n_estimators=n_estimators,
        max_leaves=max_leaf_nodes,
        max_depth=0,
        grow_policy="lossguide",
        learning_rate=0.1,
        n_jobs=N_THREADS,
        enable_categorical=True,
        feature_types=_feature_types(problem),
    )
    return peer(estimator, problem)


def hessboost(problem: Problem, n_estimators: int, max_leaf_nodes: int) -> Train:
    import hessboost

    n_classes = 0 if problem.is_regression else int(problem.train.y.max()) + 1
    objective = {0: "reg:squarederror", 2: "binary:logistic"}.get(n_classes, "multi:softprob")
    params = {
        "objective": objective,
        "max_leaves": max_leaf_nodes,
        "max_depth": 0,
        "grow_policy": "lossguide",
    }
    params |= {"learning_rate": 0.1, "nthread": N_THREADS} | (
        {"num_class": n_classes} if n_classes > 2 else {}
    )

    def train() -> Predict:
        rows = hessboost.DMatrix(problem.train.x, problem.train.y, feature_types=_feature_types(problem))
        booster = hessboost.train(params, rows, n_estimators)
        return lambda: booster.predict(problem.test.x)

    return train


def _feature_types(problem: Problem) -> list[str]:
    return ["c" if index in problem.categorical else "q" for index in range(problem.train.x.shape[1])]


def onedal(problem: Problem, max_features: Any = "auto", **options: Any) -> Train:
    """In float32, its fastest type, and with no value missing, or it would hand the work to scikit-learn."""
    from sklearnex import ensemble

    lowest = np.nanmin(problem.train.x, axis=0, initial=0) - 1
    train, test = (
        part._replace(x=np.where(np.isnan(part.x), lowest, part.x).astype(np.float32))
        for part in (problem.train, problem.test)
    )
    return forest(ensemble, problem._replace(train=train, test=test), max_features, **options)


def forest(module: Any, problem: Problem, max_features: Any = "auto", **options: Any) -> Train:
    """`module` is scikit-learn's `ensemble` module, or oneDAL's copy of it."""
    if max_features == "auto":
        max_features = math.ceil(problem.train.x.shape[1] / 2) if problem.is_regression else "sqrt"
    kind = module.RandomForestRegressor if problem.is_regression else module.RandomForestClassifier
    return peer(kind(max_features=max_features, n_jobs=N_THREADS, random_state=0, **options), problem)


def tree(problem: Problem, **params: Any) -> Train:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    kind = DecisionTreeRegressor if problem.is_regression else DecisionTreeClassifier
    return peer(kind(random_state=0, **params), problem)
