"""Compile the kernels of the analyses, so that a process that must stay responsive only has to load them."""

import numpy as np

from woodlot.compute.cache import compiling
from woodlot.evaluate.bootstrap_draws import resample_rows
from woodlot.explain.outline import Outline
from woodlot.explain.paths import row_paths
from woodlot.explain.shap import Explainer
from woodlot.predict.predictor import Predictor
from woodlot.predict.warm import stump_model


def warm_up() -> None:
    predictor, row = Predictor(stump_model()), np.zeros((1, 1))
    with compiling("analysis"):
        Explainer(predictor).explain(row)
        row_paths(Outline(predictor.model, 0), predictor, row)
        resample_rows(np.zeros(1), "mean", 1, 1, 0, 1)
