"""Validation meets new levels as serving does, and a model keeps no level or pair that one row had."""

import json

import numpy as np
import onnxruntime
import polars as pl
import pytest

import woodlot
from woodlot.features.levels import Levels
from woodlot.features.rare import Observations, is_known
from woodlot.features.target_encoding import CODE_BITS

pytestmark = pytest.mark.filterwarnings("ignore::woodlot.WoodlotWarning")

LEARNERS = {
    "tree": {"algorithm": "tree"},
    "forest": {"algorithm": "random_forest", "params": {"n_estimators": 40}},
    "auto": {"params": {"learning_rate": 0.3}},
    "plain": {"params": {"n_estimators": 30, "min_samples_leaf": 1, "learning_rate": 0.3}},
}
every_learner = pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)


def train(frame, learner, **fields):
    return woodlot.train(frame, "y", n_threads=1, **learner | fields)


def scores(model, **columns):
    return model.predict(pl.DataFrame(columns)).scores


def levels_of(model, name):
    return next(column.levels for column in model.schema.columns if column.name == name)


def titles(seed, n_rows=2000, n_titles=5000, blank_share=0.1):
    random = np.random.default_rng(seed)
    is_blank, title = random.random(n_rows) < blank_share, random.integers(n_titles, size=n_rows)
    names = [None if blank else f"t{index}" for blank, index in zip(is_blank, title, strict=True)]
    return pl.DataFrame({"title": names, "y": 5 * is_blank + random.normal(size=n_rows)})


def pairs(ids, seed=0):
    """A row for each id, whose target is that id's own."""
    y = np.random.default_rng(0).normal(size=5000)[ids] + np.random.default_rng(seed).normal(0, 0.1, len(ids))
    return pl.DataFrame({"id": [f"i{index}" for index in ids], "y": y})


@every_learner
def test_a_new_level_is_not_served_as_a_blank(learner):
    model = train(titles(0), learner)
    assert model.evaluate(titles(1))["metrics"]["rmse"] == pytest.approx(model.metrics["rmse"], rel=0.07)
    new, blank = scores(model, title=["new", None])
    assert abs(new) < 0.3 < 4.5 < blank


@every_learner
@pytest.mark.parametrize(("n_titles", "blank_share"), [(4, 0.1), (4, 0.7), (70, 0.6)])
def test_nor_is_it_where_no_level_was_rare(learner, n_titles, blank_share):
    model = train(titles(0, 2000, n_titles, blank_share), learner)
    assert abs(scores(model, title=["new"])[0]) < 0.5


@every_learner
def test_a_new_level_gets_what_rare_ones_got(learner):
    names = [f"once{i}" for i in range(300)] + [f"often{i % 70}" for i in range(1400)]
    y = np.repeat([3.0, 0.0], [300, 1400]) + np.random.default_rng(0).normal(0, 0.1, 1700)
    new, common = scores(train(pl.DataFrame({"name": names, "y": y}), learner), name=["new", "often1"])
    assert (new, common) == pytest.approx((3, 0), abs=0.2)


@every_learner
def test_a_held_out_row_learns_nothing_from_its_levels_only_other_row(learner):
    """Every level has two rows. A model without one of them would not have kept it."""
    assert train(pairs(np.arange(1000) // 2), learner).metrics["r2"] < 0.02


@pytest.mark.parametrize("validation", [{"time": "card_number"}, {"group": "card_number"}])
@pytest.mark.parametrize("learner", ["tree", "auto"])
def test_the_number_of_a_new_cards_rows_is_not_known(learner, validation):
    random = np.random.default_rng(0)
    is_fraud = random.random(800) < 0.3
    card = np.repeat(np.arange(800), 1 + random.poisson(np.where(is_fraud, 6, 1)))
    frame = pl.DataFrame({"card": card.astype(str), "card_number": card, "x": random.normal(size=len(card))})
    frame = frame.with_columns(y=is_fraud[card] ^ (random.random(len(card)) < 0.1))
    model = train(frame, LEARNERS[learner], features=["card", "x"], validation=validation)
    assert model.metrics["auc"] < 0.56


def test_with_times_a_level_that_never_returns_does_not_hide_other_features():
    def cards(seed):
        random, card = np.random.default_rng(seed), np.arange(3000) // 6
        x = random.normal(size=3000)
        y = x + 2 * random.normal(size=500)[card]
        return pl.DataFrame({"card": [f"{seed}c{index}" for index in card], "t": card, "x": x, "y": y})

    model = train(cards(0), LEARNERS["auto"], features=["card", "x"], validation={"time": "t"})
    low, high = scores(model, card=["new"] * 2, x=[-1.0, 1.0])
    assert high - low > 1.3


@pytest.mark.parametrize("learner", ["forest", "auto"])
def test_intervals_cover_new_levels_as_they_do_known_ones(learner):
    common = np.arange(1500) % 70
    model = train(pairs(np.append(common, 100 + np.arange(1000) // 2)), LEARNERS[learner])
    for ids in (common, np.arange(1000, 2000)):
        fresh = pairs(ids, seed=1)
        result = model.predict(fresh, interval=0.9).to_polars()
        assert fresh["y"].is_between(result["lower"], result["upper"]).mean() > 0.8


@pytest.fixture(scope="module")
def people():
    """Some names that many rows have, and three kinds that are one person's."""
    random = np.random.default_rng(0)
    names = [f"shared{i % 80}" for i in range(800)] + [f"secret-alone{i}" for i in range(100)]
    names += [f"secret-{kind}{i // 2}" for kind in ("heavy", "zero") for i in range(100)]
    weight = np.concatenate([np.ones(900), np.tile([1, 0.001], 50), np.tile([1, 0], 50)])
    y = random.normal(size=1100) + np.append(np.arange(800) % 80 % 5, np.zeros(300))
    return pl.DataFrame({"name": names, "w": weight, "y": y})


@every_learner
def test_one_persons_level_is_neither_stored_nor_told_apart(people, learner):
    model = train(people, learner, weight="w")
    assert len(levels_of(model, "name")) == 80
    assert b"secret" not in bytes(model) + model.to_onnx()
    answers = [model.predict([{"name": name}], interval=0.8) for name in (*people["name"][800::25], "new")]
    assert len({(json.dumps(one.to_dict()["intervals"]), one.scores[0]) for one in answers}) == 1
    assert {message.code for one in answers for message in one.messages} == {"unseen_level"}


@every_learner
def test_copies_of_a_row_are_one_row(learner):
    frame = pairs(np.arange(300)).with_columns(x=np.random.default_rng(1).normal(size=300))
    assert levels_of(train(pl.concat([frame] * 3), learner), "id") == ()
    assert (
        levels_of(train(pl.concat([frame.drop("x")] * 2), learner, validation={"method": "none"}), "id") == ()
    )


def test_one_groups_level_is_not_stored():
    frame = pairs(np.arange(600) // 6).with_columns(patient=pl.col("id").replace("i0", "i1"))
    frame = frame.with_columns(pl.col("id").replace("i2", "i3"))
    assert levels_of(train(frame, LEARNERS["tree"], validation={"group": "patient"}), "id") == ("i3",)


@pytest.mark.parametrize(("n_rows", "n_kept"), [(20, 20), (21, 0)])
def test_a_table_of_a_few_rows_is_fitted_exactly(n_rows, n_kept):
    frame = pairs(np.arange(n_rows))
    model = train(frame, LEARNERS["tree"], params={"ccp_alpha": 0})
    assert len(levels_of(model, "id")) == n_kept
    assert np.allclose(model.predict(frame).scores, frame["y"]) == bool(n_kept)


def test_no_pair_of_one_row_is_stored_or_left_over_by_subtraction():
    """Each customer has five visits to one shop, and one to the other."""
    random, customer = np.random.default_rng(0), np.arange(1800) // 6
    shop = (customer + (np.arange(1800) % 6 == 0)) % 2
    y = random.normal(size=(300, 2))[customer, shop] + random.normal(size=300)[customer]
    y += random.normal(0, 0.1, 1800)
    frame = pl.DataFrame({"customer": [f"c{i}" for i in customer], "shop": [f"s{i}" for i in shop], "y": y})
    model = train(frame, LEARNERS["auto"])
    sources, starts, keys, values = model.tree_model.target_encoding
    assert sources.tolist() == [[0, -1], [0, 1]]
    assert np.diff(starts).tolist() == [301, 301]
    alone, paired = values[:300, 0], values[301:601, 0]
    owners = [int(levels_of(model, "customer")[(key >> CODE_BITS) - 1][1:]) for key in keys[:300]]
    left_over = alone * (6 + 2) - paired * (5 + 2)
    assert np.median(np.abs(left_over - y[::6][owners])) > 0.1


@pytest.mark.parametrize("names", ["n{}".format, int], ids=["text", "numbers"])
@pytest.mark.parametrize("n_shared", [0, 70])
@pytest.mark.parametrize("learner", ["tree", "auto"])
def test_onnx_and_explanations_treat_rare_levels_as_serving_does(learner, n_shared, names):
    ids = [*range(1000, 1200), *list(range(n_shared)) * 10, *[None] * 100]
    y = np.repeat([3.0, 0.0, -3.0], [200, 10 * n_shared, 100]) + np.random.default_rng(0).random(len(ids))
    frame = pl.DataFrame({"id": [own if own is None else names(own) for own in ids], "y": y})
    model = woodlot.load(bytes(train(frame, LEARNERS[learner], categorical=["id"])))
    rows = pl.DataFrame({"id": [names(1000), names(5000), names(1), None]})
    expected, explained = model.predict(rows).scores, model.explain(rows)
    assert expected[0] == expected[1] > 3 > -2 > expected[3]
    np.testing.assert_array_equal(model.predict(pl.concat([rows] * 600)).scores[:4], expected)
    np.testing.assert_allclose(explained.to_pandas()["id"] + explained.base_value, expected)
    cells = rows["id"].cast(pl.Float64) if names is int else rows["id"].fill_null("")
    exported = onnxruntime.InferenceSession(model.to_onnx()).run(None, {"id": cells.to_numpy()[:, None]})
    np.testing.assert_allclose(exported[0], expected)


def test_a_continued_model_learns_new_levels_as_unseen_ones():
    first = train(titles(0, 300, n_titles=4), LEARNERS["plain"])
    later = pl.DataFrame({"title": ["t0", "new", "newer", None] * 50, "y": [0.0, -4.0, -4.0, 5.0] * 50})
    model = woodlot.load(bytes(train(later, LEARNERS["plain"], continue_from=first)))
    assert model.schema == first.schema
    assert scores(model, title=["newest", "t0", None]) == pytest.approx([-4, 0, 5], abs=0.1)


@pytest.mark.parametrize("levels", [(), ("a", "7", "0", "True", "é"), ("7.0", "1e2", "007"), ("-0", "1.10")])
@pytest.mark.parametrize("missing", [(), ("NA", "-200.0")])
def test_many_values_are_found_among_the_levels_as_one_is(levels, missing):
    values = [
        "a",
        " a",
        "b",
        "7",
        "7.00",
        "007",
        "100",
        "-0",
        "0",
        "TRUE",
        "e\u0301",
        "1.1",
        "1.10",
        "",
        None,
    ]
    values += ["NA", "-200", "-200.0", "8"]
    finder = Levels(levels, missing)
    np.testing.assert_array_equal(finder.codes(pl.Series(values * 60)), list(map(finder.code, values)) * 60)


def test_leaving_an_observation_out_is_learning_from_the_others():
    random = np.random.default_rng(0)
    codes, ids = random.integers(60, size=200), random.integers(120, size=200)
    observations = Observations(random.lognormal(0, 2, 200), ids)
    for pools_rare in (False, True):
        expected = [
            is_known(codes, observations, np.flatnonzero(ids != ids[row]), pools_rare)[row]
            for row in range(200)
        ]
        assert is_known(codes, observations, None, pools_rare).tolist() == expected
        assert 0 < sum(expected) < 200


def test_a_file_carries_no_warning_that_quotes_a_row():
    frame = pl.DataFrame({"x": np.arange(100.0), "y": np.append(np.arange(99) % 7, 987_654.0)})
    model = train(frame, LEARNERS["tree"])
    assert "987654" in str(model.warnings)
    assert "987654" not in str(woodlot.load(bytes(model)).warnings)
