"""With default settings, the claimed scores and coverage are those of fresh rows, whatever the traits.

A trait draws a table. Tables of different seeds come from one population, and the fresh rows have no copies.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import woodlot

pytestmark = pytest.mark.filterwarnings("ignore::woodlot.WoodlotWarning")

N_ROWS, N_FRESH, LEVEL, STANDARD_ERRORS = 1200, 6000, 0.9, 4
PERIOD_MARGIN = 0.15  # of coverage
ALGORITHMS = ("tree", "bagging", "random_forest", "boosting")


def plain(rng, n_rows, is_fresh=False):
    a, b, c, noise = rng.normal(size=(4, n_rows))
    return pl.DataFrame({"a": a, "b": b, "c": c, "y": a + np.sin(2 * b) + noise})


def as_flag(frame, above=0.0):
    return frame.with_columns(pl.col("y") > above)


def categories(rng, n_rows, is_fresh):
    """Most titles are new to the model, and a blank one says much."""
    is_blank = rng.random(n_rows) < 0.1
    title = pl.Series(rng.integers(3000, size=n_rows).astype(str)).scatter(np.flatnonzero(is_blank), None)
    return plain(rng, n_rows).with_columns(pl.col("y") + 5 * is_blank, title="t" + title)


def groups(rng, n_rows, is_fresh):
    """A patient's visits are alike in features and in noise."""
    patient = np.arange(n_rows) // 4
    return (plain(rng, n_rows // 4)[patient] + plain(rng, n_rows) * 0.1).with_columns(patient=patient)


def copies(rng, n_rows, is_fresh):
    frame = plain(rng, n_rows)
    return (frame if is_fresh else frame[rng.integers(n_rows // 3, size=n_rows)]).with_row_index("id")


def copies_across_groups(rng, n_rows, is_fresh):
    return copies(rng, n_rows, is_fresh).with_columns(shop=rng.integers(40, size=n_rows))


def natural_repeats(rng, n_rows, is_fresh):
    cells, chances = rng.integers(4, size=(n_rows, 4)), np.random.default_rng(0).beta(0.3, 0.3, (4,) * 4)
    return pl.DataFrame(cells).cast(str).with_columns(y=rng.random(n_rows) < chances[tuple(cells.T)])


def trend(rng, n_rows, is_fresh):
    """Fresh rows are of the 100 days that follow 600."""
    day = rng.integers(*((600, 700) if is_fresh else (0, 600)), size=n_rows)
    return plain(rng, n_rows).with_columns(pl.col("y") + day / 25, date=pl.Series(day).cast(pl.Date))


def idle_date(rng, n_rows, is_fresh):
    return plain(rng, n_rows).with_columns(date=pl.Series(rng.integers(9000, size=n_rows)).cast(pl.Date))


def weights(rng, n_rows, is_fresh):
    """The heavier rows are the noisier."""
    weight = rng.choice([1, 6], n_rows)
    return plain(rng, n_rows).with_columns(pl.col("y") + rng.normal(0, weight / 3), w=weight)


def heavy_tails(rng, n_rows, is_fresh):
    return plain(rng, n_rows).with_columns(pl.col("y") + rng.standard_t(2.5, n_rows))


class Trait(NamedTuple):
    draw: Callable
    request: dict = {}  # noqa: RUF012
    rows_per_observation: int = 1
    # Sets also hold the prediction, and later rows are calibrated by the worst period.
    may_cover_more: bool = False


TRAITS = {
    "categories": Trait(categories),
    "groups": Trait(groups, {"validation": {"group": "patient"}}, 4),
    "copies": Trait(copies, {"ignore": ["id"]}, 4),
    "copied classes": Trait(lambda *given: as_flag(copies(*given)), {"ignore": ["id"]}, 4, True),
    "copies across groups": Trait(
        copies_across_groups, {"ignore": ["id"], "validation": {"group": "shop"}}, 4
    ),
    "natural repeats": Trait(natural_repeats, may_cover_more=True),
    "trend": Trait(trend, may_cover_more=True),
    "idle date": Trait(idle_date),
    "weights": Trait(weights, {"weight": "w"}, 2),
    "rare class": Trait(lambda *given: as_flag(plain(*given), 2.5), may_cover_more=True),
    "heavy tails": Trait(heavy_tails),
}
QUICK = {("copies", "random_forest"), ("copied classes", "boosting"), ("copies across groups", "tree"),
         ("trend", "tree"), ("rare class", "random_forest"), ("natural repeats", "tree")}  # fmt: skip
CASES = [
    pytest.param(name, algorithm, marks=() if (name, algorithm) in QUICK else pytest.mark.slow)
    for name in TRAITS
    for algorithm in ALGORITHMS
]


@pytest.mark.parametrize(("name", "algorithm"), CASES)
def test_claims_hold_on_fresh_rows(name, algorithm):
    trait, rng = TRAITS[name], np.random.default_rng(1)
    table, fresh = trait.draw(rng, N_ROWS, False), trait.draw(rng, N_FRESH, True)
    model = woodlot.train(table, "y", algorithm=algorithm, n_threads=1, progress=False, **trait.request)
    assert (model.metrics["method"] == "time") == (name == "trend")
    answer, truth = model.predict(fresh, interval=LEVEL), fresh["y"].to_numpy()
    weight = fresh["w"].to_numpy() if "w" in fresh else None

    def margin(variance, share_of_rows=1.0):
        return STANDARD_ERRORS * np.sqrt(
            variance * trait.rows_per_observation * (1 / N_ROWS + 1 / N_FRESH) / share_of_rows
        )

    if model.classes:
        claimed, losses = model.metrics["accuracy"], np.equal(answer.predictions, truth)
        is_covered = np.array([own in held for own, held in zip(truth, answer.prediction_sets, strict=True)])
        strata = [truth == label for label in model.classes]
    else:
        claimed, losses = model.metrics["mae"], np.abs(truth - answer.predictions)
        low, high = np.transpose(answer.intervals)
        is_covered, strata = (low <= truth) & (truth <= high), [np.ones(N_FRESH, bool)]
    # Later rows are one period, and all share the model's luck at the last date.
    luck = 2 * model.metrics["spread"]["mae"] if name == "trend" else 0
    assert claimed == pytest.approx(np.average(losses, weights=weight), abs=margin(losses.var()) + luck)
    for rows in strata:
        covered = np.average(is_covered[rows], weights=None if weight is None else weight[rows])
        allowed = PERIOD_MARGIN if name == "trend" else margin(LEVEL * (1 - LEVEL), rows.mean())
        assert LEVEL - allowed <= covered <= (1 if trait.may_cover_more else LEVEL + allowed)
