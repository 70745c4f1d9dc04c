"""Conformal intervals and sets of classes, from the calibration that a model carries in its `extras`.

A held-out row's score says how wrong its prediction was: the error over the noise expected there, or minus
the probability of its class. An answer at some coverage holds whatever that share of the scores would allow.
"""

from typing import Annotated, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import Field

from woodlot.compute.jit import Array
from woodlot.errors import InputError
from woodlot.features.schema import Column, Schema
from woodlot.predict.predictor import Predictor
from woodlot.trees.model import TreeModel
from woodlot.trees.trees import Trees
from woodlot.trees.validate import validate

FORMAT_VERSION = 1
PREFIX, NOISE_PREFIX = "calibration/", "calibration/noise/"


Interval = Annotated[
    float | None,
    Field(
        gt=0,
        lt=1,
        description="Adds intervals, or sets of classes, that hold the truth for this share of rows.",
    ),
]


class Calibration(NamedTuple):
    scores: Array  # ascending
    coverages: Array  # for each, the chance that a new row's score is no greater
    noise: Predictor | None  # of an error's relative size; None where it is the same everywhere

    def limit(self, coverage: float) -> float:
        index = np.searchsorted(self.coverages, coverage - 1e-12)
        if index == len(self.coverages):
            message = (
                f"Too few rows were held out for an interval of {coverage}: the most they support is "
                f"{np.floor(self.coverages[-1] * 1e5) / 1e5:g}. Ask for less, or train on more rows."
            )
            raise InputError("interval_too_high", message)
        return float(self.scores[index])

    def extras(self) -> dict[str, Array]:
        own = {"format_version": np.array([FORMAT_VERSION]), "scores": self.scores, "levels": self.coverages}
        trees = self.noise.model.trees._asdict() if self.noise else {}
        return {PREFIX + name: array for name, array in own.items()} | {
            NOISE_PREFIX + name: array for name, array in trees.items()
        }


def bounds(model: TreeModel, coverage: float, matrix: Array, predictions: Array, n_threads: int = 1) -> Array:
    """For regression [n_rows, 2]: low and high. For classes bool[n_rows, n_classes]: which are in the set."""
    calibration = calibration_of(model)
    limit = calibration.limit(coverage)
    if model.classes:  # An empty set would be right less often, and of no use.
        return np.asarray(predictions >= np.minimum(-limit, predictions.max(axis=1, keepdims=True)))
    reach = np.full(len(predictions), limit)
    if calibration.noise:
        reach *= calibration.noise.predict(noise_features(matrix, predictions), n_threads)
    low = predictions - reach
    return np.stack([np.maximum(low, 0) if model.link == "exp" else low, predictions + reach], axis=1)


def noise_features(matrix: Array, predictions: Array) -> Array:
    """The model's own, and its prediction: errors often grow with it."""
    return np.vstack([matrix.T, predictions]).T


def noise_model(schema: Schema, trees: Trees) -> TreeModel:
    unused_name = max((column.name for column in schema.columns), key=len) + " prediction"
    columns = (*schema.columns, Column(name=unused_name, type="numeric"))
    return TreeModel(Schema(columns=columns), trees, np.zeros(1), "exp", False, None)


_READ: WeakKeyDictionary[TreeModel, Calibration] = WeakKeyDictionary()


def calibration_of(model: TreeModel) -> Calibration:
    """It is read when first wanted, and kept as long as the model is."""
    if model not in _READ:
        _READ[model] = _read(model)
    return _READ[model]


def check_calibration(model: TreeModel) -> None:
    """Refuse a damaged one when its file arrives. A model need not have any."""
    if any(name.startswith(PREFIX) for name in model.extras):
        calibration_of(model)


def _read(model: TreeModel) -> Calibration:
    extras = model.extras
    if PREFIX + "format_version" not in extras:
        message = (
            "This model has no held-out errors to make intervals from. Train it here, on rows enough to "
            'hold some out, with a validation method other than "none". A continued booster needs '
            'early_stopping or the method "cv".'
        )
        raise InputError("no_calibration", message)
    if extras[PREFIX + "format_version"].tolist() != [FORMAT_VERSION]:
        message = f"This Woodlot reads only format {FORMAT_VERSION} of a model's calibration. Upgrade it."
        raise InputError("unsupported_model", message)
    damaged = InputError("invalid_model", "The model is damaged: its calibration is not valid.")
    has_noise = any(name.startswith(NOISE_PREFIX) for name in extras)
    try:
        scores, coverages = extras[PREFIX + "scores"], extras[PREFIX + "levels"]
        trees = Trees(*(extras[NOISE_PREFIX + name] for name in Trees._fields)) if has_noise else None
    except KeyError:
        raise damaged from None
    lowest, highest = (-1, 0) if model.classes else (0, np.finfo(float).max)
    if not (
        _ascends(scores, lowest, highest) and _ascends(coverages, 0, 1) and len(scores) == len(coverages)
    ):
        raise damaged
    if trees is None:
        return Calibration(scores, coverages, None)
    validate(noise := noise_model(model.schema, trees))
    return Calibration(scores, coverages, Predictor(noise))


def _ascends(values: Array, lowest: float, highest: float) -> bool:
    if values.dtype != np.float64 or values.ndim != 1 or not len(values):
        return False
    return bool(lowest <= values[0] and values[-1] <= highest and (values[1:] >= values[:-1]).all())
