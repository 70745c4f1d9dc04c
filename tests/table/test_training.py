"""What a file says about its columns reaches the model."""

import pandas as pd
import pytest

import woodlot
from woodlot.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def tree(table, params=None, **fields):
    params = {"ccp_alpha": 0} | (params or {})
    return woodlot.train(table, "y", algorithm="tree", params=params, validation={"method": "none"}, **fields)


def test_categorical_sees_the_spellings():
    codes = [*(f"{n}.2" for n in range(30)), "250.1", "250.10", "NA"]
    rows = "".join(f"{code},{n}.{part}\n" for part in (25, 75) for n, code in enumerate(codes))
    content = f"code,y\n{rows}".encode()
    assert tree(content).predict(b"code\n250.1\n250.10\n").predictions == [31, 31]
    model = tree(content, categorical=["code"])
    assert model.predict(b"code\n250.1\n250.10\n").predictions == [30.5, 31.5]
    assert model.predict([{"code": "250.10"}, {"code": None}]).predictions == [31.5, 32.5]


@pytest.mark.parametrize("write", [lambda frame: frame, pd.DataFrame.to_parquet])
def test_a_pandas_category_of_integers_is_categorical(write):
    frame = (
        pd.DataFrame({"zone": [1, 2, 3, None] * 5, "y": [7, 8, 9, 8] * 5}).astype("Int64").astype("category")
    )
    model = tree(write(frame))
    assert model.schema.columns[0].levels == (1, 2, 3)
    assert list(model.classes) == [7, 8, 9]
    assert model.predict(write(frame)).predictions == [7, 8, 9, 8] * 5
    numeric = tree(write(frame), read_options={"types": ["zone:numeric"]})
    assert numeric.schema.columns[0].type == "numeric"
    assert numeric.evaluate(write(frame[:8]))["metrics"]["accuracy"] == 1


def test_a_frame_may_hold_the_result_of_cut():
    frame = pd.DataFrame({"band": pd.cut([1, 5] * 5, [0, 2, 10]), "y": ["low", "high"] * 5})
    model = tree(frame)
    assert model.predict(frame).predictions == ["low", "high"] * 5
    assert model.predict([{"band": "(2, 10]"}]).predictions == ["high"]


def test_a_later_birth_stays_in_its_century():
    model = tree(b"born,y\n" + b"14/03/55,1.5\n14/03/70,2.5\n14/03/90,3.5\n" * 2)
    assert model.predict(b"born\n14/03/45\n14/03/99\n14/03/05\n").predictions == [1.5, 3.5, 3.5]


@pytest.mark.parametrize(
    ("no", "yes", "key"), [("0.0", "1.0", "1"), ("0", "1", "1.0"), ("false", "true", "True")]
)
def test_class_weight_finds_a_class_however_it_is_spelt(no, yes, key):
    content = f"x,y\n1,{no}\n1,{yes}\n".encode()
    assert tree(content, {"class_weight": {key: 3}}).predict([{"x": 1}]).probabilities == [[0.25, 0.75]]


@pytest.mark.parametrize(
    ("weights", "text"),
    [({"2": 3}, r"The classes are '0\.0', '1\.0'"), ({"1": 3, "1.0": 2}, "one class twice")],
)
def test_class_weight_is_refused_with_the_classes(weights, text):
    with pytest.raises(InputError, match=text):
        tree(b"x,y\n1,0.0\n1,1.0\n", {"class_weight": weights})
