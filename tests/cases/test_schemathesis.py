"""No request that Schemathesis makes from our own OpenAPI page is answered with a 5xx.

WOODLOT_FUZZ_EXAMPLES sets how many are drawn for each route, and WOODLOT_FUZZ_SEED which.
"""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from harness.server import PATIENCE_SECONDS, ok

pytestmark = pytest.mark.slow

N_EXAMPLES = int(os.environ.get("WOODLOT_FUZZ_EXAMPLES", "6"))
SEED = int(os.environ.get("WOODLOT_FUZZ_SEED", "0"))


def existing_objects(api):
    """Values for the parts of a path, without which nearly every request would end at a 404."""
    body = {"name": "fuzzed", "dataset_id": "example", "target": "species", "params": {"n_estimators": 3}}
    job = ok(api.post("/models", params={"wait": PATIENCE_SECONDS}, json=body))
    names = dict.fromkeys(("ref", "name", "model", "model_name"), "fuzzed")
    return {"datasets": names | {"id": "example"}, "other": names | {"id": job["id"], "version": "1"}}


def fuzz(operation, known, server, faults):
    @seed(SEED)
    @settings(
        max_examples=N_EXAMPLES,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(
        st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode]), st.integers(0, 3)
    )
    def send(case, draw):
        if draw < 3 and case.path_parameters:
            case.path_parameters |= {name: known[name] for name in case.path_parameters.keys() & known}
        # A valid wait would only make the test slow.
        if isinstance(case.query, dict) and "wait" in case.query:
            case.query["wait"] = 0
        key = {"Authorization": server.api.headers["Authorization"]}
        reply = case.call(base_url=server.url, headers=key, timeout=PATIENCE_SECONDS, allow_redirects=False)
        # A request that is turned away at the door has tested nothing.
        if reply.status_code >= 500 or reply.status_code == 401:
            faults[operation.label] = f"{reply.status_code} for {case.as_curl_command()}"

    send()


def test_no_request_gives_a_server_error(server, api):
    schema = schemathesis.openapi.from_dict(ok(api.get(f"{server.url}/openapi.json")))
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 15
    known, faults = existing_objects(api), {}
    # What a request deletes must have been there for the others.
    for operation in sorted(operations, key=lambda operation: operation.method == "delete"):
        fuzz(operation, known["datasets" if "/datasets" in operation.path else "other"], server, faults)
    assert not faults
