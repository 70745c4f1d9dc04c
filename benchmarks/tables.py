"""Tables to measure on: generated, or read from a folder with a manifest."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from woodlot.compute.jit import Array

TARGET = "the target"
TEST_ROWS = 200_000


class Part(NamedTuple):
    frame: pl.DataFrame  # what Woodlot is sent
    x: Array  # what a peer is given: text as ordinal codes
    y: Array  # classes as 0, 1, …


class Problem(NamedTuple):
    name: str
    is_regression: bool
    categorical: list[int]
    train: Part
    test: Part

    def loss(self, predictions: Array) -> float:
        """RMSE, or log loss."""
        y = self.test.y
        if self.is_regression:
            return float(np.sqrt(np.mean((predictions - y) ** 2)))
        if predictions.ndim == 1:  # the second class's probability
            predictions = np.stack([1 - predictions, predictions], axis=1)
        return float(-np.log(np.maximum(predictions[np.arange(len(y)), y], 1e-15)).mean())


def smooth(n_rows: int, n_features: int = 28) -> Problem:
    """Two classes from normal features: waves, a product, and a weak share from every other feature."""
    rng = np.random.default_rng(1)
    x = rng.standard_normal((n_rows + min(TEST_ROWS, 200 * TEST_ROWS // n_features), n_features), np.float32)
    score = (
        np.cos(2 * x[:, :3]).sum(1)
        + x[:, 3] * (1 + x[:, 4])
        + x[:, 5:] @ rng.normal(0, 1, n_features - 5).astype(np.float32) / n_features**0.5
    )
    frame = pl.DataFrame(x).with_columns(pl.Series(TARGET, score + rng.logistic(size=len(x)) > 0.4))
    return _split(f"smooth {n_rows:,} × {n_features}", frame, False, n_rows, np.float32)


def mixed(n_rows: int) -> Problem:
    """A quantity from skewed, discrete, incomplete and categorical columns, five of each."""
    rng = np.random.default_rng(2)
    size, columns = n_rows + TEST_ROWS, {}
    y = rng.standard_t(4, size)
    for i, n_levels in enumerate((3, 8, 20, 60, 200)):
        skewed, count, gappy = (
            rng.lognormal(0, 1.5, size),
            rng.poisson(1 + 3 * i, size),
            rng.normal(size=size),
        )
        level, is_missing = rng.zipf(1.3, size) % n_levels, rng.random(size) < 0.2
        y += (
            np.log1p(skewed) * (count % 2) + np.where(is_missing, 1, gappy) + rng.normal(size=n_levels)[level]
        ) / (1 + i)
        columns[f"skewed {i}"], columns[f"count {i}"] = pl.Series(skewed), pl.Series(count)
        columns[f"gappy {i}"] = pl.Series(np.where(is_missing, np.nan, gappy), nan_to_null=True)
        columns[f"level {i}"] = "L" + pl.Series(level).cast(pl.String)
    return _split(
        f"mixed {n_rows:,} × 20", pl.DataFrame(columns | {TARGET: pl.Series(y)}), True, n_rows, np.float32
    )


def many_classes(n_rows: int, n_classes: int = 26) -> Problem:
    """Overlapping clusters in 16 columns of small whole numbers."""
    rng = np.random.default_rng(3)
    label = rng.integers(0, 3 * n_classes, n_rows + TEST_ROWS // 10)
    x = np.rint(rng.normal(8, 2, (3 * n_classes, 16))[label] + rng.normal(0, 2, (len(label), 16))).astype(
        np.int16
    )
    frame = pl.DataFrame(x).with_columns(pl.Series(TARGET, label % n_classes))
    return _split(f"{n_classes} classes {n_rows:,} × 16", frame, False, n_rows, np.float32)


def many_levels(n_rows: int) -> Problem:
    """Two classes from categories of up to 20,000 levels, and as many numbers."""
    rng = np.random.default_rng(4)
    size, columns = n_rows + TEST_ROWS, {}
    score = rng.logistic(size=size)
    for n_levels in (50, 500, 3000, 20_000):
        level, number = (n_levels * rng.random(size) ** 3).astype(int), rng.normal(size=size)
        score += rng.normal(0, 0.6, n_levels)[level] + np.sin(2 * number) / 2
        columns[f"of {n_levels}"] = "L" + pl.Series(level).cast(pl.String)
        columns[f"number {n_levels}"] = pl.Series(number)
    frame = pl.DataFrame(columns | {TARGET: pl.Series(score > 0)})
    return _split(f"many levels {n_rows:,} × 8", frame, False, n_rows, np.float32)


def names(folder: Path) -> list[str]:
    """Of the tables that the manifest gives a task."""
    return [Path(entry["file"]).stem for entry in _manifest(folder) if "task" in entry]


def _manifest(folder: Path) -> list[dict[str, Any]]:
    return list(json.loads((folder / "manifest.json").read_text()))


def published(folder: Path, name: str, seed: int = 0) -> Problem:
    """A random quarter of the rows is the test set."""
    entry = next(entry for entry in _manifest(folder) if Path(entry["file"]).stem == name)
    path = folder / entry["file"]
    frame = (pl.read_parquet if path.suffix == ".parquet" else pl.read_csv)(path)
    return shuffled(name, frame, entry["target"], entry["task"] == "regression", seed)


def shuffled(name: str, frame: pl.DataFrame, target: str, is_regression: bool, seed: int = 0) -> Problem:
    frame = frame.drop_nulls(target).rename({target: TARGET}).sample(fraction=1, shuffle=True, seed=seed)
    return _split(name, frame, is_regression, frame.height * 3 // 4, np.float64)


def _split(name: str, frame: pl.DataFrame, is_regression: bool, n_rows: int, dtype: type) -> Problem:
    features = frame.drop(TARGET)
    categorical = [index for index, kind in enumerate(features.dtypes) if kind == pl.String]
    x = np.array(features.with_columns(pl.col(pl.String).rank("dense") - 1).to_numpy(), dtype, order="C")
    y = frame[TARGET].to_numpy() if is_regression else frame[TARGET].rank("dense").to_numpy().astype(int) - 1
    train, test = (Part(frame[rows], x[rows], y[rows]) for rows in (slice(n_rows), slice(n_rows, None)))
    return Problem(name, is_regression, categorical, train, test)
