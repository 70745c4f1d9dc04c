"""Conformal intervals and sets of classes, from the calibration that a model carries in its `extras`.

A held-out row's score says how wrong its prediction was: the error over the noise expected there, or minus
the probability of its class. An answer at some coverage holds whatever that share of the scores would allow.
Each class has scores of its own, and so have rows that are dated after those of training.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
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

FORMAT_VERSION = 2  # Format 1 has one stratum, and nothing for later rows.
PREFIX, LATER_PREFIX, NOISE = "calibration/", "calibration/later/", "noise/"
ROUNDING = 1e-12  # Many rows may share a probability, which sums in another order must not take them below.
_SIDES = np.array([-1.0, 1.0])


Interval = Annotated[
    float | None,
    Field(
        gt=0,
        lt=1,
        description="Adds intervals, or sets of classes, that hold the truth for this share of rows.",
    ),
]


class Quantiles(NamedTuple):
    """Held-out rows' scores, by stratum: a class, the rare classes together, or all of a regression."""

    scores: Array  # ascending within a stratum
    levels: Array  # for each, the chance that the score of a new row of that stratum is no greater
    starts: Array  # of the strata
    strata: Array  # of each class; one for regression
    max_coverage: Array  # [1]: what all the rows together support

    def limits(self, coverage: float) -> Array:
        """For each class. Where a stratum's rows are too few to tell, no score is ruled out."""
        if coverage - 1e-12 > self.max_coverage[0]:
            message = (
                f"Too few rows were held out for an interval of {coverage}: the most they support is "
                f"{np.floor(self.max_coverage[0] * 1e5) / 1e5:g}. Ask for less, or train on more rows."
            )
            raise InputError("interval_too_high", message)
        places = self.starts + np.add.reduceat(self.levels < coverage - 1e-12, self.starts, dtype=np.intp)
        is_supported = places < np.append(self.starts[1:], len(self.scores))
        return np.asarray(np.where(is_supported, self.scores.take(places, mode="clip"), np.inf)[self.strata])


class Horizon(NamedTuple):
    """How far a row lies past the training rows' dates."""

    feature: int  # the date, in seconds
    end: float  # the last one in training
    growth: float  # of the errors in each second after it, relative to their size at that end


@dataclass(frozen=True, eq=False)
class Calibration:
    quantiles: Quantiles
    noise: Predictor | None = None  # of an error's relative size; None where it is the same everywhere
    later: "tuple[Horizon, Calibration] | None" = None  # for rows dated after the training rows

    @cached_property
    def limits(self) -> Callable[[float], Array]:
        """`Quantiles.limits` reads every score, and most callers ask for the same coverage each time."""
        return lru_cache(16)(self.quantiles.limits)

    def extras(self, prefix: str = PREFIX) -> dict[str, Array]:
        trees = self.noise.model.trees.unpacked()._asdict() if self.noise else {}
        own = self.quantiles._asdict() | {NOISE + name: array for name, array in trees.items()}
        extras = {prefix + name: array for name, array in own.items()}
        if self.later:
            horizon, later = self.later
            extras |= later.extras(LATER_PREFIX) | {LATER_PREFIX + "horizon": np.array(horizon, float)}
        return extras | {PREFIX + "format_version": np.array([FORMAT_VERSION])}


def bounds(model: TreeModel, coverage: float, matrix: Array, predictions: Array, n_threads: int = 1) -> Array:
    """For regression [n_rows, 2]: low and high. For classes bool[n_rows, n_classes]: which are in the set."""

    def limits_of(own: Calibration, rows: Array | slice) -> Array:
        """[n_rows, n_classes], or [n_rows, 1]."""
        limits = own.limits(coverage)[None].repeat(len(predictions[rows]), axis=0)
        if own.noise:
            limits[:, 0] *= own.noise.predict(noise_features(matrix[rows], predictions[rows]), n_threads)
        return limits

    calibration = calibration_of(model)
    limits = limits_of(calibration, slice(None))
    if calibration.later:
        (feature, end, growth), later = calibration.later
        if len(rows := np.flatnonzero(matrix[:, feature] > end)):
            limits[rows] = limits_of(later, rows) * (1 + growth * (matrix[rows, feature, None] - end))
    if model.classes:  # An empty set would be right less often, and of no use.
        return np.asarray(
            predictions >= np.minimum(-limits - ROUNDING, predictions.max(axis=1, keepdims=True))
        )
    ends: Array = limits * _SIDES + predictions[:, None]
    return np.maximum(ends, 0) if model.link == "exp" else ends


def noise_features(matrix: Array, predictions: Array) -> Array:
    """The model's own, and its prediction: errors often grow with it."""
    return np.concatenate([matrix.T, predictions[None]]).T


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
    if (version := extras[PREFIX + "format_version"].tolist()) not in ([1], [FORMAT_VERSION]):
        message = f"This Woodlot reads a model's calibration only up to format {FORMAT_VERSION}. Upgrade it."
        raise InputError("unsupported_model", message)
    try:
        if version == [1]:
            return _read_part(model, {**extras, **_one_stratum(model)}, PREFIX)
        calibration = _read_part(model, extras, PREFIX)
        if not any(name.startswith(LATER_PREFIX) for name in extras):
            return calibration
        return replace(calibration, later=(_read_horizon(model), _read_part(model, extras, LATER_PREFIX)))
    except (KeyError, IndexError):
        raise _damaged() from None


def _one_stratum(model: TreeModel) -> dict[str, Array]:
    return {
        PREFIX + "starts": np.zeros(1, np.int64),
        PREFIX + "strata": np.zeros(len(model.classes or [0]), np.int64),
        PREFIX + "max_coverage": model.extras[PREFIX + "levels"][-1:],
    }


def _read_part(model: TreeModel, extras: Mapping[str, Array], prefix: str) -> Calibration:
    quantiles = Quantiles(*(extras[prefix + name] for name in Quantiles._fields))
    if not _is_valid(quantiles, model):
        raise _damaged()
    if not any(name.startswith(prefix + NOISE) for name in extras):
        return Calibration(quantiles)
    if model.classes:
        raise _damaged()
    trees = Trees(*(extras[prefix + NOISE + name] for name in Trees._fields))
    validate(noise := noise_model(model.schema, trees))
    return Calibration(quantiles, Predictor(noise))


def _is_valid(quantiles: Quantiles, model: TreeModel) -> bool:
    scores, levels, starts, strata, max_coverage = quantiles
    if not (scores.ndim == starts.ndim == 1 and starts.dtype == strata.dtype == np.int64 and starts[0] == 0):
        return False
    lowest, highest = (-1, 0) if model.classes else (0, np.finfo(float).max)
    return bool(
        scores.shape == levels.shape
        and strata.shape == (len(model.classes or [0]),)
        and 0 <= strata.min() <= strata.max() < len(starts)
        and (starts[1:] > starts[:-1]).all()
        and all(_ascends(own, lowest, highest) for own in np.split(scores, starts[1:]))
        and all(_ascends(own, 0, 1) for own in (*np.split(levels, starts[1:]), max_coverage))
        and (model.classes or (len(starts) == 1 and max_coverage[0] <= levels[-1]))
    )


def _read_horizon(model: TreeModel) -> Horizon:
    stored = model.extras[LATER_PREFIX + "horizon"]
    if stored.dtype != np.float64 or stored.shape != (3,) or not np.isfinite(stored).all():
        raise _damaged()
    feature, end, growth = stored.tolist()
    if not 0 <= feature < len(model.schema.features) or growth < 0 or (growth and model.classes):
        raise _damaged()
    return Horizon(int(feature), end, growth)


def _damaged() -> InputError:
    return InputError("invalid_model", "The model is damaged: its calibration is not valid.")


def _ascends(values: Array, lowest: float, highest: float) -> bool:
    if values.dtype != np.float64 or values.ndim != 1 or not len(values):
        return False
    return bool(lowest <= values[0] and values[-1] <= highest and (values[1:] >= values[:-1]).all())
