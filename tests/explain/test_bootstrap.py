import tracemalloc
from itertools import product
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy import stats

from woodlot.errors import InputError
from woodlot.evaluate.bootstrap import Resampling, bootstrap
from woodlot.evaluate.bootstrap_draws import Bands, resample_rows
from woodlot.explain.bootstrap_svg import bootstrap_svg
from woodlot.io.table import Table

AGES = {"x": [5, 20, 21, 14, 17, 23, 26, 23, 28, 37, 51, 18, 30, 48], "g": ["a"] * 7 + ["b"] * 7}


def run(columns, n_threads=2, **request):
    return bootstrap(Table.from_frame(pl.DataFrame(columns)), Resampling(column="x", **request), n_threads)


@pytest.mark.parametrize(("sample_size", "interval"), [(4, [-28.75, -3.25]), (None, [-25.6, -6.1])])
def test_the_difference_in_mean_age(sample_size, interval):
    result = run(AGES, group_by="g", sample_size=sample_size, n_resamples=400_000)
    assert result.estimate == pytest.approx(-15.5714, abs=1e-4)
    assert [result.lower, result.upper] == pytest.approx(interval, abs=0.26)
    variance = np.var(AGES["x"][:7]) + np.var(AGES["x"][7:])
    assert result.standard_error == pytest.approx(np.sqrt(variance / (sample_size or 7)), rel=0.005)
    assert result.excludes_zero
    assert ("other_sample_size" in [warning.code for warning in result.warnings]) == bool(sample_size)


@pytest.mark.parametrize("size", [2, 4, 5])
@pytest.mark.parametrize(
    ("options", "statistic"),
    [
        ({"statistic": "mean"}, np.mean),
        ({"statistic": "median"}, np.median),
        ({"statistic": "std"}, lambda x, axis: np.std(x, axis=axis, ddof=1)),
        ({"statistic": "quantile", "quantile": 0.9}, lambda x, axis: np.quantile(x, 0.9, axis=axis)),
    ],
)
def test_the_distribution_is_that_of_every_possible_resample(options, statistic, size):
    values = [7.0, 1.0, 2.0, 2.0, 30.0]
    result = run({"x": values}, sample_size=size, n_resamples=40_000, include_resamples=True, **options)
    assert result.estimate == pytest.approx(statistic(values, axis=0))
    every = statistic(np.array(list(product(values, repeat=size))), axis=1)
    assert stats.ks_2samp(np.round(result.resamples, 9), every.round(9), method="asymp").statistic < 0.01


@pytest.mark.parametrize("moment", ["mean", "std"])
@pytest.mark.parametrize("shape", ["normal", "heavy tail", "outlier", "mostly zero", "few values"])
def test_the_shortcut_for_many_rows_draws_the_same_distribution(shape, moment):
    normal = np.random.default_rng(0).normal(size=5001)
    values = {
        "normal": 1e6 + normal,
        "heavy tail": np.exp(3 * normal),
        "outlier": np.append(normal, 1e9),
        "mostly zero": np.maximum(normal - 1, 0),
        "few values": normal.round(),
    }[shape]
    bands = Bands(np.sort(values))
    assert bands.is_exact == (shape == "few values")
    drawn = (
        resample_rows(values, moment, len(values), 10_000, 0, 2),
        bands.resample(moment, len(values), 10_000, 0, 2),
    )
    assert stats.ks_2samp(*(each.round(9) for each in drawn), method="asymp").statistic < 0.028  # p = 0.001


@pytest.mark.parametrize("statistic", ["mean", "median", "std"])
def test_a_million_rows_need_little_memory_and_give_the_textbook_error(statistic):
    columns = {"x": np.random.default_rng(0).normal(size=1_000_000)}
    tracemalloc.start()
    result = run(columns, statistic=statistic)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * columns["x"].nbytes
    expected = {"mean": 1, "median": np.sqrt(np.pi / 2), "std": np.sqrt(0.5)}[statistic] / 1000
    assert result.standard_error == pytest.approx(expected, rel=0.1 if statistic == "median" else 0.03)
    assert result.exact == (statistic == "median")


@pytest.mark.parametrize("n_rows", [500, 20_000])
def test_the_seed_decides_the_result_and_the_threads_do_not(n_rows):
    columns = {"x": np.random.default_rng(0).normal(size=n_rows)}
    assert run(columns, 1) == run(columns, 3) != run(columns, 3, random_state=1)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e12)])
def test_the_size_of_the_numbers_does_not_matter(scale, offset):
    plain, scaled = (
        run({"x": np.arange(30.0) * a + b}, statistic="std") for a, b in [(1, 0), (scale, offset)]
    )
    for field in ("estimate", "lower", "upper", "standard_error"):
        assert getattr(scaled, field) / scale == pytest.approx(getattr(plain, field))


def test_missing_values_are_counted_and_levels_are_sorted():
    result = run({"x": [1, 3, None, 10, 20, 5], "g": [10, 10, 10, 9, 9, None]}, group_by="g")
    assert [(group.level, group.n_rows) for group in result.groups] == [(9, 2), (10, 2)]
    assert result.estimate == 13
    assert "Left out 2 " in result.warnings[0].message


def test_two_of_many_levels_can_be_compared_in_a_given_order():
    result = run({"x": [1, 3, 10, 20, 5, None], "g": list("aabbcc")}, group_by="g", levels=("b", "a"))
    assert result.estimate == 13
    assert [warning.code for warning in result.warnings] == ["few_values"]


def test_the_density_has_the_area_and_the_spread_of_the_resamples():
    result = run(AGES, group_by="g")
    x, counts, density = (np.array(values) for _, values in result.distribution)
    assert counts.sum() == 10_000
    assert np.trapezoid(density, x) == pytest.approx(1, abs=1e-4)
    assert np.average(x, weights=density) == pytest.approx(result.estimate, abs=0.2)
    assert np.sqrt(np.cov(x, aweights=density)) == pytest.approx(result.standard_error, rel=0.04)


@pytest.mark.parametrize(
    "values", [[0.1] * 4, [0] * 4, [1.0, 1 + 2**-52], [True, False], [-1e300, 1e300], [0.0, 5e-324]]
)
def test_any_distribution_can_be_drawn(values):
    name = "<b>&\x01"
    request = Resampling(column=name)
    result = bootstrap(Table.from_frame(pl.DataFrame({name: values})), request, 1)
    assert result.lower <= result.estimate <= result.upper
    drawing = bootstrap_svg(request, result)
    assert b"nan" not in drawing
    assert ElementTree.fromstring(drawing)[0].text == "Mean of <b>&\\x01"


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"x": ["a", "b"]}, {}, "'x' is categorical"),
        ({"x": [1.0, np.inf]}, {}, "Row 2"),
        ({"x": [1, None]}, {}, "'x' has 1"),
        ({"x": [1, 2, 3], "g": [1, 2, 3]}, {"group_by": "g"}, "'g' has 3"),
        ({"x": [1, 2, None], "g": [True, True, False]}, {"group_by": "g"}, "has 0 where 'g' is False"),
        ({"x": [1, 2], "g": [1, 2]}, {"group_by": "g", "levels": (1, 3)}, "no level 3"),
        ({"x": [1, 2]}, {"exact": True, "sample_size": 10**9}, "Lower n_resamples"),
    ],
)
def test_what_cannot_be_resampled_is_refused(columns, options, message):
    with pytest.raises(InputError, match=message):
        run(columns, **options)
