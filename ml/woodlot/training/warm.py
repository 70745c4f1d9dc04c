"""Compile the training kernels, or load them from the cache, before the first job needs them."""

import numpy as np
import polars as pl

from woodlot.compute.cache import compiling
from woodlot.io.table import Table
from woodlot.learn.params import BoostingParams, ForestParams
from woodlot.predict import warm as prediction
from woodlot.training.spec import BoostingSpec, ForestSpec, TreeSpec, Validation
from woodlot.training.train import train


def warm_up() -> None:
    """Run each learner once. Prediction comes last, since a starting server is compiling it meanwhile."""
    numbers = np.arange(60)
    table = Table.from_frame(pl.DataFrame({"x": numbers, "y": numbers // 20}))
    none = Validation(method="none")
    with compiling("training"):
        boosting = BoostingParams(n_estimators=1, max_bins=8)
        train(table, BoostingSpec(target="y", task="regression", params=boosting, validation=none), 1)
        prediction.warm_up()
        train(
            table, ForestSpec(target="y", algorithm="random_forest", params=ForestParams(n_estimators=1)), 1
        )
        train(table, TreeSpec(target="y", algorithm="tree"), 1)
