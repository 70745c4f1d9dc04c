"""Time training through a live server, and batch prediction in process, beside the fastest peers."""

import time
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

from benchmarks import entrants, tables
from benchmarks.entrants import N_THREADS, Train
from benchmarks.tables import TARGET, Problem
from ml.predict.predictor import Predictor
from ml.table.encode import Encoder
from ml.table.table import Table
from ml.training.spec import BoostingSpec
from ml.training.train import train

REPEATS = 3
LOSS_MARGIN = 1.01  # a peer's setting that loses more than this against the reference is not equal work
BOOSTER = {"n_estimators": 100, "max_leaf_nodes": 63}
HEADER = (
    "| Work | Woodlot | Fastest peer | Its time | Speed-up | Woodlot's loss | Reference loss |\n"
    + "|---" * 7
    + "|"
)


def main() -> None:
    print(HEADER)
    with entrants.serving() as server:
        for problem in (
            tables.smooth(1_000_000),
            tables.mixed(1_000_000),
            tables.smooth(10_000),
            tables.smooth(50_000, 200),
        ):
            ours = entrants.woodlot(server.api, problem, "boosting", BOOSTER)
            _race_training("Boosting", problem, ours, _boosters(problem))
        if not find_spec("sklearnex"):
            print("oneDAL does not run on this platform, so forests and prediction are left out.")
            return
        from sklearnex import ensemble

        for problem in (tables.smooth(100_000), tables.mixed(100_000)):
            ours = entrants.woodlot(server.api, problem, "random_forest", {})
            _race_training("Forest", problem, ours, {"oneDAL": entrants.forest(ensemble, problem)})
    for problem in (tables.smooth(100_000), tables.smooth(50_000, 200)):
        _race_prediction(problem)


def _boosters(problem: Problem) -> dict[str, Train]:
    return {
        "LightGBM by rows": entrants.lightgbm(problem, **BOOSTER, force_row_wise=True),
        "LightGBM by columns": entrants.lightgbm(problem, **BOOSTER, force_col_wise=True),
        "LightGBM quantized by rows": entrants.lightgbm(
            problem, **BOOSTER, force_row_wise=True, use_quantized_grad=True
        ),
        "LightGBM quantized by columns": entrants.lightgbm(
            problem, **BOOSTER, force_col_wise=True, use_quantized_grad=True
        ),
        "XGBoost": entrants.xgboost(problem, **BOOSTER),
    }


def _race_training(work: str, problem: Problem, ours: Train, peers: dict[str, Train]) -> None:
    """The first peer's loss is the reference. The warm-up round picks the two fastest that match it."""
    heats = {name: _timed(run) for name, run in peers.items()}
    losses = {name: problem.loss(predict()) for name, (_, predict) in heats.items()}
    reference = next(iter(losses.values()))
    equal = sorted(
        (name for name in peers if losses[name] <= LOSS_MARGIN * reference), key=lambda n: heats[n][0]
    )
    loss = problem.loss(ours()())
    _race(f"{work}, {problem.name}", ours, {name: peers[name] for name in equal[:2]}, loss, reference)


def _race_prediction(problem: Problem) -> None:
    """Each side predicts with a model of its own, of the same size. oneDAL's is converted from LightGBM."""
    from daal4py.mb import convert_model

    params = BOOSTER | {"n_estimators": 300}
    spec = BoostingSpec.model_validate({"target": TARGET, "params": params, "validation": {"method": "none"}})
    model = train(Table.from_frame(problem.train.frame), spec, N_THREADS).model
    predictor, x = Predictor(model), problem.test.x
    assert (Encoder(model.schema).frame(problem.test.frame).matrix == x).all()
    peer = convert_model(
        entrants.lightgbm_estimator(problem, **params).fit(problem.train.x, problem.train.y).booster_
    )
    losses = problem.loss(predictor.predict(x)), problem.loss(peer.predict_proba(x))
    work = f"Predict {len(x):,} rows × {x.shape[1]}, 300 trees"
    _race(work, lambda: predictor.predict(x, N_THREADS), {"oneDAL": lambda: peer.predict_proba(x)}, *losses)


def _race(
    work: str, ours: Callable[[], Any], peers: Mapping[str, Callable[[], Any]], loss: float, reference: float
) -> None:
    rounds = [[_timed(run)[0] for run in (ours, *peers.values())] for _ in range(REPEATS)]
    own, *others = map(min, zip(*rounds, strict=True))
    theirs, name = min(zip(others, peers, strict=True))
    print(
        f"| {work} | {own:.3g} s | {name} | {theirs:.3g} s | {theirs / own:.1f}× |",
        f"{loss:.4f} | {reference:.4f} |",
        flush=True,
    )


def _timed(run: Callable[[], Any]) -> tuple[float, Any]:
    time.sleep(0.3)  # the threads of whoever ran before spin for a while
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result
