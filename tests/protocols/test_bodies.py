"""Each shape of body gives what the predict route gives, and each fault an error in the protocol's shape."""

import gzip
import json
import struct

import pandas as pd
import pytest

from harness.server import ok

NAMES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]
ROWS = [[39.1, 18.7, 181], [47.5, float("nan"), 218], [float("inf"), 15, 200]]
FRAME = pd.DataFrame(ROWS, columns=NAMES)
BACKWARDS = FRAME[NAMES[::-1]]
V2, V1, MLFLOW = "/v2/models/mass/infer", "/v1/models/mass:predict", "/mlflow/mass@stable/invocations"


@pytest.fixture
def post(server, api):
    """Like the clients, this writes NaN and Infinity and sends no Content-Type."""

    def post(path, body, **headers):
        headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
        content = body if isinstance(body, bytes) else json.dumps(body)
        return api.post(server.url + path, content=content, headers=headers)

    return post


@pytest.fixture(scope="module")
def expected(api):
    return ok(api.send_rows("mass", FRAME.to_csv(index=False), "text/csv"))["predictions"]


def tensor(data=ROWS, shape=(3, 3), name="x", datatype="FP64", **more):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data} | more


def error(reply, status=400, key="error"):
    assert reply.headers["content-type"] == "application/json"
    return ok(reply, status)[key]


@pytest.mark.parametrize(
    "inputs",
    [
        [tensor()],
        [tensor(FRAME.to_numpy().ravel().tolist(), parameters=None)],
        [tensor(FRAME[name].tolist(), [3], name) for name in BACKWARDS],
        [tensor(FRAME[[name]].to_numpy().tolist(), [3, 1], name) for name in BACKWARDS],
    ],
)
def test_v2_shapes(post, expected, inputs):
    reply = ok(post(V2, {"inputs": inputs, "model_name": "mass"}))
    assert (reply["model_name"], reply["model_version"]) == ("mass", "1")
    assert [(output["name"], output["shape"], output["data"]) for output in reply["outputs"]] == [
        ("predict", [3], expected)
    ]


@pytest.mark.parametrize("path", [V1, MLFLOW])
@pytest.mark.parametrize(
    "body",
    [
        {"instances": ROWS},
        {"instances": BACKWARDS.to_dict("records")},
        {"instances": [BACKWARDS[:1].to_dict("list"), BACKWARDS[1:].to_dict("list")]},
        {"inputs": [BACKWARDS[:1].to_dict(), BACKWARDS[1:].to_dict()]},
        {"inputs": [BACKWARDS[:1].to_dict("records"), BACKWARDS[1:].to_dict("records")]},
        {"inputs": ROWS, "params": {}},
        {"inputs": BACKWARDS.to_dict("list")},
        {"dataframe_records": BACKWARDS.to_dict("records")},
        {"dataframe_split": BACKWARDS.to_dict("split")},
        {"dataframe_split": pd.DataFrame(ROWS).to_dict("split")},
        {"dataframe_split": {"data": ROWS}},
    ],
)
def test_v1_and_mlflow_shapes(post, expected, path, body):
    assert ok(post(path, body))["predictions"] == expected


@pytest.mark.parametrize(
    "instance",
    [
        [{name: value} for name, value in zip(NAMES, ROWS[0], strict=True)],
        {NAMES[0]: {"7": 39.1, "2": 55}, NAMES[1]: {"2": 15, "10": 21}, NAMES[2]: {"10": 230, "7": 181}},
    ],
)
def test_an_instance_is_the_pandas_frame_that_kserve_makes_of_it(post, instance):
    rows = pd.concat([pd.DataFrame(instance)] * 2).to_dict("records")
    assert ok(post(V1, {"inputs": [instance] * 2})) == ok(post(V1, {"instances": rows}))


def test_models_and_their_versions_are_listed(server, api):
    for _ in range(3):
        api.fit("x,y\n1,1\n2,2\n3,3\n", name="thrice")
    ok(api.delete("/models/thrice@2"), 204)
    names = sorted(model["name"] for model in api.pages("/models"))
    assert (
        ok(api.get(f"{server.url}/v1/models")) == ok(api.get(f"{server.url}/v2/models")) == {"models": names}
    )
    for path, versions in [("thrice", ["1", "3"]), ("thrice@1", ["1"]), ("thrice/versions/3", ["3"])]:
        assert ok(api.get(f"{server.url}/v2/models/{path}"))["versions"] == versions


@pytest.mark.parametrize("n_copies", [1000, 1001])
@pytest.mark.parametrize("shape", ["lists", "records", "split", "unnamed split"])
def test_a_long_list_of_rows(post, expected, shape, n_copies):
    frame = BACKWARDS.iloc[[0] * n_copies]
    body = {
        "lists": {"instances": ROWS[:1] * n_copies},
        "records": {"dataframe_records": frame.to_dict("records")},
        "split": {"dataframe_split": frame.to_dict("split")},
        "unnamed split": {"dataframe_split": {"data": ROWS[:1] * n_copies}},
    }[shape]
    text = json.dumps(body, indent=8).encode()
    assert "not valid JSON" in error(post(V1, text[:-1] + b"]"))
    reply = post(V1, text)
    if n_copies > 1000:
        assert "1,000 rows" in error(reply)
    else:
        assert ok(reply) == {"predictions": expected[:1] * n_copies}


@pytest.mark.parametrize("n_kinds", [1, 2])
def test_a_long_tensor_with_or_without_gaps(post, expected, n_kinds):
    reply = ok(post(V2, {"inputs": [tensor(ROWS[:n_kinds] * 400, [400 * n_kinds, 3])]}))
    assert reply["outputs"][0]["data"] == expected[:n_kinds] * 400


def test_one_row_without_its_brackets_and_csv(post, expected):
    assert ok(post(MLFLOW, {"inputs": ROWS[0]}))["predictions"] == expected[:1]
    assert ok(post(MLFLOW, {"inputs": dict(zip(NAMES, ROWS[0], strict=True))}))["predictions"] == expected[:1]
    assert ok(post(V2, {"inputs": [tensor(ROWS[0], [3])]}))["outputs"][0]["data"] == expected[:1]
    assert ok(post(MLFLOW, BACKWARDS.to_csv().encode(), content_type="text/csv"))["predictions"] == expected


@pytest.mark.parametrize(
    ("labels", "datatype", "packed"),
    [(["false", "true"], "BOOL", b"\0\1"), ([3, 8], "INT64", struct.pack("<2q", 3, 8))],
)
def test_a_model_of_one_feature_whose_classes_are_not_text(api, post, labels, datatype, packed):
    reference = api.fit("x,y\n1,{}\n2,{}\n".format(*labels))
    for name in ("x", "input-0"):
        body = {"inputs": [tensor([1, 2], [2], name)], "outputs": [{"name": "predict"}]}
        output = ok(post(f"/v2/models/{reference}/infer", body))["outputs"][0]
        assert (output["datatype"], json.dumps(output["data"])) == (datatype, "[{}, {}]".format(*labels))
    reply = post(f"/v2/models/{reference}/infer", body | {"parameters": {"binary_data_output": True}})
    assert reply.content[int(reply.headers["inference-header-content-length"]) :] == packed
    probabilities = post(f"/v1/models/{reference}:predict?output=predict_proba", {"instances": [1, 2]})
    assert ok(probabilities)["predictions"] == [[1, 0], [0, 1]]


def test_warnings_reach_the_caller_and_nan_inside_text_stays_text(api, post):
    reference = api.fit('x,n,y\n"say ""NaN""",1,1\nb,1,2\nb,,2\n', task="regression")
    rows = [['say "NaN"', float("nan")], ["new", 1]]
    reply = ok(post(f"/mlflow/{reference}/invocations", {"inputs": rows}))
    assert reply["predictions"][0] == 1
    assert "'new'" in reply["warnings"][0]["message"]
    v2 = ok(post(f"/v2/models/{reference}/infer", {"inputs": [tensor(rows, [2, 2], datatype="BYTES")]}))
    assert json.loads(v2["parameters"]["warnings"]) == reply["warnings"]


def test_a_data_frame_gets_one_column_for_each_output(api, post):
    reference = api.fit("x,y\n1,a\n2,b\n")
    body = {"inputs": [tensor([1, 2], [2, 1])], "parameters": {"content_type": "pd"}}
    assert [each["data"] for each in ok(post(f"/v2/models/{reference}/infer", body))["outputs"]] == [
        ["a", "b"]
    ]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "not valid JSON"),
        ([], "The body"),
        ({"inputs": []}, "inputs"),
        ({"inputs": [tensor(datatype="FP128")]}, "inputs.0.datatype"),
        ({"inputs": [tensor(shape=[-1, 3])]}, "inputs.0.shape"),
        ({"inputs": [tensor(shape=[2, 3])]}, "9 values"),
        ({"inputs": [tensor(shape=[1001, 3])]}, "1,000 rows"),
        ({"inputs": [tensor([1, 2, 3], [3, 1])]}, "[N, 3]"),
        ({"inputs": [tensor([[1, 2], [3, 4, 5, 6]], [2, 3])]}, "rows of input"),
        ({"inputs": [tensor("text")]}, "`data`"),
        ({"inputs": [tensor([1, "tall", {}], [1, 3])]}, "bill_depth_mm"),
        ({"inputs": [tensor([1], [1], name) for name in NAMES[:2]]}, "flipper_length_mm"),
        ({"inputs": [tensor([1], [1], name) for name in NAMES + NAMES[:1]]}, "more than once"),
        ({"inputs": [tensor([1] * n, [n], name) for n, name in enumerate(NAMES)]}, "not [0]"),
        ({"inputs": [tensor()], "outputs": [{"name": "score"}]}, "'predict_proba'"),
        ({"inputs": [tensor()], "outputs": [{"name": "predict_proba"}]}, "predicts numbers"),
    ],
)
def test_bad_v2_requests(post, body, cause):
    assert cause in error(post(V2, body))


@pytest.mark.parametrize(
    ("datatype", "size", "data", "cause"),
    [
        ("FP64", 24, bytes(23), "cut short"),
        ("FP64", 23, bytes(23), "not FP64"),
        ("FP64", 24, bytes(25), "1 bytes"),
        ("FP32", 24, bytes(24), "6 values"),
        ("BYTES", 5, b"\x09\0\0\0a", "cut short"),
        ("BYTES", 5, b"\x01\0\0\0\xff", "utf-8"),
        ("BYTES", 2, b"\x01\0", "not BYTES"),
    ],
)
def test_bad_binary_data(post, datatype, size, data, cause):
    head = json.dumps(
        {"inputs": [tensor(None, [1, 3], "x", datatype, parameters={"binary_data_size": size})]}
    )
    assert cause in error(post(V2, head.encode() + data, inference_header_content_length=len(head)))


def test_bad_headers_and_compression(post):
    body = json.dumps({"inputs": [tensor()]}).encode()
    for length in ("-1", "x", 10**6):
        assert "length of the JSON" in error(post(V2, body, inference_header_content_length=length))
    assert "not gzip" in error(post(V2, body, content_encoding="gzip"))
    assert "whole" in error(post(V2, gzip.compress(body)[:-9], content_encoding="gzip"))
    assert "br" in error(post(V2, body, content_encoding="br"), 415)
    assert "limit" in error(post(V2, gzip.compress(bytes(2_000_000)), content_encoding="gzip"), 413)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (ROWS, "exactly one"),
        ({"inputs": ROWS, "instances": ROWS}, "exactly one"),
        ({"inputs": 3}, "list of rows"),
        ({"inputs": [ROWS[0], {}]}, "Row 2"),
        ({"inputs": {"a": [1], "b": [1, 2]}}, "same length"),
        ({"inputs": [FRAME.to_dict(), ROWS[0]]}, "all must"),
        ({"inputs": ROWS * 400}, "1,000 rows"),
        ({"inputs": ROWS, "params": {"threshold": 1}}, "params"),
        ({"dataframe_split": ROWS}, "dataframe_split"),
        ({"dataframe_records": [{"bill_length": 1}]}, "Did you mean"),
    ],
)
def test_bad_v1_and_mlflow_requests(post, body, cause):
    assert cause in error(post(V1, body))
    reply = post(MLFLOW, body)
    assert cause in error(reply, key="message")
    assert reply.json()["error_code"] == "BAD_REQUEST"


def test_ping(server, api):
    assert ok(api.get(f"{server.url}/mlflow/mass/ping"))["ready"]
    assert error(api.get(f"{server.url}/mlflow/none/ping"), 404, "error_code") == "RESOURCE_DOES_NOT_EXIST"
