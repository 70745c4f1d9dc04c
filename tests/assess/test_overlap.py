"""An evaluation leaves out the rows that the model learnt from, and no others."""

import pickle

import numpy as np
import polars as pl
import pytest

import woodlot
from woodlot.training import findings

pytestmark = pytest.mark.filterwarnings("ignore::woodlot.errors.WoodlotWarning")

TREE = {"algorithm": "tree", "params": {"ccp_alpha": 0}, "validation": {"method": "none"}}
BOOSTER = {"params": {"n_estimators": 3}, "validation": {"method": "none"}}


def people(n_rows, seed):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "x": rng.normal(size=n_rows).round(4),
            "name": [f"person {number}" for number in rng.integers(10**6, size=n_rows)],
            "code": rng.integers(3, size=n_rows),
            "day": pl.Series(rng.integers(19_000, 20_000, n_rows)).cast(pl.Date),
            "y": rng.choice(["no", "yes"], n_rows),
        }
    )


def answers(n_rows, seed, n_levels=6):
    """Rows that repeat by nature, some far more often than others."""
    rng = np.random.default_rng(seed)
    cells = np.minimum(rng.geometric(0.4, (n_rows, 5)), n_levels)
    is_yes = (cells.sum(axis=1) % 2 == 0) ^ (rng.random(n_rows) < 0.1)
    return pl.DataFrame(cells).with_columns(y=pl.Series(is_yes))


def codes(result):
    return [warning["code"] for warning in result["warnings"] if "training" in warning["code"]]


PAST, FRESH = people(300, 0), people(100, 1)


@pytest.fixture(scope="module")
def model():
    return woodlot.train(PAST, "y", categorical=["code"], **TREE)


@pytest.mark.parametrize(
    "arrive",
    [
        lambda rows: rows.sample(fraction=1, shuffle=True, seed=0).with_row_index(),
        lambda rows: rows.select(reversed(rows.columns)).write_csv().encode(),
        lambda rows: rows.cast({"x": pl.Float32, "code": pl.Float64}).to_pandas(),
        lambda rows: rows.to_dicts(),
    ],
    ids=["shuffled", "csv", "pandas", "records"],
)
def test_training_rows_are_left_out_however_they_arrive(model, arrive):
    result, alone = model.evaluate(arrive(pl.concat([PAST[:70], FRESH]))), model.evaluate(FRESH)
    assert (result["n_training_rows"], codes(result)) == (70, ["training_rows"])
    assert (alone["n_training_rows"], codes(alone)) == (0, [])
    assert result["confusion_matrix"] == alone["confusion_matrix"]
    result = model.evaluate(arrive(PAST))
    assert (result["metrics"], result["n_training_rows"], codes(result)) == (None, 300, ["training_dataset"])


def test_no_file_holds_the_fingerprints_but_the_training_file_is_known(model):
    first = model.learnt.fingerprints[:1].tobytes()
    assert not any(first in file for file in (bytes(model), pickle.dumps(model), model.to_onnx()))
    loaded = woodlot.load(bytes(model))
    result = loaded.evaluate(PAST[:50])
    assert (result["n_training_rows"], codes(result)) == (None, ["maybe_training_rows"])
    assert loaded.evaluate(PAST)["metrics"] is None


def test_a_continued_model_knows_the_earlier_rows_too():
    first = woodlot.train(PAST[:200], "y", **BOOSTER)
    everything = pl.concat([PAST, FRESH])
    second = woodlot.train(PAST[150:], "y", continue_from=first, **BOOSTER)
    assert second.evaluate(everything)["n_training_rows"] == 300
    unsure = woodlot.train(PAST[150:], "y", continue_from=bytes(first), **BOOSTER)
    result = unsure.evaluate(everything)
    assert (result["n_training_rows"], codes(result)) == (150, ["training_rows", "maybe_training_rows"])
    assert not findings.loads(findings.dumps(findings.Findings(learnt=unsure.learnt))).learnt.is_complete


def test_rows_with_no_weight_or_target_were_not_learnt():
    rows = PAST.with_columns(w=(pl.int_range(300) >= 40) * 1.0)
    assert woodlot.train(rows, "y", weight="w", **TREE).evaluate(PAST)["n_training_rows"] == 260


@pytest.mark.parametrize("n_levels", [2, 6])
def test_natural_repeats_stay_but_the_training_rows_among_them_go(n_levels):
    past, fresh = answers(4000, 0, n_levels), answers(3000, 1, n_levels)
    model = woodlot.train(past, "y", **TREE)
    for rows in (fresh, fresh.sort(fresh.columns)):
        assert model.evaluate(rows)["n_training_rows"] == 0
    assert model.evaluate(past.sample(fraction=1, shuffle=True, seed=0))["metrics"] is None
    with_block = model.evaluate(pl.concat([fresh[:1000], past[500:700], fresh[1000:]]))
    assert with_block["n_training_rows"] == pytest.approx(200, abs=5)


@pytest.mark.parametrize("n_mixed_in", [2000, 4000])
def test_training_rows_shuffled_among_natural_repeats_do_not_bias_the_scores(n_mixed_in):
    past, fresh = answers(4000, 0), answers(3000, 1)
    model = woodlot.train(past, "y", **TREE)
    result = model.evaluate(pl.concat([past[:n_mixed_in], fresh]).sample(fraction=1, shuffle=True, seed=0))
    assert result["n_training_rows"] == pytest.approx(n_mixed_in, rel=0.1)
    expected = model.evaluate(fresh)["metrics"]["accuracy"]
    assert result["metrics"]["accuracy"] == pytest.approx(expected, abs=0.02)
