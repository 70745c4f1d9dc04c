"""Files that each release of XGBoost and LightGBM wrote give that release's own predictions."""

import json
import re
from functools import reduce

import numpy as np
import pytest

from tests.formats.saved import archive
from tests.formats.saved.make import FOLDER, RELEASES
from woodlot.errors import InputError
from woodlot.features.encode import Encoder
from woodlot.formats import lightgbm_text, xgboost_fields, xgboost_json
from woodlot.formats.foreign import ImportOptions
from woodlot.formats.importing import read_model
from woodlot.predict.predictor import Predictor


def newest(library):
    return [release for release in RELEASES if release.startswith(library)][-1]


def load(release):
    return archive.read(FOLDER / f"{release}.tar.xz")


def check(data, case, tolerance):
    if "refused" in case:
        with pytest.raises(InputError, match=case["refused"]):
            read_model(data)
        return
    model = read_model(data, options=ImportOptions(**case.get("options", {}))).model
    names, predictor = [column.name for column in model.schema.columns], Predictor(model)
    matrix = Encoder(model.schema).rows(names, case["rows"]).matrix
    scores = predictor.predict(matrix)
    if "labels" in case:
        assert [repr(model.classes[index]) for index in scores.argmax(1)] == list(map(repr, case["labels"]))
    if "predictions" in case:
        ours = scores[:, 1] if model.classes and model.link == "logistic" else scores
        np.testing.assert_allclose(ours, case["predictions"], tolerance, tolerance)
    if "raw_scores" in case:
        np.testing.assert_allclose(predictor.raw_scores(matrix)[0], case["raw_scores"], tolerance, tolerance)


@pytest.mark.parametrize("release", RELEASES)
def test_each_file_is_exact_or_refused(release):
    files, cases = load(release)
    assert len(cases) > 30
    for case in cases.values():
        for name in case["files"]:
            try:
                check(files[name], case, 1e-5 if release.startswith("xgboost") else 1e-12)
            except BaseException as error:
                error.add_note(f"The file is {name!r}.")
                raise


@pytest.mark.parametrize(
    ("library", "tested", "objectives"),
    [
        ("xgboost", xgboost_fields.NEWEST_TESTED, xgboost_json.LINKS),
        ("lightgbm", lightgbm_text.NEWEST_TESTED, lightgbm_text.LINKS),
    ],
)
def test_what_the_readers_claim_has_been_tested(library, tested, objectives):
    assert newest(library).startswith(tested.lower().replace(" ", "-") + ".")
    assert objectives.keys() <= load(newest(library))[1].keys()


def from_a_later_xgboost(name):
    return json.loads(load(newest("xgboost"))[0][name]) | {"version": [9, 0, 0]}


def test_a_later_xgboost_is_read_if_its_fields_are_known():
    document = from_a_later_xgboost("dart.json")
    document["learner"]["attributes"]["owner"] = "risk team"
    check(json.dumps(document).encode(), load(newest("xgboost"))[1]["dart"], 1e-5)


def objects_in(value, path=()):
    if isinstance(value, dict):
        yield path
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from objects_in(inner, (*path, key)) if key != "attributes" else ()


@pytest.mark.parametrize("name", ["categories.json", "rank:ndcg.json", "multi:softprob.json"])
def test_an_unknown_field_anywhere_in_an_xgboost_file_is_named(name):
    document = from_a_later_xgboost(name)
    for path in list(objects_in(document)):
        place = reduce(lambda value, key: value[key], path, document)
        place["leaf_scale"] = 2
        field = ".".join(key for key in (*path, "leaf_scale") if isinstance(key, str))
        with pytest.raises(InputError, match=re.escape(f"`{field}`")) as refusal:
            read_model(json.dumps(document).encode())
        assert refusal.value.code == "unsupported_model"
        del place["leaf_scale"]


@pytest.mark.parametrize(
    ("release", "name", "old", "new", "named"),
    [
        ("xgboost-3.5.0", "categories.json", rb'"split_type":\[\d', b'"split_type":[2', "split_type `2`"),
        ("xgboost-3.5.0", "int8 categories.json", rb'"type":9', b'"type":17', "categories `17`"),
        ("xgboost-3.4.1", "count:poisson.json", rb'(?<="base_score":")[^"]*', b"[0E0]", "one value"),
        (
            "xgboost-1.6.2",
            "codes far above a set.json",
            rb'"categories":\[1',
            b'"categories":[300',
            "save it again",
        ),
        ("xgboost-1.7.6", "missing is -999.json", rb": -999", b": Infinity", "infinity"),
        ("lightgbm-4.7.0", "binary.txt", rb"\nlabel_index", b"\nbias=1\nlabel_index", "header field `bias`"),
        ("lightgbm-4.7.0", "binary.txt", rb"\nshrinkage", b"\nbias=1\nshrinkage", "tree field `bias`"),
        ("lightgbm-4.7.0", "binary.txt", rb"sigmoid:1", b"sigmoid:1 bias:1", "objective field `bias`"),
        ("lightgbm-4.7.0", "binary.txt", rb"decision_type=\d+", b"decision_type=18", "decision_type `18`"),
        ("lightgbm-4.7.0", "binary.txt", rb"version=v4", b"version=v5", "v5"),
    ],
)
def test_other_things_that_cannot_be_followed_are_named(release, name, old, new, named):
    with pytest.raises(InputError, match=named) as refusal:
        read_model(re.sub(old, new, load(release)[0][name], count=1))
    assert refusal.value.code == "unsupported_model"


def test_rounds_are_not_counted_by_guesswork():
    data = load("xgboost-1.5.2")[0]["forest.json"].replace(b"best_ntree_limit", b"note")
    with pytest.raises(InputError, match="how many trees a round has"):
        read_model(data, options=ImportOptions(rounds=1))


def test_options_override_what_xgboost_saved():
    files = load("xgboost-1.5.2")[0]
    for name in ("signed classes.json", "one named class.json"):
        assert read_model(files[name], options=ImportOptions(classes=["a", "b"])).model.classes == ("a", "b")
    model = read_model(files["missing is -999.json"], options=ImportOptions(missing=-1)).model
    assert model.schema.missing == ("-1",)
