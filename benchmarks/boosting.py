"""Time boosting from submit to `succeeded`, beside the fastest setting of LightGBM, XGBoost and hessboost."""

import statistics
from collections.abc import Iterator

from benchmarks import entrants, tables
from benchmarks.entrants import Train
from benchmarks.race import print_header, print_summary, race, timed
from benchmarks.tables import Problem
from harness.server import Api

LOSS_MARGIN = 1.01  # a setting that loses more than this against LightGBM's defaults is not equal work
HEAT_SHARE = 10  # the heats run one round in this many
N_FINALISTS = 2


def main() -> None:
    print_header()
    with entrants.serving() as server:
        speed_ups = [measure(server.api, *shape) for shape in _shapes()]
        small = entrants.woodlot(server.api, tables.smooth(300), "boosting", {"n_estimators": 100})
        seconds = statistics.median(timed(small)[0] for _ in range(11))
    print_summary(speed_ups)
    print(f"100 rounds on 300 rows: {1000 * seconds:.0f} ms, as a median.")


def _shapes() -> Iterator[tuple[Problem, int, int]]:
    """Each table, its rounds and its leaves."""
    for n_rows in (10_000, 100_000, 1_000_000):
        yield tables.smooth(n_rows), 100, 63
    yield tables.smooth(10_000_000, 5), 20, 63
    yield tables.smooth(50_000, 200), 100, 63
    yield tables.smooth(10_000, 1000), 30, 63
    yield tables.mixed(1_000_000), 100, 63
    yield tables.many_classes(20_000), 50, 63
    yield tables.many_levels(200_000), 100, 63
    yield tables.smooth(300_000), 100, 2
    yield tables.smooth(100_000), 30, 2000


def measure(api: Api, problem: Problem, n_rounds: int, n_leaves: int) -> float:
    heats, peers = (
        peer_settings(problem, n_rounds // HEAT_SHARE, n_leaves),
        peer_settings(problem, n_rounds, n_leaves),
    )
    reference, finalists = problem.loss(peers["LightGBM by rows"]()()), {}
    for name in sorted(heats, key=lambda name: timed(heats[name])[0]):
        if name == "LightGBM by rows" or problem.loss(peers[name]()()) <= LOSS_MARGIN * reference:
            finalists[name] = peers[name]
        if len(finalists) == N_FINALISTS:
            break
    ours = entrants.woodlot(api, problem, "boosting", {"n_estimators": n_rounds, "max_leaf_nodes": n_leaves})
    return race(
        f"{problem.name}, {n_rounds} × {n_leaves} leaves", ours, finalists, problem.loss(ours()()) / reference
    )


def peer_settings(problem: Problem, n_rounds: int, n_leaves: int) -> dict[str, Train]:
    size = {"n_estimators": n_rounds, "max_leaf_nodes": n_leaves}
    peers = {
        f"LightGBM{' quantized' * is_quantized} by {way}": entrants.lightgbm(
            problem, **size, use_quantized_grad=is_quantized, **{option: True}
        )
        for is_quantized in (False, True)
        for way, option in (("rows", "force_row_wise"), ("columns", "force_col_wise"))
    }
    return peers | {
        "XGBoost": entrants.xgboost(problem, **size),
        "hessboost": entrants.hessboost(problem, **size),
    }
