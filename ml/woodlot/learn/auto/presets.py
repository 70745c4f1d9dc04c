"""The boosters that the auto ensemble tries. Their parameters follow from the table's size alone."""

import math
from typing import Any, NamedTuple

import numpy as np

from woodlot.grow.binning import BYTE_BINS
from woodlot.learn.boost.losses import Loss
from woodlot.learn.dataset import Targets
from woodlot.learn.params import MAX_TREES, BoostingParams, MemberParams

SHAPE = {"max_depth", "max_leaf_nodes"}
MAX_ROWS_SHALLOW = 20_000
MANY_ROWS = 100_000  # from here on, rounds are dear and each should go further
MAX_ROUNDS, MAX_ROUNDS_MANY_ROWS, MIN_ROUNDS_MANY_CLASSES = 1000, 500, 200
MAX_ROUNDS_GIVEN_RATE = 10_000


class Preset(NamedTuple):
    params: MemberParams
    max_rounds: int


def choose_presets(examples: Targets, given: BoostingParams, loss: Loss) -> list[Preset]:
    """Leaf-wise trees find deep interactions, symmetric ones resist noise, shallow ones add up effects."""
    n_rows, n_outputs = len(examples), loss.n_outputs
    max_rounds = MAX_ROUNDS if n_rows < MANY_ROWS else MAX_ROUNDS_MANY_ROWS
    max_rounds = min(max_rounds, max(MIN_ROUNDS_MANY_CLASSES, 3 * MAX_ROUNDS // 2 // n_outputs))
    rate_factor, unit = math.sqrt(MAX_ROUNDS / max_rounds), _hessian_unit(examples, given, loss)
    symmetric = {
        "grow_policy": "symmetric",
        "max_depth": 6,
        "max_leaf_nodes": None,
        "min_samples_leaf": 1,
        "learning_rate": min(0.3, rate_factor * 0.08 * max(1, n_rows / 3000) ** 0.2),
        "l2_regularization": 3 * unit,
        "random_strength": 1.0,
    }
    presets: list[dict[str, Any]] = [
        {
            "max_leaf_nodes": max(16, round(min(math.sqrt(n_rows), 127) / math.sqrt(max(1, n_outputs / 2)))),
            "min_samples_leaf": max(1, min(5, n_rows // 40)),
            "learning_rate": min(0.2, rate_factor * 0.05 * max(1, n_rows / 50_000) ** 0.3),
            "l2_regularization": (2 if n_outputs == 1 else 0.5) * unit,
            "max_features": 0.5,
        },
        symmetric | {"max_features": 0.6},
        symmetric | {"max_depth": 3},
    ]
    own, max_bins = given.given(), given.resolved().max_bins
    # A given shape binds, and symmetric trees search only features whose bins fit a byte.
    if SHAPE & set(own) or max_bins == "exact" or max_bins >= BYTE_BINS:
        presets = presets[:1]
    elif n_rows > MAX_ROWS_SHALLOW or n_outputs * n_rows > 5 * MAX_ROWS_SHALLOW:
        presets = presets[:2]
    if "learning_rate" in own:
        max_rounds = round(min(max_rounds * max(1, 0.05 / given.learning_rate), MAX_ROUNDS_GIVEN_RATE))
    max_rounds = max(1, min(max_rounds, MAX_TREES // n_outputs // len(presets)))
    rounded = (
        {name: float(f"{value:.3g}") if isinstance(value, float) else value for name, value in preset.items()}
        for preset in presets
    )
    return [
        Preset(MemberParams.model_validate({"subsample": 0.8} | preset | own).resolved(), max_rounds)
        for preset in rounded
    ]


def _hessian_unit(examples: Targets, given: BoostingParams, loss: Loss) -> float:
    """What a usual row adds to a leaf, so that the penalty means the same for any scale of weights."""
    weight = examples.fitting_weight(given)
    unit = 1.0 if weight is None else float(np.median(weight))
    return unit * loss.usual_hessian(examples.target)
