"""Run by test_clients.py in the clients' environment: real_clients.py CLIENT URL."""

import asyncio
import json
import sys
from itertools import product
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

CLIENT, URL = sys.argv[1:]
API = httpx.Client(base_url=f"{URL}/api/v1", timeout=300)
TABLE = pd.read_csv(Path(__file__).parents[2] / "app/example/penguins.csv").drop(columns="species")
NUMBERS = TABLE[["bill_length_mm", "bill_depth_mm", "flipper_length_mm"]]


def expected(name, frame):
    rows = json.loads(frame.to_json(orient="records"))
    return API.post(f"/models/{name}/predict", json={"rows": rows}).raise_for_status().json()


def columns(frame):
    """Each as its name, datatype and values; last first, since names decide."""
    for name in frame.columns[::-1]:
        if frame[name].dtype == object:
            yield name, "BYTES", frame[name].fillna("").to_numpy()
        else:
            yield name, "INT64" if name == "year" else "FP64", frame[name].to_numpy()


def check_penguins(labels, probabilities, frame):
    wanted = expected("penguins", frame)
    assert [label.decode() if isinstance(label, bytes) else label for label in labels] == wanted[
        "predictions"
    ]
    assert probabilities.tolist() == wanted["probabilities"]


def refusal(kind, call):
    try:
        call()
    except kind as error:
        return str(error)
    raise AssertionError("it was not refused")


def triton():
    from tritonclient import http
    from tritonclient.utils import InferenceServerException

    def tensor(name, datatype, values, binary=True):
        return http.InferInput(name, values.shape, datatype).set_data_from_numpy(values, binary)

    client = http.InferenceServerClient(URL.removeprefix("http://"))
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    ready = [client.is_model_ready(*model) for model in (["mass"], ["mass", "1"], ["mass", "2"], ["none"])]
    assert ready == [True, True, False, False]
    inputs = client.get_model_metadata("penguins", "1")["inputs"]
    assert {each["name"]: each["datatype"] == "BYTES" for each in inputs} == dict(TABLE.dtypes == "object")

    for frame, binary in product((TABLE[:5], TABLE), (True, False)):
        inputs = [
            tensor(name, datatype, values[:, None], binary) for name, datatype, values in columns(frame)
        ]
        mixed = [
            http.InferRequestedOutput("predict_proba", binary),
            http.InferRequestedOutput("predict", False),
        ]
        for outputs in (None, mixed):
            result = client.infer("penguins", inputs, outputs=outputs)
            check_penguins(result.as_numpy("predict"), result.as_numpy("predict_proba"), frame)

    for n_rows, packing in product((0, 1, 344), (None, "gzip", "deflate")):
        inputs = [tensor("input-0", "FP64", NUMBERS[:n_rows].to_numpy())]
        result = client.infer("mass", inputs, "1", request_id="7", request_compression_algorithm=packing)
        assert result.as_numpy("predict").tolist() == expected("mass", NUMBERS[:n_rows])["predictions"]
        assert (result.get_response()["id"], result.get_response()["model_version"]) == ("7", "1")
    whole = NUMBERS.dropna().round()
    for datatype, dtype in {"FP16": "f2", "FP32": "f4", "INT32": "i4", "UINT8": "u1"}.items():
        result = client.infer("mass@stable", [tensor("x", datatype, whole.to_numpy(dtype))])
        assert result.as_numpy("predict").tolist() == expected("mass", whole)["predictions"]

    narrow = [tensor("x", "FP64", np.zeros((1, 2)))]
    assert refusal(InferenceServerException, lambda: client.infer("mass", narrow)).startswith(
        "[400] Input 'x'"
    )
    assert refusal(InferenceServerException, lambda: client.infer("mas", narrow)).endswith("mean 'mass'?")


def kserve():
    from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
    from kserve.protocol.infer_type import RequestedOutput

    def request(binary):
        inputs = []
        for name, datatype, values in columns(TABLE):
            inputs.append(InferInput(name, list(values.shape), datatype))
            inputs[-1].set_data_from_numpy(values, binary)
        outputs = [RequestedOutput(name, {"binary_data": binary}) for name in ("predict", "predict_proba")]
        return InferRequest("penguins", inputs, request_outputs=outputs)

    v1, v2 = InferenceRESTClient(), InferenceRESTClient(RESTConfig(protocol="v2"))
    with asyncio.Runner() as runner:
        run = runner.run
        assert run(v2.is_server_live(URL)) is run(v2.is_server_ready(URL)) is True
        assert run(v1.is_model_ready(URL, "mass@stable")) is run(v2.is_model_ready(URL, "mass@1")) is True
        assert run(v2.is_model_ready(URL, "none")) is False
        for binary in (True, False):
            labels, probabilities = run(v2.infer(URL, request(binary), "penguins")).outputs
            check_penguins(labels.as_numpy(), probabilities.as_numpy(), TABLE)
        reply = run(v1.infer(URL, {"instances": NUMBERS.to_numpy().tolist()}, "mass@stable"))
        assert reply["predictions"] == expected("mass", NUMBERS)["predictions"]
        message = refusal(httpx.HTTPStatusError, lambda: run(v1.infer(URL, {"instances": [[1]]}, "mass")))
        assert message.startswith("Row 1 must be a list of 3 values")


def mlflow():
    from mlflow.pyfunc.scoring_server.client import ScoringServerClient

    def predict(name, rows):
        client = ScoringServerClient("", 0)
        client.url_prefix = f"{URL}/mlflow/{name}"
        client.ping()
        return client.invoke(rows).get_predictions().iloc[:, 0].tolist()

    for n_rows in (5, len(TABLE)):
        frame, numbers = TABLE[:n_rows], NUMBERS[:n_rows]
        assert predict("penguins", frame) == expected("penguins", frame)["predictions"]
        for rows in (numbers, numbers.to_numpy(), {name: numbers[name].to_numpy() for name in numbers}):
            assert predict("mass@stable", rows) == expected("mass", numbers)["predictions"]
    assert "lacks column 'island'" in refusal(Exception, lambda: predict("penguins", NUMBERS))


{"triton": triton, "kserve": kserve, "mlflow": mlflow}[CLIENT]()
