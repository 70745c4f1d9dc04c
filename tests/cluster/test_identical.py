"""Any number of machines trains the very model that one does, and reports the same about it."""

import threading
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from harness.peers import together
from tests.ml.engine import SPEC, mixed_table
from woodlot.features.clock import Clock
from woodlot.features.reading import read_dataset
from woodlot.formats import native
from woodlot.io import table as tables
from woodlot.io.options import ReadOptions
from woodlot.io.table import Table
from woodlot.learn import cart
from woodlot.learn.boost import builder
from woodlot.training import findings
from woodlot.training.continuing import InitModel
from woodlot.training.plan import NO_SOURCES, Sources
from woodlot.training.train import train

NONE = {"validation": {"method": "none"}}
SAMPLED = {"n_estimators": 4, "subsample": 0.7, "max_features": 0.6, "colsample_bytree": 0.9}

# Rows, classes and the request. 20,000 rows make histograms too large to stay packed, on two threads.
CASES = {
    "squared error": (20_000, 0, {"params": SAMPLED}),
    "two classes": (20_000, 2, {"params": SAMPLED | {"class_weight": "balanced"}}),
    "many classes, weights": (3000, 5, {"params": SAMPLED, "weight": "weight"}),
    "huber": (3000, 0, {"params": SAMPLED | {"loss": "huber"}, "weight": "weight"} | NONE),
    "quantile": (3000, 0, {"params": SAMPLED | {"loss": "quantile", "monotonic_cst": {"skewed": 1}}} | NONE),
    "wide bins, tiny leaves": (
        1000,
        0,
        {"params": {"n_estimators": 2, "max_bins": 600, "min_samples_leaf": 1, "max_leaf_nodes": None}}
        | NONE,
    ),
    "exact bins": (500, 2, {"params": SAMPLED | {"max_bins": "exact"}}),
    "fewer rows than machines": (2, 0, {"params": {"n_estimators": 2, "min_samples_leaf": 1}} | NONE),
    "ensemble": (2500, 2, {"params": {"learning_rate": 1.0}}),
    "boosting trials": (
        500,
        0,
        {"params": {"n_estimators": 2, "max_leaf_nodes": 4}, "tune": {"trials": 2}} | NONE,
    ),
    "tree": (2000, 3, {"algorithm": "tree"}),
    "tree, folds and a grid": (
        600,
        0,
        {"algorithm": "tree", "tune": {"grid": {"max_depth": [2, 3, 5]}}, "validation": {"folds": 3}},
    ),
    "bagging": (2000, 0, {"algorithm": "bagging", "params": {"n_estimators": 15}, "weight": "weight"}),
    "forest": (
        2000,
        3,
        {"algorithm": "random_forest", "params": {"n_estimators": 15}, "validation": {"folds": 2}},
    ),
}


def table_of(n_rows, n_classes=0, seed=0):
    """Sorted, so that only some machines see any gap in `smooth`. Some rows have no target, or no weight."""
    frame, target = mixed_table(n_rows, seed, n_classes)
    random = np.random.default_rng(seed)
    frame = frame.with_columns(
        pl.Series("target", target).scatter(range(7, n_rows, 50), None),
        pl.Series("weight", random.lognormal(0, 2, n_rows) * (np.arange(n_rows) % 40 != 9)),
        pl.Series("day", [datetime(2020, 1, 1) + timedelta(hours=7 * row) for row in range(n_rows)]),
    )
    return Table.from_frame(frame.sort("smooth"))


def outcome(trained):
    return native.dumps(trained.model), findings.dumps(trained.findings), trained.params, trained.warnings


def check(open_table, request, sizes, sources=NO_SOURCES):
    spec = SPEC.validate_python({"target": "target", "algorithm": "boosting"} | request)
    alone = train(open_table(), spec, 1, sources=sources)
    assert len(alone.model.trees.feature)
    for size in sizes:
        for trained in together(
            size, lambda peers: train(open_table(), spec, 2 - peers.rank % 2, sources=sources, peers=peers)
        ):
            assert outcome(trained) == outcome(alone)
    return alone


@pytest.mark.parametrize("case", CASES)
def test_the_model_is_identical(case):
    n_rows, n_classes, request = CASES[case]
    table = table_of(n_rows, n_classes)
    trained = check(lambda: table, request, [2, 5] if case in ("huber", "tree") else [3])
    assert case != "ensemble" or trained.model.target_encoding.n_features


def test_copies_and_a_trend_are_found_alike():
    day, noise = np.tile(np.arange(300), 2), np.tile(np.random.default_rng(0).normal(size=300), 2)
    table = Table.from_frame(pl.DataFrame({"day": pl.Series(day).cast(pl.Date), "target": day / 20 + noise}))
    request = {"algorithm": "bagging", "params": {"n_estimators": 5}}
    assert check(lambda: table, request, [3]).metrics.method == "time"


@pytest.mark.parametrize("spelling", ["%F %T%:z", None], ids=["offsets", "zone"])
def test_times_keep_their_zone(spelling, tmp_path):
    hour = np.arange(0, 6000, 20)
    moment = pl.Series("at", hour * 3_600_000_000 + 17 * 10**14).cast(pl.Datetime("us", "Europe/Berlin"))
    frame = pl.DataFrame({"at": moment, "id": np.arange(300), "target": hour / 500 + moment.dt.hour() // 12})
    read_dataset(
        frame.write_csv(datetime_format=spelling).encode() if spelling else frame, ReadOptions()
    ).table.save(path := tmp_path / "table.parquet")
    request = {"algorithm": "bagging", "params": {"n_estimators": 5}}
    trained = check(lambda: Table.open(path), request, [3])
    assert trained.metrics.method == "time"
    assert trained.model.schema.columns[0].clock == (
        Clock(offsets=(60, 120)) if spelling else Clock(zone="Europe/Berlin")
    )


def test_a_continued_booster_stops_at_the_same_round():
    first = check(lambda: table_of(1000), {"params": SAMPLED} | NONE, [])
    sources = Sources(InitModel(first.model, first.params), table_of(300, seed=2), patience=3)
    table = table_of(1000, seed=1)
    trained = check(lambda: table, {"params": {"learning_rate": 0.6}}, [3], sources)
    assert 4 < trained.params["n_estimators"] < 100


def test_all_stop_together_at_a_time_limit():
    table, params = table_of(1000), {"n_estimators": 50_000, "time_limit": 0.3}
    spec = SPEC.validate_python({"target": "target", "algorithm": "boosting", "params": params})
    outcomes = together(3, lambda peers: outcome(train(table, spec, 1, peers=peers)))
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert outcomes[0][2]["n_estimators"] < 50_000


def test_each_machine_bins_only_its_own_rows_of_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_ROW_GROUP_ROWS", 700)
    table_of(3000).save(path := tmp_path / "table.parquet")
    expected = check(lambda: table_of(3000), {"params": SAMPLED} | NONE, [])
    monkeypatch.setattr(tables, "_GROUP_CELLS", 5000)
    monkeypatch.setattr(tables, "_TINY_CELLS", 0)
    n_held, grower = [], builder.Grower
    monkeypatch.setattr(
        builder,
        "Grower",
        lambda binned, *rest, **more: n_held.append(binned.n_rows) or grower(binned, *rest, **more),
    )
    assert outcome(check(lambda: Table.open(path), {"params": SAMPLED} | NONE, [3])) == outcome(expected)
    assert n_held == [2940, 980, 980, 980]


@pytest.mark.parametrize(
    ("request_", "n_trees"),
    [
        ({"algorithm": "random_forest", "params": {"n_estimators": 8}}, [4, 4]),
        # Two folds each, the final tree on both, and the five trees of its pruning path.
        (
            {"algorithm": "tree", "params": {"ccp_alpha": 0}, "validation": {"folds": 4}},
            [2 + 1 + 2, 2 + 1 + 3],
        ),
    ],
)
def test_independent_trees_are_shared_out(monkeypatch, request_, n_trees):
    growers, grow, table = [], cart.Cart.grow, table_of(300)
    monkeypatch.setattr(
        cart.Cart,
        "grow",
        lambda *given, **more: growers.append(threading.get_ident()) or grow(*given, **more),
    )
    spec = SPEC.validate_python({"target": "target"} | request_)
    together(2, lambda peers: train(table, spec, 1, peers=peers))
    assert sorted(map(growers.count, set(growers))) == n_trees
