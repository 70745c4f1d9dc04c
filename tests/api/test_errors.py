import errno

import pytest
from sqlalchemy.exc import OperationalError

from harness.server import problem
from woodlot_server.core.errors import translate


@pytest.mark.parametrize(
    ("method", "path", "status", "code", "words"),
    [
        ("GET", "/nothing", 404, "route_not_found", "/docs"),
        ("GET", "/models/m/predict", 405, "method_not_allowed", "POST"),
        ("GET", "/jobs/none", 404, "job_not_found", "'none'"),
        ("GET", "/jobs/%00", 422, "invalid_request", "path parameter id"),
        ("GET", "/datasets/none/rows", 404, "dataset_not_found", "'none'"),
        ("GET", "/models/none", 404, "model_not_found", "'none'"),
        ("GET", "/models/none/versions", 404, "model_not_found", "'none'"),
        ("POST", "/models/m@99999999999999999999/predict", 404, "model_not_found", "name@3"),
        ("GET", "/datasets?limt=5", 422, "unknown_parameter", "Did you mean 'limit'?"),
        ("POST", "/datasets?seperator=;", 422, "unknown_parameter", "Did you mean 'separator'?"),
        ("POST", "/models/m/predict?x=1", 422, "unknown_parameter", "'x'"),
        ("GET", "/jobs?limit=0", 422, "invalid_request", "limit should be greater than or equal to 1"),
        ("GET", "/jobs/none?wait=nan", 422, "invalid_request", "wait"),
        ("POST", "/datasets?encoding=x", 422, "invalid_request", "is not valid: 'x' is not a text encoding"),
        ("POST", "/models", 422, "invalid_request", "The body is required."),
    ],
)
def test_every_error_is_a_problem(api, method, path, status, code, words):
    assert words in problem(api.request(method, path), status, code)


@pytest.mark.parametrize("body", [b"{", b"\xff\xfe", b"[" * 100_000, b'{"a": "\\ud800"}', b'{"a": 1e999}'])
def test_malformed_json_is_refused(api, regressor, body):
    for path in ("/models", f"/models/{regressor}/predict"):
        problem(api.post(path, content=body), 422, "malformed_json")


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity"])
def test_numbers_that_json_lacks_are_refused_with_the_remedy(api, regressor, number):
    for path in ("/models", f"/models/{regressor}/predict"):
        reply = api.post(path, content=f'{{"rows": [{{"größe": {number}}}]}}')
        assert "send null" in problem(reply, 422, "malformed_json")


def test_a_json_body_has_a_limit(api):
    problem(api.post("/models", content=b" " * 5_000_000), 413, "body_too_large")


@pytest.mark.parametrize(
    ("spec", "detail"),
    [
        ({"params": {"max_dpeth": 3}}, "params.max_dpeth is not a known field. Did you mean 'max_depth'?"),
        ({"validation": {"fold": 3}}, "validation.fold is not a known field. Did you mean 'folds'?"),
        ({"algoritm": "tree"}, "algoritm is not a known field. Did you mean 'algorithm'?"),
        ({"algorithm": "forest"}, "algorithm cannot be 'forest'. Did you mean 'random_forest'?"),
        (
            {"params": {"max_bins": "all"}},
            "params.max_bins should be a valid integer, or 'exact', or 'auto', not 'all'.",
        ),
        (
            {"params": {"learning_rate": 0}},
            "params.learning_rate should be greater than 0, or 'auto', not 0.",
        ),
        ({"params": {"class_weight": {"a": -1}}}, "params.class_weight.a should be greater than 0, not -1."),
        ({"ignore": ["a", 1]}, "ignore.1 should be a valid string, not 1."),
    ],
)
def test_a_faulty_field_gets_one_plain_sentence(api, spec, detail):
    assert problem(api.submit("example", **spec), 422, "invalid_request") == detail


def test_a_parameter_of_another_algorithm_lists_the_valid_ones(api):
    detail = problem(api.submit("example", algorithm="tree", params={"learning_rate": 0.1}), 422)
    assert "ccp_alpha" in detail
    assert "subsample" not in detail


def test_absent_fields_are_all_named(api):
    detail = problem(api.post("/models", json={"name": "m"}), 422)
    assert detail == "dataset_id is required. target is required."


@pytest.mark.parametrize("body", [[], 3, "text", {"algorithm": []}, {"algorithm": None}, {"params": 3}])
def test_json_of_any_other_shape_is_refused(api, body):
    problem(api.post("/models", json=body), 422, "invalid_request")


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (RuntimeError("secret"), 500),
        (OperationalError("secret", None, Exception()), 503),
        (OSError(errno.ENOSPC, "secret"), 507),
    ],
)
def test_our_own_faults_are_logged_but_not_shown(caplog, error, status):
    reply = translate(error).response()
    assert reply.status_code == status
    assert b"secret" not in reply.body
    assert "secret" in caplog.text
