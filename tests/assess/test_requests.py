"""A request means the same however it is spelt: with its defaults left out, or with every field."""

import json

import polars as pl
import pytest

from tests.ml.engine import SPEC
from woodlot.formats.native import dumps
from woodlot.io.table import Table
from woodlot.training.continuing import InitModel
from woodlot.training.plan import NO_SOURCES, Sources
from woodlot.training.train import train

FEW = {"n_estimators": 4}
FAST = {"learning_rate": 0.5}


def spec_of(**request):
    usual = {"target": "y", "algorithm": "boosting", "validation": {"method": "none"}}
    return SPEC.validate_python(usual | request)


def spelt_out(spec):
    return SPEC.validate_python(json.loads(json.dumps(spec.model_dump(mode="json"))))


def outcome(frame, spec, sources=NO_SOURCES):
    trained = train(Table.from_frame(pl.DataFrame(frame[:150])), spec, 1, sources=sources)
    return dumps(trained.model), trained.params, trained.findings.tuning


@pytest.mark.parametrize(
    "request_",
    [
        {},
        {"params": FEW, "tune": {"trials": 3}},
        {"params": FEW, "tune": {"grid": {"learning_rate": [0.1, 0.3], "random_state": [1]}}},
        {"algorithm": "tree", "tune": {"trials": 3}},
        {"algorithm": "bagging", "params": FEW | {"max_features": 1.0}, "tune": {"grid": {"max_bins": [4]}}},
        {"algorithm": "random_forest", "params": FEW, "tune": {"trials": 3}},
    ],
    ids=str,
)
def test_a_request_with_every_field_gives_the_same_model(noisy, request_):
    spec = spec_of(**request_)
    assert outcome(noisy, spelt_out(spec)) == outcome(noisy, spec)


def test_a_continued_booster_inherits_what_is_auto_and_not_what_is_given(noisy):
    own = {"learning_rate": 0.3, "max_depth": 2, "random_state": 5, "max_bins": 9, "l1_regularization": 0.5}
    first = train(Table.from_frame(noisy), spec_of(params=FEW | own | {"init": "zero"}), 1)
    sources, spec = Sources(InitModel(first.model, first.params)), spec_of(params=FEW)
    continued = outcome(noisy, spelt_out(spec), sources)
    assert continued == outcome(noisy, spec, sources)
    assert continued[1] == first.params | {"n_estimators": 8}
    plain = {"learning_rate": 0.1, "random_state": 0, "max_bins": 255, "l1_regularization": 0.0}
    assert outcome(noisy, spelt_out(spec_of(params=FEW | plain)), sources)[1] == continued[1] | plain


def test_a_default_leaves_the_auto_ensemble_its_choices(noisy):
    defaults = {"max_depth": None, "max_features": None, "max_leaf_nodes": "auto", "n_estimators": None}
    assert outcome(noisy, spec_of(params=FAST | defaults)) == outcome(noisy, spec_of(params=FAST))


def test_a_plain_boosters_value_binds_in_the_auto_ensemble(noisy):
    members = outcome(noisy, spec_of(params=FAST | {"max_leaf_nodes": 31}))[1]["members"]
    assert [member["max_leaf_nodes"] for member in members] == [31]
